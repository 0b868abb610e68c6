"""Profiles of a finished fit, which may have been read from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.optimise.trust_region import Minima
from odecomp.engines.progress import Progress
from odecomp.errors import ModelError
from odecomp.inference.driver import find_optima
from odecomp.inference.freedoms import unbiased
from odecomp.inference.outcome import Outcome
from odecomp.inference.parameters.ranges import Range
from odecomp.inference.problem import Request, pose
from odecomp.inference.profiles.ends import Cutoff
from odecomp.inference.profiles.intervals import both_ends, intervals_of, linearised
from odecomp.inference.profiles.paths import Paths, Side, Stop
from odecomp.inference.profiles.quantities import Quantities
from odecomp.inference.refinement import refined
from odecomp.inference.solution import Solution

#: A curve reaches about to the ends of this interval, in so many steps each way.
_SHOWN, _STEPS = 0.995, 10
#: In nats, for a smooth target and for one whose values hold an optimisation's error.
_TOLERANCES = {True: 1e-4, False: 0.01}


@dataclass
class _Grid:
    """A `Route` in even steps."""

    side: Side
    span: float
    exact_from: float = -np.inf
    stops: list[Stop] = field(default_factory=list)

    def after(self, stop: Stop) -> tuple[Stop, float] | None:
        self.stops.append(stop)
        share = len(self.stops) / _STEPS
        return (stop, self.span * share) if self.span and share <= 1 else None


def intervals_at(outcome: Outcome, level: float) -> dict[str, Range]:
    """`Outcome.ends` for another level."""
    with np.errstate(all="ignore"):
        solution, freedom = unbiased(_revisited(outcome), outcome.statistics["df"])
        return intervals_of(solution, freedom, level, outcome.settings.get("effort", 1.0)).ends


def fall_at(outcome: Outcome, level: float) -> float:
    """How far a log likelihood lies below its maximum at an interval's ends."""
    if outcome.freedom == np.inf or outcome.functions:
        return Cutoff.at(level, np.inf).rise
    return Cutoff.at(level, outcome.freedom).rise * (1 + outcome.statistics["df"] / outcome.freedom)


def traces(outcome: Outcome, names: Sequence[str]) -> list[tuple[Floats, Floats]]:
    """Each name's values in order, and its profile log likelihood there."""
    with np.errstate(all="ignore"):
        solution = _revisited(outcome)
        quantities, target = Quantities.of(solution.target), solution.target
        cutoff, found = Cutoff(np.sqrt(2 * fall_at(outcome, _SHOWN))), []
        estimates, sds, _ = linearised(solution, quantities)
        for name in names:
            if name not in quantities.names:  # an adhesion that an earlier version needed
                raise ModelError(f"{name} no longer enters this fit, so fit it again to profile it")
            index = quantities.names.index(name)
            paths = Paths(solution, quantities, _TOLERANCES[target.smooth])
            ends = both_ends(quantities, index, estimates[index], sds[index], cutoff, 0.1)
            paths.follow(ends)
            grids = [_Grid(end.side, end.span) for end in ends]
            paths.follow(grids)
            points = np.array([solution.best, *(s.point for g in grids for s in g.stops[1:])])
            priors = solution.space.evaluate(points)[1]
            logs = np.array([target.log_likelihood(point) for point in points]) + priors - priors[0]
            values, order = np.unique(quantities.at(points)[index], return_index=True)
            found.append((values, logs[order]))
    return found


def _revisited(outcome: Outcome) -> Solution:
    """At the outcome's optimum, by the stages of `fit`. One exact series needs no search."""
    model, dataset = outcome.model, outcome.dataset
    settings = {"estimator": "foce", **outcome.settings}  # the only one that earlier versions had
    estimates = {name: float(x[0]) for name, x in outcome.values.items()}
    options = ("adhesion", "knots", "order", "smoothing", "effort", "estimator")
    request = Request(False, **{name: settings[name] for name in options if name in settings})
    if outcome.functions or outcome.subject_values or outcome.numerics.tightest:
        request = replace(request, start=estimates)
        found = find_optima(model, dataset, request, Progress()).solution.preferring(estimates)
        return found.keeping([0]).of(found.target.spending(0))
    problem = pose(model, dataset, request)
    target, space = problem.pooled, problem.pooled.space
    point = space.locate(estimates, np.zeros((1, space.size)))
    value, _, curvature, _ = target.quadratic(point)
    optima = Minima(point, value, curvature, np.ones(1, bool))
    return refined(Solution(target, problem.numerics, optima, Progress()), lambda _: point)
