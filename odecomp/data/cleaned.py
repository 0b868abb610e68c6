"""The columns that were used, under names that need no `columns=` to be read again."""

import numpy as np

from odecomp.arrays import Floats
from odecomp.data.dosing import Dosing
from odecomp.data.layout import Layout, censoring_name, own_names
from odecomp.data.measurements import Measurements, Series
from odecomp.data.table import Table
from odecomp.language.model import Model


def cleaned_columns(
    model: Model,
    table: Table,
    layout: Layout,
    roles: dict[str, np.ndarray],
    dosing: Dosing | None,
    measured: Measurements,
    inputs: list[Floats],
) -> dict[str, np.ndarray]:
    """`roles` holds the time and the id."""
    roles = roles | _dosing_columns(model, layout, dosing)
    if measured.skipped is not None:
        roles["mdv"] = measured.skipped.astype(np.int64)
    named: dict[str, np.ndarray] = {}
    if measured.names is not None:
        roles |= _stacked_columns(measured)
    else:
        for name, series in measured.series.items():
            if series.column is not None:
                named[name] = series.value
            if series.censored is not None:
                named[censoring_name(name)] = _flags(series)
    texts = {source.column for source in model.inputs.values() if source.level is not None}
    for source, values in zip(model.inputs.values(), inputs, strict=True):
        if source.column in texts:
            labels = table.labels(layout.inputs[source.column])
            values = labels.lookup(labels.levels, "")
        named[source.column] = values
    taken = {*own_names(model), *model.parameters, *model.functions}
    return {_spelling(role, taken): values for role, values in roles.items()} | named


def _spelling(role: str, taken: set[str]) -> str:
    return next((name for name in (role, role.upper(), role.title()) if name not in taken), role)


def _dosing_columns(model: Model, layout: Layout, dosing: Dosing | None) -> dict[str, np.ndarray]:
    if dosing is None:
        return {}
    columns = {role: values for role, values in vars(dosing).items() if role in layout.roles}
    if "cmt" in layout.roles:
        columns["cmt"] = np.array([*model.states, ""], object)[
            np.where(dosing.doses, dosing.state, -1)
        ]
    return columns


def _stacked_columns(measured: Measurements) -> dict[str, np.ndarray]:
    assert measured.names is not None
    series = measured.series.values()
    names = np.where(np.isin(measured.names, list(measured.series)), measured.names, "")
    value = np.fmax.reduce([np.full(len(names), np.nan), *(one.value for one in series)])
    flags = [_flags(one) for one in series if one.censored is not None]
    return {"dvid": names, "dv": value} | ({"cens": np.sum(flags, axis=0)} if flags else {})


def _flags(series: Series) -> np.ndarray:
    return np.where(np.isnan(series.value), 0, series.censored)
