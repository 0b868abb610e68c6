"""Intervals from the profile likelihood, wherever Wald's would mislead."""

import logging
from dataclasses import dataclass, field

import numpy as np

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.inference.checks.findings import FLAT
from odecomp.inference.parameters.ranges import Range, wald
from odecomp.inference.profiles.ends import Cutoff, End
from odecomp.inference.profiles.paths import Paths, Side
from odecomp.inference.profiles.quantities import Quantities, slopes
from odecomp.inference.profiles.tangents import along
from odecomp.inference.solution import Solution
from odecomp.inference.targets.marginal import MarginalTarget
from odecomp.inference.targets.population import PopulationTarget
from odecomp.numerics.covariance import inverse

log = logging.getLogger(__name__)

#: Wald's ends stand if they are off by less than this share. Coverage then changes by about 1%.
_QUADRATIC = 0.05
#: In nats, for each point of a profile. It moves an end by about a thousandth of its distance.
_TOLERANCE = 0.005
#: For each unknown and five more, a fifteenth of the work that the search may do.
_WORK = 1e8
#: A slot is opened only if the work left would pay for about so many evaluations.
_EVALUATIONS = 20
#: What a population may spend, which is enough for a few unknowns.
_COSTLY_EVALUATIONS = 160
#: A parameter that can rise so many times over to meet its bound has no limit but that bound.
_HUNDREDFOLD = 100.0
#: An unknown that is known to this share of a large step sees no curvature, only rounding error.
_SHARP = 1e-5


@dataclass(frozen=True)
class Intervals:
    #: For the quantities whose interval is not Wald's.
    ends: dict[str, Range] = field(default_factory=dict)
    #: For the unknowns whose two ends were found: whether the data leave them unbounded.
    unbounded: dict[str, bool] = field(default_factory=dict)
    #: A point that is better than the optimum, if one was met.
    better: Floats | None = None


def is_cheap(solution: Solution) -> bool:
    """Otherwise each evaluation holds an optimisation, or the unknowns are a spline's."""
    return solution.target.smooth and not solution.space.functions


def intervals_of(solution: Solution, freedom: float, level: float, effort: float) -> Intervals:
    """Those of `fit`, for one series with Student's `freedom`.

    A population keeps Wald's, except for a noise that its effects could take up altogether. That
    is known only from how the subjects' spread changes, and may be 0 at the optimum.
    """
    target, space = solution.target, solution.space
    if is_cheap(solution):
        return profile_intervals(solution, Cutoff.at(level, freedom, not space.noise_held), effort)
    if not isinstance(target, PopulationTarget) or not target.saturated:
        return Intervals()
    if not (target.final or isinstance(target, MarginalTarget)):  # FOCE may be right only here
        hints = [target.subjects_at(solution.best).mode]
        solution = solution.of(
            MarginalTarget(target.likelihood, space, target.effects, hints=hints)
        )
    spare = target.effects.subjects - space.having("parameter").sum()
    cutoff = Cutoff.at(level, max(spare, 1), profiled=False)
    names = [c.name for c in space.coordinates if c.role == "noise"]
    return profile_intervals(solution, cutoff, effort, names)


def profile_intervals(
    solution: Solution,
    cutoff: Cutoff,
    effort: float = 1.0,
    names: list[str] | None = None,
    quadratic: float = _QUADRATIC,
) -> Intervals:
    """Of the `names`, or of all unknowns and definitions, about the best optimum.

    Wald's ends may be off by the share `quadratic`, and the others are sought to half of that.
    """
    if names == [] or solution.progress.interrupted or not (solution.errors() > _SHARP).any():
        return Intervals()
    space, quantities, precision = solution.space, Quantities.of(solution.target), quadratic / 2
    estimates, sds, tangents = linearised(solution, quantities)
    # Where unknowns of either sign trade off exactly, only rounding error would end a profile.
    signed = np.array([low < 0 < high for low, high in quantities.ranges.values()])
    endless = signed & (sds == np.inf)
    held = [c.name for c in space.coordinates if c.role == "noise" and space.noise_held]
    pairs = {
        name: both_ends(quantities, i, estimates[i], sds[i], cutoff, precision)
        for i, name in enumerate(quantities.names)
        if (names is None or name in names) and sds[i] > 0 and not (endless[i] or name in held)
    }
    if not (ends := [end for pair in pairs.values() for end in pair]):
        return Intervals()
    moves = cutoff.t * tangents[[end.side.index for end in ends]]
    moves[::2] *= -1
    # A skewed profile and a curved path can cancel on one side, but not on both.
    errors = _wald_errors(solution, quantities, ends, moves).reshape(-1, 2).max(axis=1)
    ranked = sorted(zip(errors, pairs, strict=True), reverse=True)
    doubtful = [name for error, name in ranked if error > quadratic]
    sought = [end for name in doubtful for end in pairs[name]]
    better = _followed(solution, quantities, sought, effort, precision) if sought else None

    every = {name: (low.value, high.value) for name, (low, high) in pairs.items()}
    unfinished = {end.side.axis.name for end in sought if end.distance is None}
    unbounded = {
        name: _is_unbounded(every[name], quantities.ranges[name])
        for name in space.names
        if name in every and name not in unfinished
    }
    changed = {name: every[name] for name in doubtful if pairs[name][0].inside}
    return Intervals(changed | _mapped(quantities, estimates, every), unbounded, better)


