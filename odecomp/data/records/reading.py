"""From a table to a `Dataset`: the one path that all sources and layouts take."""

from dataclasses import replace
from typing import Any

import numpy as np

from odecomp import language
from odecomp.arrays import Floats, Ints
from odecomp.data.dataset import Cells, Dataset, Doses, Observed, Rows, take
from odecomp.data.files.frames import is_table, open_table
from odecomp.data.files.table import Table
from odecomp.data.records import lint
from odecomp.data.records.cleaned import Column, cleaned_columns
from odecomp.data.records.dosing import Dosing, read_dosing, write_out
from odecomp.data.records.inputs import interpolate, read_inputs
from odecomp.data.records.layout import (
    Columns,
    Layout,
    absent,
    clean_columns,
    find_layout,
    vocabulary,
)
from odecomp.data.records.measurements import Measurements, read_measurements
from odecomp.data.records.ordering import Ordering, find_segments, order_rows, read_subjects
from odecomp.data.sorting import sort_ties
from odecomp.errors import DataError
from odecomp.language.model import Model


def read_data(
    model: Model, data: Any, columns: Columns | None = None, *, whole: bool = True
) -> tuple[Model, Dataset]:
    """Read measurements. A model with no observation comes back observing the states found.

    With `whole=False` the table is some subjects of one that was read before, so it may lack a
    text level, or have one subject although parameters vary.
    """
    return _read(model, data, clean_columns(model, columns), design=False, whole=whole)


def read_design(model: Model, times: Any, columns: Columns | None = None) -> Dataset:
    """Read the moments to simulate or predict: an array of times, or a table in any layout."""
    if not is_table(times):
        if model.inputs:
            needed = ", ".join(dict.fromkeys(source.column for source in model.inputs.values()))
            raise DataError(
                f"the model has inputs ({needed}), so the times must be a table with a column for "
                "each, such as a dict of arrays"
            )
        times, columns = {"time": times}, None
    return _read(model, times, clean_columns(model, columns), design=True, whole=False)[1]


def _read(
    model: Model, data: Any, columns: Columns, design: bool, whole: bool
) -> tuple[Model, Dataset]:
    table = open_table(data, vocabulary(model, columns))
    layout = find_layout(model, table, columns)
    table, time = _timed_rows(replace(table, id_column=layout.roles.get("id")), layout)
    lint.check_names(model, table, layout)
    ids, subject = read_subjects(table)
    dosing = read_dosing(model, table, layout)
    lint.check_unused(model, table, layout, dosing)
    measured = read_measurements(model, table, layout, dosing, design)
    if not design:
        model = _observing(model, table, layout, measured, whole)
        lint.check_values(model, table, measured, dosing)
    subjects = 1 if ids is None else len(ids)
    if whole:
        lint.check_subjects(model, table, subjects)
    cells = read_inputs(model, table, layout, measured.inputs, whole)

    ordering = order_rows(table, subject, time, dosing)
    ordering = replace(ordering, index=sort_ties(ordering.index, ordering.rank, cells))
    segments = find_segments(model, table, layout.roles["time"], ordering, dosing)
    steady = np.zeros(len(table), bool) if dosing is None else dosing.ss[ordering.index] > 0
    inputs, pieces = interpolate(model, table, layout, cells, ordering, segments, steady)
    records = Rows(
        ordering.segment, ordering.time, ordering.order, inputs, table.rows[ordering.index]
    )
    # A row that is itself a dose reads the curves after that dose.
    rows = records if dosing is None else replace(records, order=(records.order + 1) & ~1)

    missing = _count_missing(model, measured, subject, subjects)
    roles: dict[str, Column] = {"time": time} if ids is None else {"id": ids[subject], "time": time}
    cleaned = cleaned_columns(model, table, layout, roles, dosing, measured, cells)
    return model, Dataset(
        ids=None if ids is None else tuple(ids.tolist()),
        segments=segments,
        observed=_observed(model, measured, rows, ordering, design),
        requested=rows if design else take(rows, np.arange(0)),
        doses=_doses(records, ordering, dosing),
        pieces=pieces,
        missing=dict(
            zip((o.name for o in model.observations), missing.sum(0).tolist(), strict=True)
        ),
        cells=Cells(*cleaned, ordering.index, ordering.subject, ordering.rank, missing),
        file=table.file,
        dosed=dosing is not None and ("amt" in layout.roles or bool(dosing.doses.any())),
    )


