"""rxode2's classic event ids, such as 10101, as NONMEM's columns.

From the left, the digits give the hundreds of the compartment, the kind of dose, the compartment
in two digits, and in two more whether the dose is a steady state.
"""

from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.files.table import Table
from odecomp.data.sorting import starts

_BOLUS, _AT_RATE, _OVER_DURATION = 0, 1, 2
#: The kinds that take a duration or a rate from the model, with NONMEM's RATE for them.
_MODELLED = {8: -2, 9: -1}
#: The rows that end those, which the model does here.
_MODELLED_ENDS = (6, 7)
_STEADY = {1: 0, 10: 1, 20: 2}
_UNENDED = (
    "an infusion that never ends is not supported. With the code {cell}, AMT is a rate, and a "
    "later row with minus that AMT ends it. Add that row, or write the dose with EVID 1, its whole "
    "AMT and a RATE"
)


@dataclass(frozen=True)
class Classic:
    """An entry for each row with a classic id."""

    #: False for the row that ends an infusion.
    dose: Bools
    state: Ints
    amt: Floats
    #: NaN where the table's own column holds.
    rate: Floats
    dur: Floats
    ss: Ints


def gives_rate(code: np.ndarray) -> Bools:
    """Whether the AMT beside each code is the rate of an infusion."""
    return np.isin(code // 10_000 % 10, (_AT_RATE, _OVER_DURATION))


def read_classic(
    table: Table, column: str, code: Ints, amt: Floats, course: Ints, time: Floats
) -> Classic:
    """`table` and the arrays hold only the rows with a classic id."""
    kind, flag = code // 10_000 % 10, code % 100
    state = code // 100_000 * 100 + code // 100 % 100 - 1
    kinds = [_BOLUS, _AT_RATE, _OVER_DURATION, *_MODELLED, *_MODELLED_ENDS]
    table.refuse(
        ~np.isin(kind, kinds) | ~np.isin(flag, list(_STEADY)) | (state < 0),
        column,
        "the code {cell} is not supported. Of rxode2's classic codes, boluses and infusions are, "
        "but not those that replace, multiply or switch off a compartment",
    )
    infused = gives_rate(code)
    length = _lengths(table, column, np.flatnonzero(infused), (course, state, abs(amt)), amt, time)
    dose = ~np.isin(kind, _MODELLED_ENDS) & ~(infused & (amt <= 0))
    rate = np.select(
        [kind == _BOLUS, kind == _AT_RATE, *(kind == each for each in _MODELLED)],
        [np.nan, amt, *_MODELLED.values()],
    )
    return Classic(
        dose,
        state,
        np.where(infused, amt * length, amt) * dose,
        np.where(dose, rate, 0.0),
        np.where(kind == _OVER_DURATION, length, 0.0),
        np.select([flag == each for each in _STEADY], list(_STEADY.values())) * dose,
    )


def _lengths(
    table: Table, column: str, at: Ints, keys: tuple[np.ndarray, ...], amt: Floats, time: Floats
) -> Floats:
    """An infusion's AMT is its rate, and it runs until a row whose AMT is minus that rate."""
    length, at = np.zeros(len(amt)), at[amt[at] != 0]
    if not len(at):
        return length
    # The table's order also holds where a clock starts again, and time's where rows are shuffled.
    for sequence in (at, time[at]):
        order = at[np.lexsort((sequence, *(key[at] for key in keys)))]
        group = np.cumsum(starts(*(key[order] for key in keys))) - 1
        if (unpaired := np.bincount(group, np.sign(amt[order]))[group] != 0).any():
            table.fail(order[unpaired], column, _UNENDED)
        on, off = order[amt[order] > 0], order[amt[order] < 0]
        length[on] = time[off] - time[on]
        if (length[on] > 0).all() and (on < off).all():
            break
    table.refuse(np.isin(np.arange(len(amt)), on) & (length <= 0), column, _UNENDED)
    return length
