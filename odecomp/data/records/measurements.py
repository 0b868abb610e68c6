"""The measurements of a table, in whichever layout."""

from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.files.table import Labels, Table
from odecomp.data.records.dosing import Dosing, codes, position
from odecomp.data.records.layout import (
    Layout,
    Matcher,
    absent,
    censoring_name,
    input_columns,
    measurable,
)
from odecomp.errors import DataError, did_you_mean
from odecomp.language.model import Model

_CENS = "CENS is 0, 1 (below the limit) or -1 (above it)"


@dataclass(frozen=True)
class Series:
    """One observation's cells, with an entry for each row of the table."""

    column: str | None
    #: The rows that are meant to hold it.
    expected: Bools
    #: NaN in all other rows, and where it is missing.
    value: Floats
    censored: Ints | None


@dataclass(frozen=True)
class Measurements:
    series: dict[str, Series]
    #: The rows that MDV marks as missing, if there is such a column.
    skipped: Bools | None
    #: In a long table, the observation that each row is for.
    names: Labels | None
    #: Inputs that a long table gives as rows of their own.
    inputs: dict[str, Floats]


def read_measurements(
    model: Model, table: Table, layout: Layout, dosing: Dosing | None, design: bool
) -> Measurements:
    roles = layout.roles
    expected = np.ones(len(table), bool) if dosing is None else dosing.evid == 0
    skipped = codes(table, roles["mdv"], (0, 1), "MDV is 0 or 1") == 1 if "mdv" in roles else None
    flags = codes(table, roles["cens"], (0, 1, -1), _CENS) if "cens" in roles else None

    def read(column: str | None, flags: Ints | None) -> Series:
        return _read_series(table, layout, column, expected, skipped, flags)

    names: Labels | None = None
    inputs: dict[str, Floats] = {}
    if "dv" in roles or (design and "dvid" in roles and not layout.measured):
        series, names, inputs = _unstack(model, table, layout, read(roles.get("dv"), flags), design)
    else:
        series = {}
        for name in measurable(model):
            if name in layout.measured or (design and model.observations):
                own = roles.get(censoring_name(name))
                marks = codes(table, own, (0, 1, -1), _CENS) if own else flags
                series[name] = read(layout.measured.get(name), marks)
            elif model.observations or (layout.columns.get(name) and not design):
                raise absent(table, name, layout.columns, "that observation")
    if flags is not None:
        _check_flags(table, roles["cens"], series, (flags != 0) & expected, skipped, design)
    if not model.observations:
        series = {name: one for name, one in series.items() if not np.isnan(one.value).all()}
        if names is not None:
            kept = [i if name in series else -1 for i, name in enumerate(names.levels)]
            names = Labels(names.lookup(kept, -1), names.levels)
    if names is None and len(series) == 1:
        _check_one_kind(table, layout, *series.values())
    return Measurements(series, skipped, names, inputs)


def _read_series(
    table: Table,
    layout: Layout,
    column: str | None,
    expected: Bools,
    skipped: Bools | None,
    flags: Ints | None,
) -> Series:
    if column is None:
        return Series(None, expected, np.full(len(table), np.nan), None)
    readable = expected if "evid" in layout.roles else np.ones(len(table), bool)
    if skipped is not None:
        readable = readable & ~skipped
    value, censored = table.measurements(column, readable)
    if flags is not None and censored is not None:
        table.refuse(flags * censored < 0, column, "{cell} contradicts the row's CENS")
        censored = np.where(censored != 0, censored, flags)
    elif flags is not None:
        censored = flags
    if not expected.all() and "evid" not in layout.roles:
        # On a dose's row a 0 only fills the cell, but any other number was measured.
        expected = expected | (np.abs(value) > 0)
        value[~expected] = np.nan
    return Series(column, expected, value, censored)


