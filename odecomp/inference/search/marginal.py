"""From a population's FOCE optimum to that of its true marginal likelihood."""

import logging
from dataclasses import replace

import numpy as np

from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.outcome import Finding
from odecomp.inference.refinement import resolved
from odecomp.inference.solution import Solution
from odecomp.inference.targets.importance import FEWEST_POINTS, affordable
from odecomp.inference.targets.marginal import MarginalTarget
from odecomp.inference.targets.population import PopulationTarget
from odecomp.numerics.covariance import inverse
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

#: In nats: what may be left to gain, and what the gradient's sampling error may cost.
_NEGLIGIBLE = 0.03
#: A greater cost gets a finding.
_DOUBTFUL = 0.15
#: Points of all subjects together. Fewer may miss a subject's second mode, and not show an error.
_FEWEST_IN_ALL = 4000
_STEPS = 40
#: The barriers on the way in from an edge, and at the end.
FIRST_BARRIER, _BARRIER = 0.25, 0.02
#: A coordinate with a greater standard error is on its way to an edge.
_EDGE = 2.0
#: In e-folds, of the noise and the spreads, for a second reading of sparse rows.
_SHIFT = 0.7
#: The roughest that the points' curves are solved.
_COARSE = Resolution(3e-3)


def maximised(solution: Solution) -> Solution:
    """The same solution if FOCE's error moves no estimate. Points are added as the error needs."""
    foce = solution.target
    assert isinstance(foce, PopulationTarget)
    if solution.progress.interrupted or foce.is_gaussian(solution.best):
        return solution
    points, hints = FEWEST_POINTS, [foce.subjects_at(solution.best).mode]
    coarse = solution.of(replace(foce, likelihood=foce.likelihood.at(_COARSE)))
    found, rough = _with_starts(solution, foce), resolved(coarse, noisy=True).solution
    fewest = _FEWEST_IN_ALL / foce.effects.subjects
    while True:
        target = MarginalTarget(
            foce.likelihood, foce.space, foce.effects,
            barrier=_BARRIER, hints=hints, points=points, rough=rough.likelihood.resolution,
        )  # fmt: skip
        gain, cost = _at_stake(target, found)
        log.debug("%d points promise %.2g nats, and their error costs %.2g", points, gain, cost)
        if found is solution and solution.optima.converged[0] and gain + cost < 2 * _NEGLIGIBLE:
            return solution
        last, enough = not affordable(foce.likelihood, 16 * points), points >= fewest
        if due := last or (enough and (cost < _NEGLIGIBLE or gain > 2 * cost)):
            tolerance = max(_NEGLIGIBLE, cost / 3)
            found = _evaluated(found.of(target).polished(iterations=_STEPS, tolerance=tolerance))
            hints, cost = [target.subjects_at(found.best).mode], _at_stake(target, found)[1]
        if last or (due and cost < _NEGLIGIBLE) or solution.progress.interrupted:
            return found.noting([_blurred(cost)] if cost > _DOUBTFUL else [])
        points *= 4 if cost > 4 * _NEGLIGIBLE or 2 * points < fewest else 2


def _blurred(cost: float) -> Finding:
    return Finding(
        "uncertain-optimum",
        "The subjects' effects are too hard to integrate out, so the estimates may be about "
        f"{cost:.1g} nats short of the optimum. Let fewer parameters vary, or fix the noise.",
    )


def _with_starts(solution: Solution, foce: PopulationTarget) -> Solution:
    """With other starts before FOCE's optimum, where that may be on another hill than the truth."""
    best, space, starts = solution.best, solution.space, []
    at_edge = foce.edges.any(axis=0) & (solution.optima.curvature[0].diagonal() < _EDGE**-2)
    if at_edge.any():  # where the true likelihood's gradient says nothing
        guarded = solution.of(replace(foce, barrier=FIRST_BARRIER))
        start = np.where(at_edge, best.clip(-_EDGE, _EDGE), best)
        starts.append(guarded.polished(start[None], iterations=_STEPS, tolerance=_NEGLIGIBLE).best)
    noise = space.having("noise")
    if noise.any() and foce.saturated:  # the subjects' spread may be what FOCE took for noise
        starts.append([*starts, best][0] + _SHIFT * (space.having("spread") - 1.0 * noise))
    if not starts:
        return solution
    optima = replace(solution.optima.take([0] * (len(starts) + 1)), point=np.array([*starts, best]))
    return replace(solution, optima=optima)


def _evaluated(solution: Solution) -> Solution:
    """Without the barrier, and without a last small step that would cost another evaluation."""
    assert isinstance(solution.target, PopulationTarget)
    target = replace(solution.target, barrier=0.0)
    point = solution.best[None]
    if (
        target.visited
        and np.abs((known := target.nearest(solution.best).point) - point).max() < 0.01
    ):
        point = known[None]
    value, _, curvature, _ = target.quadratic(point)
    optima = Minima(point, value, curvature, solution.optima.converged[:1])
    return replace(solution, target=target, optima=optima)


def _at_stake(target: MarginalTarget, solution: Solution) -> tuple[float, float]:
    """What a short Newton step from the best point promises, and what the sampling error costs."""
    _, (gradient,), (curvature,), _ = target.quadratic(solution.best[None])
    error, (lower, upper) = target.subjects_at(solution.best).gradient_error, target.box
    free = np.where(gradient > 0, solution.best > lower, solution.best < upper)
    free &= True if solution.space.free is None else solution.space.free
    covariance = inverse(curvature * np.outer(free, free) + np.eye(len(free))) * np.outer(
        free, free
    )
    cost = np.inf if error is None else (covariance * error).sum() / 2
    return float(gradient @ covariance @ gradient / 2), float(cost)
