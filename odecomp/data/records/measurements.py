"""The measurements of a table, in whichever layout."""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.files.table import BELOW, UNDETECTED, Labels, Table, passing
from odecomp.data.records.dosing import Dosing, codes
from odecomp.data.records.layout import Layout, absent
from odecomp.data.records.limits import fill_limits
from odecomp.data.records.options import LIMITS, censoring_name, input_columns, measurable
from odecomp.data.records.outputs import UNLABELLED, compartments, identify, labelling_column
from odecomp.errors import DataError
from odecomp.language.model import Model

_CENS = "CENS is 0, 1 (below the limit) or -1 (above it)"


@dataclass(frozen=True)
class Series:
    """One column of an observation's cells, with an entry for each row of the table."""

    name: str
    column: str | None
    #: The rows that are meant to hold it.
    expected: Bools
    #: NaN in all other rows, and where it is missing.
    value: Floats
    censored: Ints | None


@dataclass(frozen=True)
class Measurements:
    #: By `replicate_name`.
    series: dict[str, Series]
    #: The rows that MDV marks as missing, if there is such a column.
    skipped: Bools | None
    #: In a long table, the observation that each row is for.
    names: Labels | None
    #: Inputs that a long table gives as rows of their own.
    inputs: dict[str, Floats]

    def present(self, design: bool) -> list[Bools]:
        """The rows that hold each series. Without any values, a design plans all that it may."""
        found = [~np.isnan(one.value) for one in self.series.values()]
        for i, one in enumerate(self.series.values()):
            if design and not found[i].any():
                found[i] = one.expected if self.skipped is None else one.expected & ~self.skipped
        return found


def read_mdv(table: Table, layout: Layout) -> Ints:
    meaning = "MDV is 0, 1 (no measurement), or 100 or 101 (not for estimation)"
    return codes(table, layout.roles.get("mdv"), (0, 1, 100, 101), meaning)


def read_measurements(
    model: Model, table: Table, layout: Layout, dosing: Dosing | None, design: bool
) -> Measurements:
    roles = layout.roles
    expected = np.ones(len(table), bool) if dosing is None else dosing.evid == 0
    skipped = read_mdv(table, layout) > 0 if "mdv" in roles else None
    flags = codes(table, roles["cens"], (0, 1, -1), _CENS) if "cens" in roles else None

    def read(name: str, column: str | None, flags: Ints | None) -> Series:
        return _read_series(table, layout, name, column, expected, skipped, flags)

    names: Labels | None = None
    inputs: dict[str, Floats] = {}
    if "dv" in roles or (design and "dvid" in roles and not layout.measured):
        stack = read("", roles.get("dv"), flags)
        series, names, inputs = _unstack(model, table, layout, stack, design)
    else:
        series = {}
        for name in measurable(model):
            if name in layout.measured or (design and model.observations):
                for key in layout.replicates(name)[: 1 if design else None]:
                    own = roles.get(censoring_name(key))
                    marks = codes(table, own, (0, 1, -1), _CENS) if own else flags
                    series[key] = read(name, layout.measured.get(key), marks)
            elif model.observations or (layout.options.columns.get(name) and not design):
                raise absent(table, name, layout.options, "that observation")
        if flags is not None and len(series) > 1 and not design:
            series = _flagging_one(table, layout, series, flags)
    series = _with_limits(table, layout, series, design)
    if not model.observations:
        found = {one.name for one in series.values() if not np.isnan(one.value).all()}
        series = {key: one for key, one in series.items() if one.name in found}
        if names is not None:
            kept = [i if name in series else -1 for i, name in enumerate(names.levels)]
            names = Labels(names.lookup(kept, -1), names.levels)
    if "dv" not in roles and names is None and len(series) == 1:
        _check_one_kind(table, layout, *series.values())
    return Measurements(series, skipped, names, inputs)


def _read_series(
    table: Table,
    layout: Layout,
    name: str,
    column: str | None,
    expected: Bools,
    skipped: Bools | None,
    flags: Ints | None,
) -> Series:
    if column is None:
        return Series(name, None, expected, np.full(len(table), np.nan), None)
    readable = expected if "evid" in layout.roles else np.ones(len(table), bool)
    if skipped is not None:
        readable = readable & ~skipped
    value, censored = table.measurements(column, readable)
    if not expected.all() and "evid" not in layout.roles:
        # On a dose's row a 0 only fills the cell, but anything else was measured.
        expected = expected | (np.abs(value) > 0) | (censored is not None and censored != 0)
        value[~expected] = np.nan
    if flags is not None and censored is not None:
        table.refuse(flags * censored < 0, column, "{cell} contradicts the row's CENS")
        censored = np.where(censored != 0, censored, flags)
    elif flags is not None:
        censored = flags
    if censored is not None:
        censored = censored * (readable & expected)
    return Series(name, column, expected, value, censored)


