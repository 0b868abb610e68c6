"""Wide, proper priors for what the model leaves without one, scaled from the data.

One rule keeps them from overruling the data: each is scaled by the values that the likelihood
supports. The rough size of dimensional analysis counts only where the data allow it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.parameters.coordinates import ASINH, LOG, Coordinate, NumericPrior
from odecomp.inference.parameters.ranges import Range, wald
from odecomp.inference.parameters.space import LEVEL_SD, Space
from odecomp.inference.profiles.ends import Cutoff
from odecomp.inference.profiles.intervals import Intervals, is_cheap, profile_intervals
from odecomp.inference.profiles.quantities import Quantities
from odecomp.inference.profiles.tangents import are_straight
from odecomp.inference.solution import Solution
from odecomp.parameters import Derived, corr_name, precision_name

_WIDE = 10.0
_WIDE_LOG = 2.5
#: Positive bounds this far apart state orders of magnitude.
_DECADES = 100.0
#: The supported values are those within two standard errors, or two nats.
_SUPPORTED = Cutoff(2.0)
#: A prior's scale needs its ends only to this share, and not at all if it is known to half of it.
_ROUGH = 0.2


def with_default_priors(solution: Solution) -> Solution:
    """For sampling, in coordinates with no box."""
    space = solution.space
    lacking = [c for c in space.coordinates if not (c.prior or c.name in space.in_blocks)]
    if not space.density or not (lacking or space.unboxed() is not space):
        return solution
    changes: dict[str, dict[str, Any]] = {}
    starts, profiled = solution.optima.point, Intervals()
    if lacking:
        free = solution.of(solution.target.over(replace(space, leashed=False)))
        before = free.target.log_density(solution.best[None])[0]
        free = _straightened(free.polished(solution.best[None], iterations=0))
        free = free.polished(iterations=300 if free.target.smooth else 10)
        changes, profiled = _defaults(free, lacking)
        if profiled.better is not None or -free.optima.value[0] > before + 1:
            better = free.best if profiled.better is None else profiled.better
            starts = np.vstack([starts, space.carried(free.space, better[None])])
        if any(profiled.unbounded.values()):
            starts = _short_of_overflow(solution, starts, profiled)
    solution = _inside(solution, starts).over(space.changed(changes).unboxed()).polished()
    return replace(solution, unbounded=profiled.unbounded)


def _straightened(solution: Solution) -> Solution:
    """A signed coordinate that bends within its uncertainty bends the straight ridges too."""
    space = solution.space
    values, slopes = space.slopes(solution.best)
    sds = solution.errors()[: len(slopes)] * slopes
    changes = {}
    for c, value, sd in zip(space.coordinates, values, sds, strict=True):
        if c.transform is ASINH and sd > c.scale:
            most = 1e3 * max(abs(value), c.scale)
            # A profile must cross orders of magnitude. Without one, a few steps must do.
            changes[c.name] = (
                {"scale": min(_WIDE * sd, most)}
                if is_cheap(solution)
                else {"linear": True, "centre": value, "scale": min(sd, most)}
            )
    return solution.over(space.changed(changes)) if changes else solution


def _defaults(
    free: Solution, lacking: list[Coordinate]
) -> tuple[dict[str, dict[str, Any]], Intervals]:
    """The changes to the coordinates, from the optimum that is `free` of any default prior."""
    space = free.space
    values, slopes = space.slopes(free.best)
    errors = free.errors()[: len(slopes)] * slopes
    estimates, sds = (dict(zip(space.names, x, strict=True)) for x in (values, errors))
    straight = _on_straight_ridges(free, lacking)
    cheap, doubted = is_cheap(free), []
    for c in lacking:
        scale = c.scale if c.linear else abs(estimates[c.name])
        sharp = sds[c.name] < (_ROUGH / 2 * scale if cheap else max(scale, c.size))
        if not (sharp or c.name in straight) and (cheap or c.role == "parameter"):
            doubted.append(c.name)
    profiled = profile_intervals(free, _SUPPORTED, 1.0, doubted if cheap else [], _ROUGH)
    changes: dict[str, dict[str, Any]] = {}
    for c in lacking:
        estimate, sd, ends = estimates[c.name], sds[c.name], profiled.ends.get(c.name)
        if c.name in straight and c.transform is LOG:
            ends = tuple(
                sorted(estimate * np.exp(np.array([-1, 1]) * _SUPPORTED.t * sd / estimate))
            )
        elif not ends and (c.name not in doubted or c.name in profiled.unbounded):
            ends = tuple(wald(estimate, sd, _SUPPORTED.t, (c.lower, c.upper)))
        changes[c.name] = {"prior": _default(c, estimate, sd, ends)}
        if c.transform is ASINH and ends and np.isfinite(ends).all():
            changes[c.name]["scale"] = max(c.scale, min(2 * sd, ends[1] - ends[0]))
            if c.name in straight and not c.bounded:
                changes[c.name] |= {"linear": True, "centre": estimate, "scale": 2 * sd}
    return changes, replace(profiled, unbounded=profiled.unbounded | dict.fromkeys(straight, False))


def _on_straight_ridges(free: Solution, lacking: list[Coordinate]) -> list[str]:
    """Those that the data determine, however vast their errors, as a trend in calendar years does
    its intercept. The likelihood is then normal in a signed value, or in a positive one's log."""
    space, errors = free.space, free.errors()
    values, slopes = space.slopes(free.best)
    # A ridge so many times longer than it is wide leaves a bent coordinate's line by its width.
    lengths = errors * np.sqrt(free.optima.curvature[0].diagonal())
    asked = np.zeros(space.size, bool)
    for c in lacking:
        i = space.names.index(c.name)
        error = errors[i] * slopes[i] / max(abs(values[i]), c.scale * (c.transform is ASINH))
        if c.role == "parameter" and c.transform in (ASINH, LOG) and not c.dependent:
            asked[i] = error * (lengths[i] if c.transform is ASINH else 1) > 1 / _SUPPORTED.t
    straight = are_straight(free, asked, _SUPPORTED.t, _ROUGH)
    return [space.names[i] for i in np.flatnonzero(straight)]


