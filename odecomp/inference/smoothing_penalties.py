"""Penalties for a quadratic misfit, by REML or GCV."""

from dataclasses import dataclass

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.numerics.covariance import inverse

#: Log penalties below a function's greatest, smoothest first. GCV can have two close minima.
_GRID = np.linspace(0, -36, 145)
_SWEEPS, _SETTLED = 12, 0.05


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

    def best_penalties(self, method: str, near: Floats | None) -> Floats:
        """One function at a time, the smoothest first among equals."""
        top = np.log((np.diag(self.information) * self.wiggles).max(axis=1) + 1e-300) + 8
        top[~self.wiggles.any(axis=1)] = 0  # a straight line, for which any penalty will do
        best, count, steady = top.copy() if near is None else np.minimum(near, top), len(top), 0
        for turn in range(_SWEEPS * count):
            f = turn % count
            before = best[f]
            best[f] = top[f] + _lowest(_Path(self, best, f).scores(top[f] + _GRID, method))
            steady = steady + 1 if abs(best[f] - before) < _SETTLED else 1
            if steady == count:
                break
        return best

    def change(self, step: Floats) -> Floats:
        return (step * (2 * self.gradient + step @ self.information)).sum(axis=-1)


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
                free = ridge.rows - (len(ridge.point) - ridge.wiggles.sum())
                score = free * np.log(np.maximum(ridge.squares + score, 1e-300))
            score -= np.log(variances * penalty[:, None]).sum(axis=1)
        return np.where((left > 0.9) & np.isfinite(score), score, np.inf)


def _lowest(scores: Floats) -> float:
    """Where on the grid the scores are least, by a parabola through the best three."""
    at = int(scores.argmin())
    if not 0 < at < len(scores) - 1 or not np.isfinite(scores[at - 1 : at + 2]).all():
        return _GRID[at]
    before, least, after = scores[at - 1 : at + 2]
    return _GRID[at] + (_GRID[1] - _GRID[0]) * (before - after) / (2 * (before + after - 2 * least))
