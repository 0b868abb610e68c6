"""One method's answer for one data set, reduced to a few numbers for each name."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from odecomp.arrays import Floats
from odecomp.errors import ModelError
from odecomp.inference.parameters.ranges import ANY
from odecomp.results import Result
from odecomp.results.tables import known_ranges, shared_columns, spread_of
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
    return {name: _score(name, answers[name], truths[name]) for name in answers if name in truths}


def _score(name: str, answer: Answer, truth: float | Floats) -> Score:
    estimate, *ends = (np.asarray(part, float) for part in answer)
    if estimate.shape not in ((), np.shape(truth)):
        kind = "a function of an array of times" if np.ndim(truth) else "one number"
        raise BadAnswer(f"the method's estimate of {name} must be {kind}")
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
    elif isinstance(result, Result):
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


def _from_result(result: Result, world: World) -> Iterator[tuple[str, Answer]]:
    """As `summary` and `predict` would give, without their diagnostics and solutions."""
    outcome = result.outcome
    spread, ranges, named = spread_of(outcome), known_ranges(outcome), shared_columns(outcome)
    wanted = {name: x for name, x in named.items() if name in world.numbers}
    for name in filter(world.curves.__contains__, outcome.functions):
        wanted[name] = outcome.numerics.bases[name].at(world.grid) @ outcome.functions[name]
    for name, x in wanted.items():
        narrow, wide = (spread.describe(x, level, ranges.get(name, ANY)) for level in _INTERVALS)
        yield name, (wide.estimate, narrow.lower, narrow.upper, wide.lower, wide.upper)
