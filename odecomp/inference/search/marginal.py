"""From a population's FOCE optimum to that of its true marginal likelihood."""

import logging

import numpy as np

from odecomp.inference.solution import Solution
from odecomp.inference.targets.importance import FEWEST_POINTS, affordable
from odecomp.inference.targets.marginal import MarginalTarget
from odecomp.inference.targets.population import PopulationTarget
from odecomp.numerics.covariance import inverse

log = logging.getLogger(__name__)

#: In nats: what may be left to gain, and what the gradient's sampling error may cost.
_NEGLIGIBLE = 0.03
_STEPS = 40


def maximised(solution: Solution) -> Solution:
    """The same solution if FOCE's error moves no estimate. Points are added as the error needs."""
    foce = solution.target
    assert isinstance(foce, PopulationTarget)
    if solution.progress.interrupted or foce.is_gaussian(solution.best):
        return solution
    points, hints, found = FEWEST_POINTS, [foce.subjects_at(solution.best).mode], solution
    while True:
        target = MarginalTarget(
            foce.likelihood, foce.space, foce.effects, hints=hints, points=points
        )
        gain, cost = _at_stake(target, found)
        log.debug("%d points promise %.2g nats, and their error costs %.2g", points, gain, cost)
        enough = cost < _NEGLIGIBLE or not affordable(foce.likelihood, 16 * points)
        if found is solution and solution.optima.converged[0] and gain + cost < 2 * _NEGLIGIBLE:
            return solution
        if enough or gain > 2 * cost:
            tolerance = max(_NEGLIGIBLE, cost / 3)
            found = found.of(target).polished(iterations=_STEPS, tolerance=tolerance)
            hints, cost = [target.subjects_at(found.best).mode], _at_stake(target, found)[1]
            enough = cost < _NEGLIGIBLE or not affordable(foce.likelihood, 16 * points)
        if enough or solution.progress.interrupted:
            return found
        points *= 4 if cost > 4 * _NEGLIGIBLE else 2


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
