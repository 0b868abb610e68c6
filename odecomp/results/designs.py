"""Whom to predict and when: datasets whose `requested` rows are the moments to read."""

from dataclasses import replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import (
    LATE,
    Columns,
    Dataset,
    Rows,
    initial_values,
    read_design,
    read_times,
    select,
    take,
)
from odecomp.data.sorting import starts
from odecomp.errors import DataError
from odecomp.inference.parameters.definitions import covariates
from odecomp.language.model import Model, Prior

MAX_ROWS = 10_000_000
_NOT_TIMES = "times must be a flat list of finite numbers or of dates, or a table"


def checked_times(model: Model, fitted: Dataset, times: Any, columns: Columns | None) -> Floats:
    """Distinct and in order. Dates and durations are put on the clock of the data."""
    try:
        array = np.atleast_1d(np.asarray(times))
    except (TypeError, ValueError):
        array = np.empty(0)
    if array.ndim != 1 or not len(array) or array.dtype.kind not in "iufOUTMm":
        raise DataError(_NOT_TIMES)
    if array.dtype.kind not in "iuf":
        array = read_times(model, array, columns, fitted.clock)
    if not np.isfinite(array).all():
        raise DataError(_NOT_TIMES)
    return np.unique(array.astype(float))


def check_size(rows: int) -> None:
    if rows > MAX_ROWS:
        raise DataError(
            f"that is {rows:,} pairs of a subject and a time, and the limit is {MAX_ROWS:,}. "
            "Ask for fewer times, or for one subject"
        )


def clock_runs(dataset: Dataset) -> Ints:
    """For each segment, a number that counts up at each new subject and each clock set back."""
    segments = dataset.segments
    fresh = starts(segments.subject)
    fresh[1:] |= segments.start[1:] < segments.end[:-1]
    return np.cumsum(fresh) - 1


def at_times(model: Model, dataset: Dataset, times: Floats) -> Dataset:
    """Every subject at sorted `times`; once on each of its clocks, if a reset sets that back."""
    segments, opens = dataset.segments, starts(clock_runs(dataset))
    check_size(int(opens.sum()) * len(times))
    if (late := starts(segments.subject) & (segments.start > times[0])).any():
        at = late.argmax()
        whose = f" of subject {dataset.ids[segments.subject[at]]}" if dataset.ids else ""
        raise DataError(
            f"the time {times[0]:g} is before the start{whose}, at {segments.start[at]:g}. Ask "
            "for later times, or write the model's initial values for an earlier time"
        )
    until = np.where(np.roll(opens, -1), np.inf, np.roll(segments.start, -1))
    segment, at = np.nonzero((times >= segments.start[:, None]) & (times < until[:, None]))
    return at_moments(model, dataset, segment, times[at])


def at_moments(model: Model, dataset: Dataset, segment: Ints, time: Floats) -> Dataset:
    """Each of these sorted moments sees the doses given at its time."""
    inputs = dataset.pieces.at(segment, time)
    ahead = np.array([source.interpolation == "next" for source in model.inputs.values()], bool)
    if ahead.any():
        inputs[:, ahead] = dataset.pieces.at(segment, np.nextafter(time, -np.inf))[:, ahead]
    end = np.array(dataset.segments.end, float)
    np.maximum.at(end, segment, time)
    rows = Rows(segment, time, np.full(len(time), LATE - 2), inputs, np.arange(len(time)))
    return replace(dataset, segments=replace(dataset.segments, end=end), requested=rows)


def unobserved(dataset: Dataset) -> Dataset:
    return replace(dataset, observed=take(dataset.observed, np.arange(0)))


def typical_subject(model: Model, dataset: Dataset) -> Dataset:
    """Median covariates, with the doses and changing inputs of the most ordinary subject."""
    steady, subject = covariates(model, dataset), dataset.segments.subject
    doses, pieces, count = dataset.doses, dataset.pieces, dataset.subjects
    traits: list[Any] = [np.bincount(subject[doses.segment], doses.amount, count)]
    owner = subject[pieces.segment]
    for name, x in zip(model.inputs, pieces.value.T, strict=True):
        if name not in steady:
            traits.append(np.bincount(owner, x) / np.bincount(owner))
    oddness = sum(np.abs(x - np.median(x)) / (x.std() or 1.0) for x in traits)
    one = select(dataset, [int(np.argmin(oddness))])
    middle = _middle_covariates(model, steady)
    chosen = np.array([name in middle for name in model.inputs], bool)
    values = np.array([middle.get(name, 0.0) for name in model.inputs])
    return replace(
        unobserved(one),
        ids=None,
        pieces=replace(one.pieces, value=np.where(chosen, values, one.pieces.value)),
        doses=replace(one.doses, inputs=np.where(chosen, values, one.doses.inputs)),
    )


def _middle_covariates(model: Model, steady: dict[str, Floats]) -> dict[str, float]:
    """The median of a number, and the commonest level of a text."""
    middle = {name: float(np.median(x)) for name, x in steady.items()}
    levels = [name for name in steady if model.inputs[name].level is not None]
    for column in {model.inputs[name].column for name in levels}:
        names = [name for name in levels if model.inputs[name].column == column]
        kinds, counts = np.unique([steady[name] for name in names], axis=1, return_counts=True)
        middle |= dict(zip(names, kinds[:, counts.argmax()].tolist(), strict=True))
    return middle


def regimen(
    model: Model, fitted: Dataset, table: Any, columns: Columns | None, start: float
) -> Dataset:
    """A table's times, doses and inputs. Estimated initial values refer to `start`."""
    firsts = initial_values(model, fitted).values()
    model = model.declared
    if model.start is None and any(x is None or isinstance(x, Prior) for x in firsts):
        model = replace(model, start=start)
    design = read_design(model, table, columns, fitted.clock)
    if fitted.dosed and not design.dosed:
        raise DataError(
            "a table gives a new regimen, but this one has no doses. Add an AMT column, or give "
            "the times as an array to keep the doses of the data",
            design.file,
        )
    return replace(unobserved(design), requested=_distinct(design), dosed=fitted.dosed)


def _distinct(design: Dataset) -> Rows:
    """One row for each time, or two if it is sampled both before and after a dose."""
    rows = design.requested
    moment = np.cumsum(starts(clock_runs(design)[rows.segment], rows.time)) - 1
    sample = ~np.isin(rows.source, design.doses.source)
    sampled = np.bincount(moment, sample)[moment] > 0
    rows = take(rows, np.where(sampled, sample, np.roll(starts(moment), -1)))
    return take(rows, starts(rows.segment, rows.time, rows.order))
