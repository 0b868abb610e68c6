"""From a table to a `Dataset`: the one path that all sources and layouts take."""

from dataclasses import replace
from typing import Any

import numpy as np

from odecomp import language
from odecomp.arrays import Floats, Ints
from odecomp.data.clock import EACH_SUBJECT, Clock
from odecomp.data.dataset import Cells, Dataset, Doses, Observed, Rows, take
from odecomp.data.events.occasions import bind
from odecomp.data.files.frames import is_table, read_frame
from odecomp.data.files.moments import Moments
from odecomp.data.files.sources import open_table
from odecomp.data.files.table import Table
from odecomp.data.records import lint
from odecomp.data.records.account import account_of
from odecomp.data.records.cleaned import Cleaned, Column, cleaned_columns
from odecomp.data.records.dosing import Dosing, read_dosing, write_out
from odecomp.data.records.inputs import interpolate, read_inputs
from odecomp.data.records.layout import RESTART, Layout, absent, find_layout, vocabulary
from odecomp.data.records.levels import occasion_labels
from odecomp.data.records.measurements import Measurements, read_mdv, read_measurements
from odecomp.data.records.options import LIMITS, Columns, Options, input_columns, read_options
from odecomp.data.records.ordering import Ordering, find_segments, order_rows
from odecomp.data.records.restarts import course_of, find_restarts
from odecomp.data.records.subjects import read_subjects, with_joined_id, with_named_subjects
from odecomp.data.records.times import Counting, check_late_start, read_time_column
from odecomp.data.records.unused import check_dates, check_unused
from odecomp.data.sorting import sort_ties
from odecomp.errors import DataError
from odecomp.language.model import Model


def read_data(
    model: Model, data: Any, columns: Columns | None = None, *, whole: bool = True
) -> tuple[Model, Dataset]:
    """Read measurements. A model with no observation comes back observing the states found.

    One with `vary … by` comes back bound to the data's occasions.

    With `whole=False` the table is some subjects of one that was read before, so it may lack a
    text level, or have one subject although parameters vary.
    """
    model = model.declared
    model, dataset = bind(*_read(model, data, read_options(model, columns), False, whole))
    if whole:
        lint.check_occasion_counts(model, dataset.file)
    return model, dataset


def read_design(
    model: Model, times: Any, columns: Columns | None = None, fitted: Clock | None = None
) -> Dataset:
    """Read the moments to simulate or predict: an array of times, or a table in any layout.

    Dates and units of time are brought to the clock of the `fitted` data, if there is one.
    The design has the inputs of the declared model, and is not bound to its occasions.
    """
    model = model.declared
    options = read_options(model, columns)
    if not is_table(times):
        if not all(source.occasions for source in model.inputs.values()):
            raise DataError(
                f"the model has inputs ({', '.join(input_columns(model))}), so the times must be "
                "a table with a column for each, such as a dict of arrays"
            )
        times, options = {"time": times}, replace(options, columns={}, id_parts=())
    return _read(model, times, options, design=True, whole=False, fitted=fitted)[1]


def read_times(model: Model, times: Any, columns: Columns | None, fitted: Clock) -> Floats:
    """An array of dates, clock times or durations, as numbers on the clock of fitted data."""
    table = read_frame({"time": times})
    layout = Layout({"time": "time"}, {}, {}, replace(read_options(model, columns), columns={}))
    table, moments = _timed_rows(table, *read_time_column(table, layout, fitted))
    if moments.kind in ("date", "clock") and fitted.origin == EACH_SUBJECT:
        raise DataError(f"the times of the data are {fitted.counting}. Give numbers here")
    return Counting(model, table, layout, moments, np.zeros(len(table), np.int64), fitted).times()[
        0
    ]


