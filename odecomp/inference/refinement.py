"""Polishing the optima until neither the knots nor the coordinates matter."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.parameters.coordinates import ASINH
from odecomp.inference.solution import Solution
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.observe import LOCATION, ON_LOCATION, ON_SCALE, SCALE
from odecomp.numerics.covariance import inverse
from odecomp.solver.batch import Values
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

_FINEST = 1e-12
#: The splines' error may shift an estimate by this many standard errors, for sample and for fit.
_ALLOWED = {True: 0.04, False: 0.002}
_MOST_ROUNDS = 5
#: A descent may have stalled on the steps that moving knots leave in the values. So many times
#: finer ones are then tried.
_STALLED = 30
#: After a fall of more nats than this, or an e-fold along a flat valley, the optimum may need other
#: knots than its start did.
_MOVED = 2.0
#: Curves that change by this share of their size have left the optimum's basin.
_LOST = 0.01
_NEARBY = 32


class Resolved(NamedTuple):
    solution: Solution
    #: In units of the noise: the length of the predictions, and the error that they had before.
    signal: float
    error: float


def refined(solution: Solution, regrow: Callable[[Solution], Floats]) -> Solution:
    """Polish, for as long as that changes what knots and coordinates are needed.

    Finer knots give quite other curves if these are chaotic, or next to some that blow up. The
    optimum is then sought again nearby, and from the starts that `regrow` gives.
    """
    stalled, tried_finer, settled = False, False, False
    for _ in range(_MOST_ROUNDS):
        before = solution.optima.value[0]
        finer, signal, error = resolved(solution, _STALLED if stalled else 1)
        if settled and finer.numerics.tolerance == solution.numerics.tolerance:
            return finer
        if error > _LOST * signal:
            log.debug("finer knots change the curves by %.2g of their size", error / signal)
            finer = finer.polished(np.vstack([_nearby(finer), regrow(finer)]))
        start, tried_finer = _rescaled(finer, signal), tried_finer or stalled
        solution = start.polished()
        fell = not abs(before - solution.optima.value[0]) < _MOVED
        stalled = not (fell or tried_finer or solution.optima.converged[0])
        settled = not (fell or stalled)
        moved = np.abs(solution.best - start.best)[: len(start.space.names)].max(initial=0) > 1
        over = solution.progress.interrupted or solution.optima.value[0] == np.inf
        if over or (settled and not moved):
            break
    return solution


def resolved(solution: Solution, finer: float = 1, noisy: bool = False) -> Resolved:
    """With knots so fine that finer ones move no estimate. A `noisy` one is drawn, like a mean."""
    values, exact = solution.values(), solution.likelihood.exact()
    # Subjects' errors are summed in squares, though few of them push an estimate the same way.
    allowed = _ALLOWED[solution.space.density or noisy] * exact.dataset.subjects**0.25
    tolerance, errors = max(exact.resolution.tolerance / finer, _FINEST), []
    while True:
        error, signal, steps = _spline_error(exact, values, tolerance)
        errors.append(error)
        if not error > allowed or tolerance <= _FINEST or exact.solver.knots is not None:
            break
        tolerance = float(max(tolerance * np.clip(0.5 * allowed / error, 1e-3, 0.4), _FINEST))
        if error == np.inf:  # finer knots still would only say the same
            break
    if tolerance != exact.resolution.tolerance:
        log.debug("the solver's tolerance becomes %.2g", tolerance)
    likelihood = solution.likelihood.at(Resolution.near(tolerance, steps))
    return Resolved(solution.given(likelihood, tolerance=tolerance), signal, errors[0])


def signal_of(details: Floats) -> float:
    """The length of the predictions, in units of the noise."""
    return float(
        np.sqrt(np.nan_to_num(details[ON_LOCATION] * details[LOCATION] ** 2, posinf=0).sum())
    )


def _spline_error(
    likelihood: Likelihood, values: Values, tolerance: float
) -> tuple[float, float, int]:
    """The distance, in units of the noise, between the curves and those on much finer knots.

    Also the signal, and the most steps that any segment took.
    """
    found = likelihood.at(Resolution(tolerance)).evaluate(values, 1, details=True)
    coarse, steps = found.details[..., 0], found.solved.most_steps
    fine = likelihood.at(Resolution(max(tolerance / 300, _FINEST / 10))).details(values)
    if np.isnan(coarse[LOCATION] + fine[LOCATION]).any():
        return np.inf, signal_of(coarse), steps
    gap = np.nan_to_num(coarse - fine, posinf=0, neginf=0)
    squares = fine[ON_LOCATION] * gap[LOCATION] ** 2 + fine[ON_SCALE] * gap[SCALE] ** 2
    return float(np.sqrt(np.nansum(squares))), signal_of(fine), steps


def _rescaled(solution: Solution, signal: float) -> Solution:
    """With each coordinate that can cross 0 linear over its uncertainty, and logarithmic beyond."""
    space = solution.space
    signed = [(i, c) for i, c in enumerate(space.coordinates) if c.transform is ASINH]
    if not signed:
        return solution
    (values, slopes), errors = space.slopes(solution.best), solution.errors()
    # A difference must still move the curves by far more than their rounding error.
    reach = np.maximum(2 * errors, 0.02 * signal / np.sqrt(np.diag(solution.optima.curvature[0])))
    changes = {
        c.name: {"scale": np.fmin(slopes[i] * reach[i], max(c.size, abs(values[i])))}
        for i, c in signed
    }
    return solution.over(space.changed(changes))


def _nearby(solution: Solution) -> Floats:
    """The optima, and the likeliest of some points within a standard error of the best."""
    size, rng = solution.space.size, np.random.default_rng(0)
    strengths, axes = np.linalg.eigh(inverse(solution.optima.curvature[0] + np.eye(size)))
    moves = rng.standard_normal((_NEARBY, size)) * np.sqrt(np.abs(strengths)) @ axes.T
    moves += 1e-2 * rng.standard_normal(moves.shape)
    points = solution.target.box.clip(
        solution.best + moves * np.geomspace(1e-3, 1, _NEARBY)[:, None]
    )
    return np.vstack([solution.optima.point, points[solution.target.log_density(points).argmax()]])
