"""A cheap look along a profile's tangent, which is straight in the logarithm of what is positive
and in the value of the rest."""

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference.parameters.coordinates import ASINH
from odecomp.inference.solution import Solution
from odecomp.numerics.covariance import inverse


def along(solution: Solution, moves: Floats) -> Floats:
    """The points that lie these first-order moves from the best optimum."""
    best = solution.best
    points: Floats = best + moves
    signed = np.flatnonzero([c.transform is ASINH for c in solution.space.coordinates])
    points[:, signed] = np.arcsinh(np.sinh(best[signed]) + np.cosh(best[signed]) * moves[:, signed])
    return solution.target.box.clip(np.nan_to_num(points))


def are_straight(solution: Solution, asked: Bools, t: float, share: float) -> Bools:
    """Which of the asked coordinates have a quadratic profile, to this share, for t standard
    errors each way."""
    straight = asked.copy()
    if asked.any():
        moves = t * inverse(solution.optima.curvature[0])[asked] / solution.errors()[asked, None]
        points = along(solution, np.vstack([moves, -moves]))
        rises = -solution.target.log_density(points) - solution.optima.value[0]
        straight[asked] = (np.abs(np.sqrt(2 * rises) / t - 1) < share).reshape(2, -1).all(axis=0)
    return straight