def linearised(solution: Solution, quantities: Quantities) -> tuple[Floats, Floats, Floats]:
    """Each quantity's estimate, its standard error, and the point's move as it rises by one.

    The error is infinite if it changes with the ridge that makes the curvature invertible.
    """
    near = quantities.near(solution.best[None])[:, 0]
    gradients, curvature = slopes(near), solution.optima.curvature[0]
    moves, damped = (gradients @ inverse(curvature, ridge) for ridge in (FLAT / 10, FLAT))
    sds, lesser = (np.sqrt(np.abs((x * gradients).sum(axis=1))) for x in (moves, damped))
    return near[:, 0], np.where(sds > 2 * lesser, np.inf, sds), moves / sds[:, None]


def both_ends(
    quantities: Quantities, index: int, estimate: float, sd: float, cutoff: Cutoff, precision: float
) -> list[End]:
    """The lower and the upper, not yet sought."""
    axis = quantities.axis(index, estimate, sd)
    origin, up = float(axis.free(estimate, {})), 1 if axis.placing({})[1] > 0 else -1
    low, high = wald(estimate, sd, cutoff.t, quantities.ranges[axis.name]).tolist()
    power = axis.name in quantities.powers
    return [
        End(Side(index, axis, origin, -up), cutoff, low, precision, power and estimate < 0),
        End(Side(index, axis, origin, up), cutoff, high, precision, power and estimate > 0),
    ]


def _wald_errors(
    solution: Solution, quantities: Quantities, ends: list[End], moves: Floats
) -> Floats:
    """The share by which each of Wald's ends is off, to judge by the profile's tangent."""
    best, points = solution.best, along(solution, moves)
    logs = solution.target.log_density(np.vstack([best, points]))
    values, expected = quantities.at(points), np.empty(len(ends))
    for at, end in enumerate(ends):
        reached, wanted = end.side.distance(np.array([values[end.side.index, at], end.wald]))
        expected[at] = end.cutoff.t * reached / wanted
        if end.side.axis.role == "noise":
            # A noise scale's profile is never quadratic. Its interval is sound if that is all.
            twice = -2 * moves[at, end.side.index]
            expected[at] *= np.sqrt(2 * (np.expm1(twice) - twice)) / abs(twice)
    errors = np.abs(np.sqrt(2 * (logs[0] - logs[1:])) / expected - 1)
    return np.where(np.isnan(errors), np.inf, errors)


def _followed(
    solution: Solution, quantities: Quantities, ends: list[End], effort: float, precision: float
) -> Floats | None:
    """As many of the ends as the work allows, the first first. Returns any better point met."""
    paths = Paths(solution, quantities, _TOLERANCE)
    budget = effort * _WORK * (solution.space.size + 5)
    if solution.target.effects.size:  # it reports no work, and each evaluation is an optimisation
        budget = effort * _COSTLY_EVALUATIONS * paths.price
    while ends and (count := int((budget - paths.work) / (_EVALUATIONS * paths.price))) > 0:
        paths.follow(ends[:count], budget)
        ends = ends[count:]
    log.debug("the profiles used %.0f%% of their budget", 100 * paths.work / budget)
    return paths.lowest.point if paths.lowest.rise < -precision else None


def _is_unbounded(ends: Range, bounds: Range) -> bool:
    """An interval that only includes a bound, such as a rate's 0, still says how large it is."""
    inner, outer = sorted(ends, key=abs)
    wide = not bounds[0] < 0 < bounds[1] and abs(outer) > _HUNDREDFOLD * abs(inner)
    return abs(outer) == np.inf or ends == bounds or (outer in bounds and wide)


def _mapped(quantities: Quantities, estimates: Floats, ends: dict[str, Range]) -> dict[str, Range]:
    """A definition that only rises or falls with one unknown has exactly that one's ends."""
    fixed, mapped = {**quantities.space.fixed, **quantities.inputs}, {}
    for name, formula in quantities.definitions.items():
        unknown, *others = (s.name for s in formula.free_symbols if s.name not in fixed)
        if others or name not in ends or unknown not in ends:
            continue
        # Angles give a grid that reaches an infinite end too.
        unit, (low, high) = abs(estimates[quantities.names.index(unknown)]), ends[unknown]
        grid = unit * np.tan(np.linspace(np.arctan2(low, unit), np.arctan2(high, unit), 33))
        grid[[0, -1]] = low, high
        (values,) = evaluate([formula], {**fixed, unknown: grid})
        if (np.diff(values) >= 0).all() or (np.diff(values) <= 0).all():
            mapped[name] = float(values.min()), float(values.max())
    return mapped
