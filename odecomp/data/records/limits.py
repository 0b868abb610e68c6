"""The limits of cells such as BLQ, from a column or from `columns=`."""

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.files.table import ABOVE, BELOW, UNDETECTED, Table, passing
from odecomp.data.records.layout import Layout

#: For each mark, the limits that serve it, best first.
_KEYS = {BELOW: ("loq",), UNDETECTED: ("lod", "loq"), ABOVE: ("uloq",)}


def fill_limits(
    table: Table, layout: Layout, name: str, column: str, value: Floats, marks: Ints
) -> set[str]:
    """Give the marked cells without a number their limit, in place. Returns the limits' keys.

    `marks` is 0 on the rows of other observations.
    """
    used = set()
    for mark, limits in _KEYS.items():
        for key in (key for limit in limits for key in (f"{limit}({name})", limit)):
            # Beside a flag, a 0 only fills the cell.
            lacking: Bools = (marks == mark) & (np.isnan(value) | (value == 0))
            if lacking.any() and (limit := _limit(table, layout, key, marks != 0)) is not None:
                value[lacking] = np.where(np.isnan(limit), value, limit)[lacking]
                used.add(key)
        if (lacking := (marks == mark) & np.isnan(value)).any():
            key = limits[-1] if len(layout.measured) == 1 else f"{limits[-1]}({name})"
            table.refuse(
                lacking,
                column,
                "a censored row needs its limit, and {cell} is not a number. Write it like <0.05, "
                f"give the limit in a column {limits[-1].upper()}, or pass it as in "
                f"{passing({key: 0.05})}",
            )
    return used


def _limit(table: Table, layout: Layout, key: str, censored: Bools) -> Floats | None:
    if key in layout.options.limits:
        return np.full(len(table), layout.options.limits[key])
    if key not in layout.roles:
        return None
    limit = table.numbers(layout.roles[key])
    given = np.unique(limit[~np.isnan(limit)])
    # A limit that is written once holds for all rows, unless they are of several observations.
    if len(given) == 1 and "dvid" not in layout.roles and np.isnan(limit[censored]).any():
        return np.full(len(table), given[0])
    return limit
