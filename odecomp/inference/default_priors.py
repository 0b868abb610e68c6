"""Wide, proper priors for what the model leaves without one, scaled from the data."""

from dataclasses import replace

import numpy as np

from odecomp.inference.parameters.coordinates import ASINH, Coordinate, NumericPrior
from odecomp.inference.parameters.space import LEVEL_SD, Space
from odecomp.inference.solution import Solution
from odecomp.parameters import Derived, corr_name, precision_name

_WIDE = 10.0
_WIDE_LOG = 2.5
#: Positive bounds this far apart state orders of magnitude.
_DECADES = 100.0


def with_default_priors(solution: Solution) -> Solution:
    """For sampling, in coordinates with no box.

    Each is scaled from the optimum where the data pin that down, else from the rough size.
    """
    space = solution.space
    lacking = [c for c in space.coordinates if not (c.prior or c.name in space.in_blocks)]
    if not space.density or not (lacking or space.unboxed() is not space):
        return solution
    (values, slopes), errors = space.slopes(solution.best), solution.errors()
    changes, unbounded = {}, list(solution.unbounded)
    for coordinate in lacking:
        i = space.names.index(coordinate.name)
        share = errors[i] * slopes[i] / abs(values[i])
        pinned = share < 1 or (coordinate.linear and errors[i] < 2)
        estimate = values[i] if pinned else None
        if not share < 0.1 and _levels_off(solution, i):
            # The prior must at least reach well onto the level ground.
            estimate = np.sign(values[i]) * np.clip(
                abs(values[i]), coordinate.size, 1e3 * coordinate.size
            )
            unbounded.append(coordinate.name)
        changes[coordinate.name] = {"prior": _default(coordinate, estimate)}
    solution = _inside(solution).over(space.changed(changes).unboxed()).polished()
    return replace(solution, unbounded=tuple(unbounded))


def _inside(solution: Solution) -> Solution:
    """A bound is infinitely far away once the box is gone, and no place to start from."""
    lower, upper = solution.space.box
    margin = np.minimum(solution.errors(), np.minimum(upper - lower, 1) / 10)
    points = solution.optima.point.clip(lower + margin, upper - margin)
    return replace(solution, optima=replace(solution.optima, point=points))


def _levels_off(solution: Solution, i: int) -> bool:
    """Whether a parameter could be hundreds of times as large and fit about as well."""
    target, coordinate = solution.target, solution.space.coordinates[i]
    if coordinate.role != "parameter" or coordinate.linear or coordinate.upper < np.inf:
        return False
    if target.effects.size or coordinate.below:
        return False
    far = solution.best.copy()
    far[i] += np.copysign(6, far[i]) if coordinate.transform is ASINH else 6
    far = solution.polished(far[None], np.arange(len(far)) != i, iterations=10).best
    near_misfit, far_misfit = target.misfit(np.array([solution.best, far])).value
    return bool(far_misfit < near_misfit + 2)


def _default(coordinate: Coordinate, estimate: float | None) -> NumericPrior:
    low, high, size = coordinate.lower, coordinate.upper, coordinate.size
    reach = max(abs(estimate or 0), size)
    if np.isfinite([low, high]).all():
        return NumericPrior("loguniform" if 0 < _DECADES * low <= high else "uniform", (low, high))
    if coordinate.role == "spread":
        return NumericPrior("halfnormal", (size,))
    if coordinate.linear:
        return NumericPrior("normal", (estimate or coordinate.centre, _WIDE_LOG * size))
    if coordinate.role == "noise" and low == 0:
        return NumericPrior("halfnormal", (max(_WIDE * (estimate or 0), 3 * size),))
    if low == 0:
        return NumericPrior("lognormal", (float(np.log(estimate or size)), _WIDE_LOG))
    return NumericPrior("normal", (float(np.clip(0, low, high)), _WIDE * reach))


def describe_priors(space: Space) -> dict[str, str]:
    described = {}
    for coordinate in space.coordinates:
        if prior := coordinate.prior:
            spread = Derived.parse(coordinate.name) if prior.on_precision else None
            described[precision_name(*spread.of) if spread else coordinate.name] = str(prior)
    for block in space.blocks:
        if block.wishart:
            scale = [list(row) for row in block.wishart.scale]
            described[precision_name(*block.names)] = f"wishart({block.wishart.df:g}, {scale})"
        elif len(block.names) > 1 and space.density:
            described[corr_name(*block.names)] = "lkj(2) (default)"
    for shape in space.functions if space.density else ():
        level = NumericPrior("normal", (shape.centre, LEVEL_SD * shape.size))
        described[shape.name] = f"smooth, with level and trend {level}"
    return described