def _short_of_overflow(solution: Solution, points: Floats, profiled: Intervals) -> Floats:
    """An exponent that ran off has stopped where the curves overflow, which no step can leave."""
    values, wanted = solution.space.values(points), {}
    for name in Quantities.of(solution.target).powers.intersection(profiled.ends):
        least, most = sorted(profiled.ends[name], key=abs)
        if abs(least) < abs(most) == np.inf:
            wanted[name] = (values[name] + least) / 2
    return solution.space.locate(wanted, points) if wanted else points


def _inside(solution: Solution, points: Floats) -> Solution:
    """A bound is infinitely far away once the box is gone, and no place to start from."""
    lower, upper = solution.space.box
    margin = np.minimum(solution.errors(), np.minimum(upper - lower, 1) / 10)
    points = points.clip(lower + margin, upper - margin)
    return replace(solution, optima=replace(solution.optima, point=points))


def _default(
    coordinate: Coordinate, estimate: float, sd: float, ends: Range | None
) -> NumericPrior:
    """`ends` are those of the supported values, if they are known."""
    low, high, size = coordinate.lower, coordinate.upper, coordinate.size
    if np.isfinite([low, high]).all():
        return NumericPrior("loguniform" if 0 < _DECADES * low <= high else "uniform", (low, high))
    least, most = (abs(np.clip(0, *ends)), max(map(abs, ends))) if ends else (np.inf, np.inf)
    if coordinate.role == "spread":
        return NumericPrior("halfnormal", (max(size, 2 * least),))
    if coordinate.linear and most == np.inf:
        centre = np.clip(coordinate.centre, *ends) if ends else estimate
        return NumericPrior("normal", (centre, _WIDE_LOG * size))
    if coordinate.linear:
        return NumericPrior("normal", (estimate, _WIDE_LOG * max(size, min(sd, most))))
    if most == np.inf:  # the optimum is anywhere on level ground, which the prior must reach
        reach = max(size, min(abs(estimate), _WIDE * least))
    else:
        reach = max(abs(estimate), min(sd, most / 2))
    if coordinate.role == "noise" and low == 0 and most < np.inf:
        return NumericPrior("halfnormal", (max(_WIDE * reach, 3 * size),))
    if low == 0 and 0 < least < most < np.inf:
        width = _WIDE_LOG * max(np.log(min(most / estimate, estimate / least)) / _SUPPORTED.t, 1)
        return NumericPrior("lognormal", (float(np.log(estimate)), width))
    if low == 0:
        return NumericPrior("lognormal", (float(np.log(reach)), _WIDE_LOG))
    return NumericPrior("normal", (float(np.clip(0, low, high)), _WIDE * max(reach, size)))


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
