"""Penalties for a quadratic misfit, by REML or GCV."""

from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.inference.adaptive_penalties import Regression
from odecomp.inference.solution import Solution
from odecomp.likelihood.residuals import row_squares
from odecomp.numerics.covariance import inverse

#: Log penalties below a function's greatest, smoothest first. GCV can have two close minima.
_GRID = np.linspace(0, -36, 145)
_SWEEPS, _SETTLED = 12, 0.05
#: An eigenvalue below this share of the greatest is rounding error.
_UNSEEN = 1e-13
#: The share of the squares that a regression must leave. Data with no noise have no optimum else.
_LEAST_LEFT = 1e-3


@dataclass(frozen=True)
class Ridge:
    """The misfit as a quadratic in the mean's coordinates, which `wiggles` marks by function."""

    point: Floats
    gradient: Floats
    information: Floats
    wiggles: Bools
    rows: float
    #: The sum of squared residuals over the noise, or None if the noise has no free scale.
    squares: float | None

    def solve(self, log_penalties: Floats) -> tuple[Floats, float, Floats]:
        """The step to the optimum, its change in twice the misfit, and each coordinate's
        degrees of freedom."""
        penalty = np.exp(log_penalties) @ self.wiggles
        covariance = inverse(self.information + np.diag(penalty))
        step = -covariance @ (self.gradient + penalty * self.point)
        return step, float(self.change(step)), (covariance * self.information).sum(axis=1)

    def best_penalties(self, method: str, near: Floats, free: Bools) -> Floats:
        """Of the `free` functions, one at a time, the smoothest first among equals."""
        top = np.log((np.diag(self.information) * self.wiggles).max(axis=1) + 1e-300) + 8
        top[~self.wiggles.any(axis=1)] = 0  # a straight line, for which any penalty will do
        best, steady = np.minimum(near, top), 0
        for f in np.tile(np.flatnonzero(free), _SWEEPS):
            before = best[f]
            best[f] = top[f] + _lowest(_Path(self, best, f).scores(top[f] + _GRID, method))
            steady = steady + 1 if abs(best[f] - before) < _SETTLED else 1
            if steady == free.sum():
                break
        return best

    def regression(self, log_penalties: Floats, function: int) -> Regression:
        """On one function's wiggles, with the other coordinates integrated out."""
        path = _Path(self, log_penalties, function)
        seen = path.strengths > _UNSEEN * path.strengths.max()
        sizes, moves, pulls = np.sqrt(path.strengths[seen]), path.moves[:, seen], path.pulls[seen]
        design, response = (sizes * moves[path.own]).T, pulls / sizes
        if self.squares is None:
            return Regression(design, response, 0.0, None)
        best = path.start + moves @ (response / sizes)
        left = self.squares + self.change(best - self.point) + best**2 @ path.held
        # Two rows fewer tilt a level likelihood away from curves through every row.
        return Regression(design, response, max(left, _LEAST_LEFT * self.squares), self.spare - 2)

    @property
    def spare(self) -> float:
        """The rows beyond the coordinates that have no penalty."""
        return self.rows - (len(self.point) - self.wiggles.sum())

    def change(self, step: Floats) -> Floats:
        return (step * (2 * self.gradient + step @ self.information)).sum(axis=-1)


def ridge_of(solution: Solution, heed_priors: bool = True) -> tuple[Ridge, Bools]:
    """About the best optimum; and which entries of a point are the mean's.

    The noise's scale counts as known if it has a prior, and that is to be heeded.
    """
    target, space, point = solution.target, solution.space, solution.best
    _, (gradient,), (information,), _ = target.misfit(point[None])
    _, (pull,), (bend,), _ = space.prior(point[None])
    wiggles = space.wiggles
    others, mean = ~wiggles.any(axis=0), space.having("parameter")
    gradient, information = gradient + pull * others, information + bend * others

    rows, squares = solution.likelihood.observations.measurements, None
    noise = [c for c in space.coordinates if c.role == "noise"]
    known = not noise or (heed_priors and any(c.prior for c in noise))
    if target.smooth and not known and target.likelihood.gaussian:
        details = solution.likelihood.details(target.values_at(point))
        each = row_squares(solution.likelihood.observations, details)
        squares = None if rows.censored.any() else float(each.sum())
    within = information[np.ix_(mean, mean)]
    return Ridge(
        point[mean], gradient[mean], within, wiggles[:, mean], rows.weight.sum(), squares
    ), mean


class _Path:
    """The optima as one function's penalty varies (Demmler and Reinsch).

    With the other coordinates eliminated, the eigenvectors of what is left of that function's
    information serve every penalty, so that a trial costs no factorisation.
    """

    def __init__(self, ridge: Ridge, log_penalties: Floats, function: int) -> None:
        own = ridge.wiggles[function]
        self.ridge, self.own = ridge, own
        self.held = np.exp(log_penalties) @ ridge.wiggles * ~own
        by_rest = ridge.information[~own]
        covariance = inverse(by_rest[:, ~own] + np.diag(self.held[~own]))
        follow = -covariance @ by_rest[:, own]
        left = ridge.information[own][:, own] + by_rest[:, own].T @ follow
        strengths, axes = np.linalg.eigh(left)
        self.strengths = np.maximum(strengths, 0)
        self.moves, self.start = np.empty((len(own), len(axes))), np.zeros(len(own))
        self.moves[own], self.moves[~own] = axes, follow @ axes
        target = ridge.information @ ridge.point - ridge.gradient
        self.start[~own] = covariance @ target[~own]
        self.pulls = target @ self.moves
        #: The degrees of freedom with this function's wiggles held at 0.
        self.least_freedom = len(covariance) - covariance.diagonal() @ self.held[~own]

    def scores(self, log_penalties: Floats, method: str) -> Floats:
        ridge, penalty = self.ridge, np.exp(log_penalties)
        variances = 1 / (self.strengths + penalty[:, None])
        points = self.start + (variances * self.pulls) @ self.moves.T
        change = ridge.change(points - ridge.point)
        gained = variances @ (self.strengths - self.held @ self.moves**2)
        left = ridge.rows - self.least_freedom - gained
        if method == "gcv":  # with the noise known, its place is taken by Mallows' Cp
            score = (
                change - 2 * left if ridge.squares is None else (ridge.squares + change) / left**2
            )
        else:
            score = change + points**2 @ self.held + penalty * (points**2 @ self.own)
            if ridge.squares is not None:
                score = ridge.spare * np.log(np.maximum(ridge.squares + score, 1e-300))
            score -= np.log(variances * penalty[:, None]).sum(axis=1)
        return np.where((left > 0.9) & np.isfinite(score), score, np.inf)


def _lowest(scores: Floats) -> float:
    """Where on the grid the scores are least, by a parabola through the best three."""
    at = int(scores.argmin())
    if not 0 < at < len(scores) - 1 or not np.isfinite(scores[at - 1 : at + 2]).all():
        return _GRID[at]
    before, least, after = scores[at - 1 : at + 2]
    return _GRID[at] + (_GRID[1] - _GRID[0]) * (before - after) / (2 * (before + after - 2 * least))
