"""NONMEM's dosing columns: checking them, and writing out additional doses."""

from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import EARLY, MODELLED, Doses, Rows, cancellations, take
from odecomp.data.files.table import Table, loose
from odecomp.data.records.layout import DOSE_DETAILS, Layout
from odecomp.data.sorting import pair, snap, spread
from odecomp.errors import DataError
from odecomp.language.model import Model

MAX_DOSES = 5_000_000
MAX_ADDL = 100_000


@dataclass(frozen=True)
class Dosing:
    """The dosing columns, with an entry for each row of the table."""

    #: 0 to 4. nlmixr2's 101 has become 1.
    evid: Ints
    amt: Floats
    state: Ints
    rate: Floats
    ii: Floats
    addl: Ints
    ss: Ints

    @property
    def doses(self) -> Bools:
        return (self.evid == 1) | (self.evid == 4)

    @property
    def resets(self) -> Bools:
        return self.evid >= 3


def codes(table: Table, column: str | None, allowed: tuple[int, ...], meaning: str) -> Ints:
    """A column of whole-number codes, in which an empty cell is 0."""
    if column is None:
        return np.zeros(len(table), np.int64)
    values = _zero_filled(table, column)
    known = np.logical_or.reduce([values == code for code in allowed])
    table.refuse(~known, column, f"the code {{cell}} is not supported. {meaning}")
    return values.astype(np.int64)


def _zero_filled(table: Table, column: str | None) -> Floats:
    if column is None:
        return np.zeros(len(table))
    values = table.numbers(column)
    values[np.isnan(values)] = 0.0
    return values


def read_dosing(model: Model, table: Table, layout: Layout) -> Dosing | None:
    roles = layout.roles
    if not any(role in roles for role in ("evid", "amt", *DOSE_DETAILS[1:])):
        return None
    amt, rate, ii, addl = (_zero_filled(table, roles.get(r)) for r in ("amt", "rate", "ii", "addl"))
    ss = codes(table, roles.get("ss"), (0, 1, 2), "SS is 0, 1 or 2")
    if "evid" in roles:
        evid = codes(
            table,
            roles["evid"],
            (0, 1, 2, 3, 4, 101),
            "EVID is 0 (a measurement), 1 or 101 (a dose), 2 (neither), 3 (a reset) or 4 (a reset "
            "and a dose)",
        )
    else:
        evid = ((amt != 0) | ((ss > 0) & (rate != 0))).astype(np.int64)
    doses = (evid == 1) | (evid == 4) | (evid == 101)
    for role, values in {"amt": amt, "rate": rate, "ii": ii, "addl": addl, "ss": ss}.items():
        if role in roles:
            table.refuse(~doses & (values != 0), roles[role], _stray(role, layout))
    state = _compartments(model, table, roles.get("cmt"), doses)
    table.refuse(
        (evid == 101) & (state != 0),
        roles.get("cmt"),
        "EVID 101 is a dose into the first state, but CMT is {cell}. Use EVID 1",
    )
    table.refuse(
        (addl < 0) | (addl > MAX_ADDL) | (addl != np.floor(addl)),
        roles.get("addl"),
        f"ADDL must be a whole number from 0 to {MAX_ADDL:,}, not {{cell}}",
    )
    dosing = Dosing(np.where(evid == 101, 1, evid), amt, state, rate, ii, addl.astype(np.int64), ss)
    if doses.any():
        table, records = table.keeping(doses), take(dosing, doses)
        _check_amounts(model, table, layout, records)
        _check_repeats(table, layout, records)
    return dosing


def _stray(role: str, layout: Layout) -> str:
    cure = "Set EVID to 1, or empty the cell" if "evid" in layout.roles else "Give the row an AMT"
    return (
        f"{role.upper()} is {{cell}} on a row that is not a dose. {cure}. If the column is not "
        f"about dosing, pass columns={{{role!r}: None}}"
    )