def _timed_rows(table: Table, layout: Layout) -> tuple[Table, Floats]:
    """The table without its blank rows, and its times."""
    column = layout.roles["time"]
    time = table.numbers(column)
    blank = np.isnan(time)
    if blank.any():
        untimed = table.keeping(blank)
        labels = {layout.roles.get(role) for role in ("id", "dvid")}
        if table.file is None and len(table.names) == 1:
            untimed.fail(np.arange(len(untimed)), column, "the time is missing")
        for other in sorted(layout.used - labels):
            untimed.refuse(
                untimed.filled(other), column, "the row has no time. Give it one, or remove the row"
            )
        table, time = table.keeping(~blank), time[~blank]
    if not len(table):
        raise DataError("the table has no rows", table.file)
    return table, time


def _observing(
    model: Model, table: Table, layout: Layout, measured: Measurements, whole: bool
) -> Model:
    if not model.observations and not measured.series and not layout.measured:
        meaning = f"a measured state (the states are {', '.join(model.states)})"
        raise absent(table, model.states[0], layout.columns, meaning)
    empty = all(np.isnan(series.value).all() for series in measured.series.values())
    if empty and (whole or not model.observations):
        column = layout.roles.get("dv") or next(iter(layout.measured.values()), None)
        raise DataError(
            "the table holds no measurements: all are missing", table.file, column=column
        )
    return model if model.observations else language.observing(model, tuple(measured.series))


def _count_missing(model: Model, measured: Measurements, subject: Ints, subjects: int) -> Ints:
    counts = np.zeros((subjects, len(model.observations)), np.int64)
    for i, observation in enumerate(model.observations):
        series = measured.series[observation.name]
        counts[:, i] = np.bincount(
            subject[series.expected & np.isnan(series.value)], minlength=subjects
        )
    return counts


def _observed(
    model: Model, measured: Measurements, rows: Rows, ordering: Ordering, design: bool
) -> Observed:
    """One entry for each measurement, sorted by moment, observation and value."""
    series = [measured.series[observation.name] for observation in model.observations]
    present = np.empty((len(rows.time), len(series)), bool)
    for i, one in enumerate(series):
        given = ~np.isnan(one.value)
        if design and not given.any():
            given = one.expected if measured.skipped is None else one.expected & ~measured.skipped
        present[:, i] = given[ordering.index]
    entries = np.flatnonzero(present)
    row = entries // max(len(series), 1)
    observation = entries - row * len(series)
    censored: Ints = np.zeros(len(row), np.int64)
    if design:
        value = np.full(len(row), np.nan)
    else:
        cell = observation * len(rows.time) + ordering.index[row]
        value = np.concatenate([one.value for one in series])[cell]
        if any(one.censored is not None for one in series):
            exact = np.zeros(len(rows.time), np.int64)
            flags = [exact if one.censored is None else one.censored for one in series]
            censored = np.concatenate(flags)[cell]
    if ordering.rank[-1] + 1 < len(ordering.rank):  # some rows share a moment
        entry = sort_ties(np.arange(len(row)), ordering.rank[row], (observation, value, censored))
        row, observation = row[entry], observation[entry]
        value, censored = value[entry], censored[entry]
    return Observed(
        **vars(take(rows, row)), observation=observation, value=value, censored=censored
    )


def _doses(records: Rows, ordering: Ordering, dosing: Dosing | None) -> Doses:
    if dosing is None:
        ints, floats = np.empty(0, np.int64), np.empty(0)
        inputs = np.empty((0, records.inputs.shape[1]))
        return Doses(ints, floats, ints, inputs, ints, ints, floats, floats, ints, floats)
    at = np.flatnonzero(dosing.doses[ordering.index])
    return write_out(take(records, at), take(dosing, ordering.index[at]), records.time)