def _unstack(
    model: Model, table: Table, layout: Layout, stack: Series, design: bool
) -> tuple[dict[str, Series], Labels | None, dict[str, Floats]]:
    """Split one column of values by the column that names them."""
    observed, column = measurable(model), layout.roles.get("dvid")
    given = ~np.isnan(stack.value)
    if column is None:
        if len(observed) == 1:
            return {observed[0]: stack}, None, {}
        if design:
            return dict.fromkeys(observed if model.observations else (), stack), None, {}
        raise DataError(_unnamed(model), table.file, column=stack.column)
    sources = [name for name in input_columns(model) if name not in layout.inputs]
    names = [*observed, *sources]
    which = _identify(model, table, layout, names, given | (stack.expected & design), design)
    table.refuse(
        given & (which == -1),
        column,
        f"the row does not say which of {', '.join(observed)} it holds",
    )
    series = {
        name: Series(
            stack.column,
            stack.expected & (which == i),
            np.where(which == i, stack.value, np.nan),
            stack.censored,
        )
        for i, name in enumerate(observed)
    }
    inputs = {}
    for i, name in enumerate(sources, len(observed)):
        if (which == i).any():
            inputs[name] = np.where(which == i, stack.value, np.nan)
            if stack.censored is not None:
                table.refuse(
                    (which == i) & (stack.censored != 0),
                    column,
                    "the input {cell} cannot be censored",
                )
    return (
        series,
        Labels(np.where(which < len(observed), np.maximum(which, -1), -1), [*observed]),
        inputs,
    )


def _identify(
    model: Model, table: Table, layout: Layout, names: list[str], matters: Bools, design: bool
) -> Ints:
    """Each row's index into `names`: -1 where it has no label, -2 where it is set aside."""
    column, observed = layout.roles["dvid"], measurable(model)
    labels = table.labels(column)
    match = Matcher(labels.levels, model, layout.columns, table.file)
    by_level = {match.name(name): i for i, name in enumerate(names)}
    numbers = [
        -2 if layout.sets_aside(level) else by_level.get(level, position(level, observed))
        for level in labels.levels
    ]
    which = labels.lookup(numbers, -1)
    unknown = matters & (which == -1)
    alone = len(observed) == 1 and not (matters & (which == 0)).any()
    if alone and len(np.unique(labels.codes[unknown])) == 1:  # under any name, that is the one
        return np.where(labels.codes == labels.codes[unknown][0], 0, which)
    unknown &= labels.codes >= 0
    if unknown.any() and not (design and not model.observations):
        level = labels.levels[labels.codes[unknown][0]]
        message = (
            f"the model has no observation {{cell}}. It has {', '.join(observed)}. "
            f"{did_you_mean(level, observed)} Say which it is with columns={{{observed[0]!r}: "
            f"{level!r}}}, or leave these rows out with columns={{{level!r}: None}}"
        )
        table.refuse(labels.codes == labels.codes[unknown][0], column, message.replace("  ", " "))
    return np.where(unknown, -2, which)


def _unnamed(model: Model) -> str:
    if model.observations:
        return (
            f"the model has several observations ({', '.join(measurable(model))}), so the table "
            "needs a column DVID or name that says which each row holds. If another column does, "
            "pass columns={'dvid': 'its name'}"
        )
    return (
        "the model does not say what this column measures. Add an observation, such as "
        f"`y ~ normal({model.states[-1]}, sigma)`"
    )


def _check_flags(
    table: Table,
    column: str,
    series: dict[str, Series],
    flagged: Bools,
    skipped: Bools | None,
    design: bool,
) -> None:
    counts = sum((~np.isnan(one.value) for one in series.values()), np.zeros(len(table), int))
    wanted = sum((one.expected for one in series.values()), np.zeros(len(table), int)) > 0
    if design:
        return
    flagged = flagged & wanted if skipped is None else flagged & wanted & ~skipped
    table.refuse(flagged & (counts == 0), column, "a censored row needs its limit as its value")
    table.refuse(
        flagged & (counts > 1),
        column,
        "CENS does not say which of the row's measurements it is about. Write that one like <0.05",
    )


def _check_one_kind(table: Table, layout: Layout, series: Series) -> None:
    """Rows that the table tells apart must not be pooled into one observation."""
    role = "dvid" if "dvid" in layout.roles else "cmt"
    if role not in layout.roles:
        return
    labels = table.labels(layout.roles[role])
    given = ~np.isnan(series.value) & (labels.codes >= 0)
    if "amt" in layout.roles and "evid" not in layout.roles:
        given &= ~(table.numbers(layout.roles["amt"]) > 0)
    table.refuse(
        given & (labels.codes != labels.codes[given.argmax()]),
        layout.roles[role],
        f"the measurements have more than one {role.upper()}, such as {{cell}}, but the model has "
        "one observation. Remove the other rows, or add an observation for each and pass "
        f"columns={{'dvid': {layout.roles[role]!r}}}",
    )
