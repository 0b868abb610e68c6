"""The columns that were used, under names that need no `columns=` to be read again."""

from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data.files.table import Labels, Table
from odecomp.data.records.dosing import Dosing
from odecomp.data.records.layout import Layout
from odecomp.data.records.levels import occasion_labels
from odecomp.data.records.measurements import Measurements, Series
from odecomp.data.records.options import censoring_name, own_names
from odecomp.language.model import Model

Column = np.ndarray | Labels


class Cleaned(dict[str, Any]):
    """The columns of `Dataset.table`. They are read as they stand, with no guess and no lint."""


def cleaned_columns(
    model: Model,
    table: Table,
    layout: Layout,
    basics: dict[str, Column],
    dosing: Dosing | None,
    measured: Measurements,
    inputs: list[Floats],
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The columns, and the levels of those that hold codes. `basics` are the id and the time."""
    roles = basics | _dosing_columns(model, layout, dosing)
    if measured.skipped is not None:
        roles["mdv"] = measured.skipped.astype(np.int64)
    named: dict[str, Column] = {}
    if measured.names is not None:
        roles |= _stacked_columns(measured.names, list(measured.series.values()))
    else:
        for name, series in measured.series.items():
            if series.column is not None:
                named[name] = series.value
            if series.censored is not None:
                named[censoring_name(name)] = _flags(series)
    texts = {source.column for source in model.inputs.values() if source.level is not None}
    for source, values in zip(model.inputs.values(), inputs, strict=True):
        name = source.column
        if not source.occasions:
            named[name] = table.labels(layout.inputs[name]) if name in texts else values
        elif name in layout.inputs and name not in named:
            named[name] = occasion_labels(table, layout.inputs[name])
    taken = {*own_names(model), *model.parameters, *model.functions}
    columns = {_spelling(role, taken): values for role, values in roles.items()} | named
    coded = {name: column for name, column in columns.items() if isinstance(column, Labels)}
    return (
        {name: c.codes if isinstance(c, Labels) else c for name, c in columns.items()},
        {name: np.array([*labels.levels, ""], object) for name, labels in coded.items()},
    )


def _spelling(role: str, taken: set[str]) -> str:
    return next((name for name in (role, role.upper(), role.title()) if name not in taken), role)


def _dosing_columns(model: Model, layout: Layout, dosing: Dosing | None) -> dict[str, Column]:
    if dosing is None:
        return {}
    # A classic event id also gives what the table has no column for.
    columns: dict[str, Column] = {
        role: values
        for role, values in vars(dosing).items()
        if role in layout.roles or (role in ("rate", "ss", "dur") and values.any())
    }
    if "cmt" in layout.roles or dosing.state.any():
        columns["cmt"] = Labels(np.where(dosing.doses, dosing.state, -1), list(model.states))
    return columns


def _stacked_columns(names: Labels, series: list[Series]) -> dict[str, Column]:
    value = np.full(len(names.codes), np.nan)
    for one in series:
        np.fmax(value, one.value, out=value)
    flags = [_flags(one) for one in series if one.censored is not None]
    columns: dict[str, Column] = {"dvid": names, "dv": value}
    return columns | ({"cens": np.sum(flags, axis=0)} if flags else {})


def _flags(series: Series) -> Ints:
    assert series.censored is not None
    return np.where(np.isnan(series.value), 0, series.censored)