def _read(
    model: Model,
    data: Any,
    options: Options,
    design: bool,
    whole: bool,
    fitted: Clock | None = None,
) -> tuple[Model, Dataset]:
    # What was cleaned before is taken at its word, so that no later check can refuse or change it.
    raw = not isinstance(data, Cleaned)
    if raw:
        table, layout, moments = _open(model, data, options, design, fitted)
    else:
        table = read_frame(data)
        layout = find_layout(model, table, options).without(*LIMITS)
        table = replace(table, id_column=layout.roles.get("id"))
        moments = Moments("number", table.numbers(layout.roles["time"]))
    ids, subject = read_subjects(table, cleaned=not raw)
    time, clock = Counting(model, table, layout, moments, subject, fitted).times()
    dosing = read_dosing(model, table, layout, subject, time, clock)
    if raw:
        check_unused(model, table, layout, dosing, design)
        check_dates(table, layout, subject, time)
        lint.check_doses(table, layout, dosing)
    measured = read_measurements(model, table, layout, dosing, design)
    if not design:
        model = _observing(model, table, layout, measured, whole)
        lint.check_values(model, table, measured, dosing)
    subjects = 1 if ids is None else len(ids)
    # A regimen to predict, or one series to simulate, is one occasion unless it says otherwise.
    if not design or (fitted is None and ids is not None):
        lint.check_occasion_columns(model, table, layout)
    cells = read_inputs(model, table, layout, measured.inputs, whole, raw)
    restarts: Ints | None = None
    if RESTART in layout.roles:
        restarts = np.unique(table.numbers(RESTART), return_inverse=True)[1]
    elif raw:
        course = course_of(subject, time, dosing, measured, design)
        restarts = find_restarts(model, table, layout, course, design)
    if whole:
        lint.check_subjects(model, table, subjects)
    if raw and not design:
        lint.check_dose_rows(table, layout, measured, dosing)
        check_late_start(model, table, layout, time, dosing is not None)

    ordering = order_rows(table, subject, restarts, time, dosing)
    ordering = replace(ordering, index=sort_ties(ordering.index, ordering.rank, cells))
    segments = find_segments(model, table, layout.roles["time"], ordering, dosing)
    steady = np.zeros(len(table), bool) if dosing is None else ordering.arrange(dosing.ss > 0)
    inputs, pieces = interpolate(model, table, layout, cells, ordering, segments, steady)
    records = Rows(
        ordering.segment, ordering.time, ordering.order, inputs, ordering.arrange(table.rows)
    )
    # A row that is itself a dose reads the curves after that dose.
    rows = records if dosing is None else replace(records, order=(records.order + 1) & ~1)

    missing = _count_missing(model, measured, subject, subjects)
    roles: dict[str, Column] = {"time": time} if ids is None else {"id": ids[subject], "time": time}
    if restarts is not None:
        roles[RESTART] = restarts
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
        clock=clock,
        account=account_of(model, table, layout, measured, restarts is not None),
        occasions={
            name: tuple(occasion_labels(table, layout.inputs.get(name)).levels)
            for name in model.occasion_columns
        },
    )


def _open(
    model: Model, data: Any, options: Options, design: bool, fitted: Clock | None
) -> tuple[Table, Layout, Moments]:
    """The rows that count, the meaning of their columns, and their times."""
    table = open_table(data, vocabulary(model, options), options.sheet, options.comment_mark)
    if options.sheet is not None and table.sheet is None and fitted is None:
        raise DataError("only a workbook has sheets. Leave out 'sheet'", table.file)
    table = with_joined_id(model, table, options)
    layout = with_named_subjects(model, table, find_layout(model, table, options), design)
    table = replace(table, id_column=layout.roles.get("id"))
    layout, moments = read_time_column(table, layout, fitted)
    table, moments = _timed_rows(table, layout, moments)
    if "mdv" in layout.roles and not design and (ignored := read_mdv(table, layout) >= 100).any():
        lint.check_ignored(table, layout, ignored)
        table = table.remarking(f"Rows that an MDV of 100 or 101 leaves out: {ignored.sum():,}")
        table, moments = table.keeping(~ignored), moments.keeping(~ignored)
    if not len(table):
        raise DataError(". ".join(["the table has no rows", *table.remarks]), table.file)
    lint.check_names(model, table, layout)
    return table, layout, moments