def _compartments(model: Model, table: Table, column: str | None, doses: Bools) -> Ints:
    if column is None:
        return np.zeros(len(table), np.int64)
    labels = table.labels(column)
    # NONMEM's CMT of 0 is the default compartment.
    numbers = [
        0 if level in ("0", "0.0") else position(level, model.states) for level in labels.levels
    ]
    state = np.where(doses, labels.lookup(numbers, 0), 0)
    listed = ", ".join(f"{number} or {name}" for number, name in enumerate(model.states, 1))
    table.refuse(state < 0, column, f"the model has no compartment {{cell}}. It has {listed}")
    return state


def position(label: str, names: tuple[str, ...]) -> int:
    """The index of the name that a label spells or counts to, or -1."""
    if label in names:
        return names.index(label)
    near = [i for i, name in enumerate(names) if loose(name) == loose(label)]
    counted = [i for i in range(len(names)) if label.removesuffix(".0") == str(i + 1)]
    return near[0] if len(near) == 1 else counted[0] if counted else -1


def _check_amounts(model: Model, table: Table, layout: Layout, records: Dosing) -> None:
    amt, rate = layout.roles.get("amt"), layout.roles.get("rate")
    given = table.filled(amt) if amt else np.zeros(len(table), bool)
    table.refuse(
        ~given & ~((records.ss > 0) & (records.rate != 0)),
        amt,
        "the dose has no amount. Give it in a column AMT, or name that column with "
        "columns={'amt': 'its name'}",
    )
    table.refuse(records.amt < 0, amt, "the dose {cell} is negative")
    table.refuse(
        (records.rate < 0) & (records.rate != -1) & (records.rate != -2),
        rate,
        "RATE {cell} is not supported. It is a positive rate, 0 for a bolus, -1 for the model's "
        "rate or -2 for the model's duration",
    )
    for modifier, code in MODELLED.items():
        for state in np.unique(records.state[records.rate == code]):
            name = model.states[state]
            if name not in model.modifiers.get(modifier, {}):
                message = f"RATE {code} needs a line `{modifier}({name}) = ...` in the model"
                table.refuse((records.rate == code) & (records.state == state), rate, message)


def _check_repeats(table: Table, layout: Layout, records: Dosing) -> None:
    ii, addl, ss = (layout.roles.get(role) for role in ("ii", "addl", "ss"))
    constant = (records.ss > 0) & (records.amt == 0) & (records.rate != 0)
    table.refuse(records.ii < 0, ii, "the interval {cell} is negative")
    table.refuse((records.addl > 0) & (records.ii == 0), addl, "ADDL needs an interval II above 0")
    table.refuse(
        (records.ss > 0) & (records.ii == 0) & ~constant,
        ss,
        "a steady state needs an interval II above 0, or AMT 0 and a RATE for a constant infusion",
    )
    table.refuse(
        constant & ((records.ii > 0) | (records.rate == -2)),
        ss,
        "a constant infusion at steady state (AMT 0) needs II 0, and a RATE above 0 or of -1",
    )
    table.refuse(
        (records.amt == 0) & (records.rate > 0) & ~constant,
        layout.roles.get("rate"),
        "an infusion needs an AMT above 0, which sets its length",
    )
    total = int(records.addl.sum()) + len(table)
    if total > MAX_DOSES:
        raise DataError(
            f"the records make {total:,} doses, and the limit is {MAX_DOSES:,}. Use SS for long "
            "regular dosing",
            table.file,
            int(table.rows[records.addl.argmax()]),
            addl,
        )


def write_out(rows: Rows, records: Dosing, row_times: Floats) -> Doses:
    """The doses of sorted dose records, with one entry for each additional dose."""
    doses = Doses(
        **vars(rows),
        state=records.state,
        amount=records.amt,
        rate=records.rate,
        steady=records.ss,
        interval=records.ii,
    )
    if not records.addl.any():
        return doses
    record, number = spread(records.addl + 1)
    extra = number > 0
    time = doses.time[record]
    time[extra] = snap((time + number * doses.interval[record])[extra], np.unique(row_times))
    doses = take(
        doses,
        record,
        time=time,
        order=np.where(extra, EARLY, doses.order[record]),
        steady=np.where(extra, 0, doses.steady[record]),
    )
    kept = np.flatnonzero(pair(time, doses.order) < cancellations(doses))
    return take(doses, kept[np.lexsort((doses.order[kept], time[kept], doses.segment[kept]))])
