"""One method's answer for one data set, reduced to a few numbers for each name."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from odecomp.arrays import Floats
from odecomp.errors import ModelError
from odecomp.studies.world import World

#: Each level, and the columns of a user's frame that hold its interval.
_INTERVALS = {0.8: ("lower80", "upper80"), 0.95: ("lower", "upper")}

#: An estimate, then the lower and upper ends of each interval. Numbers, or curves on the grid.
Answer = tuple[Any, Any, Any, Any, Any]


class Score(NamedTuple):
    """For an unknown function, each is a mean over time. Coverage is NaN with no interval."""

    error: float
    absolute: float
    squared: float
    covered80: float
    covered95: float


class BadAnswer(ModelError):
    """The method returned something that no data set could make right."""


def score(result: Any, world: World) -> dict[str, Score]:
    """The score of each name that the result holds and whose truth is known."""
    answers = dict(_answers(result, world))
    truths = world.numbers | world.curves
    if not answers.keys() & truths.keys():
        raise BadAnswer(
            f"the method's result has none of the names {', '.join(truths)}",
            suggestion="Return a result, a frame indexed by name, or a dict of estimates.",
        )
    return {name: _score(answers[name], truths[name]) for name in answers if name in truths}


def _score(answer: Answer, truth: float | Floats) -> Score:
    estimate, *ends = np.broadcast_arrays(*(np.asarray(a, float) for a in (*answer, truth)))[:-1]
    with np.errstate(all="ignore"):
        error = estimate - truth
        covered = [
            np.nan if np.isnan(lower).all() else time_average((lower <= truth) & (truth <= upper))
            for lower, upper in (ends[:2], ends[2:])
        ]
        return Score(*map(time_average, (error, np.abs(error), error**2)), *covered)


def time_average(values: Any) -> float:
    """A number as it is; the trapezoidal mean of a curve on the grid."""
    values = np.asarray(values, float)
    return float(np.trapezoid(values) / (len(values) - 1) if values.ndim else values)


def _answers(result: Any, world: World) -> Iterator[tuple[str, Answer]]:
    if isinstance(result, pd.DataFrame):
        yield from _from_frame(result)
    elif isinstance(result, Mapping | pd.Series):
        for name, value in result.items():
            estimate = value(world.grid) if callable(value) else value
            yield str(name), (estimate, np.nan, np.nan, np.nan, np.nan)
    elif hasattr(result, "summary"):
        yield from _from_result(result, world)


def _from_frame(frame: pd.DataFrame) -> Iterator[tuple[str, Answer]]:
    """An interval that the frame lacks is normal, if it has an `sd`."""
    if "estimate" not in frame:
        raise BadAnswer("the frame that the method returned has no column 'estimate'")
    estimate = frame["estimate"].to_numpy(float)
    sd = frame["sd"].to_numpy(float) if "sd" in frame else np.nan
    ends = []
    for level, (lower, upper) in _INTERVALS.items():
        if lower in frame and upper in frame:
            ends += [frame[lower].to_numpy(float), frame[upper].to_numpy(float)]
        else:
            half = NormalDist().inv_cdf((1 + level) / 2) * sd
            ends += [estimate - half, estimate + half]
    return zip(frame.index, zip(estimate, *ends, strict=True), strict=True)


def _from_result(result: Any, world: World) -> Iterator[tuple[str, Answer]]:
    narrow, wide = (result.summary(level=level) for level in _INTERVALS)
    yield from zip(wide.index, zip(*_columns(narrow, wide), strict=True), strict=True)
    if world.curves:
        narrow, wide = (result.predict(world.grid, level=level) for level in _INTERVALS)
        for name in world.curves:
            rows = np.flatnonzero(wide["name"] == name)[: len(world.grid)]
            yield name, _columns(narrow.iloc[rows], wide.iloc[rows])


def _columns(narrow: pd.DataFrame, wide: pd.DataFrame) -> Any:
    columns = wide["estimate"], narrow["lower"], narrow["upper"], wide["lower"], wide["upper"]
    return tuple(column.to_numpy(float) for column in columns)