def _timed_rows(table: Table, layout: Layout, moments: Moments) -> tuple[Table, Moments]:
    """The table without its blank rows."""
    column, blank = layout.roles["time"], np.isnan(moments.values)
    if not blank.any():
        return table, moments
    untimed = table.keeping(blank)
    if table.file is None and len(table.names) == 1:
        untimed.fail(np.arange(len(untimed)), column, "the time is missing")
    labels = {layout.roles.get(role) for role in ("id", "dvid", "occasion", "date")}
    for other in sorted(layout.used - labels - {column}):
        untimed.refuse(
            untimed.filled(other), column, "the row has no time. Give it one, or remove the row"
        )
    return table.keeping(~blank), moments.keeping(~blank)


def _observing(
    model: Model, table: Table, layout: Layout, measured: Measurements, whole: bool
) -> Model:
    if not model.observations and not measured.series and not layout.measured:
        meaning = f"a measured state (the states are {', '.join(model.states)})"
        raise absent(table, model.states[0], layout.options, meaning)
    empty = all(np.isnan(series.value).all() for series in measured.series.values())
    if empty and (whole or not model.observations):
        message = ". ".join(["the table holds no measurements: all are missing", *table.remarks])
        raise DataError(message, table.file, column=next(iter(layout.values), None))
    names = tuple(dict.fromkeys(series.name for series in measured.series.values()))
    return model if model.observations else language.observing(model, names)


def _numbers_of(model: Model, measured: Measurements) -> list[int]:
    """Each series' index into the model's observations."""
    names = [observation.name for observation in model.observations]
    return [names.index(one.name) for one in measured.series.values()] if names else []


def _count_missing(model: Model, measured: Measurements, subject: Ints, subjects: int) -> Ints:
    counts = np.zeros((subjects, len(model.observations)), np.int64)
    for i, series in zip(_numbers_of(model, measured), measured.series.values(), strict=False):
        counts[:, i] += np.bincount(
            subject[series.expected & np.isnan(series.value)], minlength=subjects
        )
    return counts


def _observed(
    model: Model, measured: Measurements, rows: Rows, ordering: Ordering, design: bool
) -> Observed:
    """One entry for each measurement, sorted by moment, observation and value."""
    numbers = np.array(_numbers_of(model, measured), np.int64)
    series = list(measured.series.values())[: len(numbers)]
    present = np.empty((len(rows.time), len(series)), bool)
    for i, given in enumerate(measured.present(design)[: len(series)]):
        present[:, i] = ordering.arrange(given)
    observation = np.flatnonzero(present)
    row = observation // max(len(series), 1)
    observation -= row * len(series)
    censored: Ints = np.zeros(len(row), np.int64)
    if design:
        value = np.full(len(row), np.nan)
    else:
        cell = ordering.index[row]
        if len(series) > 1:
            cell += observation * len(rows.time)
        value = _joined([one.value for one in series])[cell]
        if any(one.censored is not None for one in series):
            exact = np.zeros(len(rows.time), np.int64)
            flags = [exact if one.censored is None else one.censored for one in series]
            censored = _joined(flags)[cell]
    if replicated := len(series) > len(model.observations):
        observation = numbers[observation]
    if replicated or ordering.rank[-1] + 1 < len(ordering.rank):  # some entries share a moment
        entry = sort_ties(np.arange(len(row)), ordering.rank[row], (observation, value, censored))
        row, observation = row[entry], observation[entry]
        value, censored = value[entry], censored[entry]
    return Observed(
        **vars(take(rows, row)), observation=observation, value=value, censored=censored
    )


def _joined(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _doses(records: Rows, ordering: Ordering, dosing: Dosing | None) -> Doses:
    if dosing is None:
        ints, floats = np.empty(0, np.int64), np.empty(0)
        inputs = np.empty((0, records.inputs.shape[1]))
        return Doses(ints, floats, ints, inputs, ints, ints, floats, floats, ints, floats, floats)
    at = np.flatnonzero(ordering.arrange(dosing.doses))
    return write_out(take(records, at), take(dosing, ordering.index[at]), records.time)