def _flagging_one(
    table: Table, layout: Layout, series: dict[str, Series], flags: Ints
) -> dict[str, Series]:
    """Among several columns, CENS is about the one that has a value in its row."""
    filled = {key: ~np.isnan(one.value) for key, one in series.items()}
    counts = np.sum(list(filled.values()), axis=0)
    table.refuse(
        (flags != 0) & (counts > 1),
        layout.roles["cens"],
        "CENS does not say which of the row's measurements it is about. Write that one like <0.05",
    )
    others = {key: (flags != 0) & (counts == 1) & ~filled[key] for key in series}
    return {
        key: one if one.censored is None else replace(one, censored=one.censored * ~others[key])
        for key, one in series.items()
    }


def _with_limits(
    table: Table, layout: Layout, series: dict[str, Series], design: bool
) -> dict[str, Series]:
    users: dict[str, set[str]] = {limit: set() for limit in LIMITS}
    for key, one in series.items():
        if one.censored is None or one.column is None:
            continue
        marks = one.censored * one.expected
        if design:  # only whether there is a value matters
            one.value[(marks != 0) & np.isnan(one.value) & ("cens" not in layout.roles)] = 0.0
        else:
            for limit in fill_limits(table, layout, one.name, one.column, one.value, marks):
                users.get(limit, set()).add(one.name)
        series[key] = replace(one, censored=np.where(marks == UNDETECTED, BELOW, marks))
    for limit, names in users.items():
        if len(names) > 1 and layout.measured and limit in layout.roles:
            raise DataError(
                f"the column does not say whose limit it is. Give each observation its own, as in "
                f"{passing({f'{limit}({name})': layout.roles[limit] for name in sorted(names)})}",
                table.file,
                column=layout.roles[limit],
            )
    return series


def _unstack(
    model: Model, table: Table, layout: Layout, stack: Series, design: bool
) -> tuple[dict[str, Series], Labels | None, dict[str, Floats]]:
    """Split one column of values by the column that names them."""
    observed = measurable(model)
    given = ~np.isnan(stack.value)
    if stack.censored is not None:
        given |= stack.censored != 0
    matters = given | (stack.expected & design)
    sources = [name for name in input_columns(model) if name not in layout.inputs]
    which = None
    if column := labelling_column(model, table, layout, matters):
        try:
            which = identify(model, table, layout, column, [*observed, *sources], matters, design)
        except DataError:
            # A design needs no more of CMT than where the doses go.
            if not design or "dvid" in layout.roles:
                raise
    if which is None:
        if len(observed) > 1 and not design:
            raise DataError(_unnamed(model), table.file, column=stack.column)
        planned = observed if model.observations or len(observed) == 1 else ()
        return {name: replace(stack, name=name) for name in planned}, None, {}
    table.refuse(
        given & (which == UNLABELLED) & (not design or "dvid" in layout.roles),
        column,
        f"the row does not say which of {', '.join(observed)} it holds",
    )
    series = {
        name: Series(
            name,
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


def _unnamed(model: Model) -> str:
    if model.observations:
        return (
            f"the model has several observations ({', '.join(measurable(model))}), so the table "
            "needs a column DVID or name that says which each row holds. If another column does, "
            f"pass {passing(dvid='its name')}"
        )
    return (
        "the model does not say what this column measures. Add an observation, such as "
        f"`y ~ normal({model.states[-1]}, sigma)`"
    )


def _check_one_kind(table: Table, layout: Layout, series: Series) -> None:
    """Rows that a wide table tells apart must not be pooled into one observation."""
    role, given = "dvid" if "dvid" in layout.roles else "cmt", ~np.isnan(series.value)
    if role not in layout.roles or (role == "cmt" and len(compartments(table, layout, given)) < 2):
        return
    labels = table.labels(column := layout.roles[role])
    given &= labels.codes >= 0
    table.refuse(
        given & (labels.codes != labels.codes[given.argmax()]),
        column,
        f"the measurements have more than one {role.upper()}, such as {{cell}}, but the model has "
        "one observation. Remove the other rows, or add an observation for each and pass "
        f"{passing(dv=series.column, dvid=column)}",
    )
