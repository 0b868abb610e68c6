"""Cao, Huang and Wu's comparators, for x' = a1(t) Z1(t) + a2(t) Z2(t) + ... - c x.

Neither uses odecomp. Each returns the coefficients as functions of time.
"""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import block_diag
from scipy.optimize import minimize_scalar

Function = Callable[[np.ndarray], np.ndarray]


def direct_pnls(t: np.ndarray, y: np.ndarray, c: float, knots: int) -> Function:
    """Their criterion (5) with the solution (18), for one coefficient with Z = 1.

    a(t) is a cubic spline, x(t[0]) is estimated, and GCV chooses the roughness penalty.
    """
    points = np.linspace(t[0], t[-1], knots)
    basis = BSpline(np.pad(points, 3, "edge"), np.eye(knots + 2), 3)
    edges = np.union1d(t, points)
    within, weights = np.polynomial.legendre.leggauss(4)
    half = np.diff(edges)[:, None] / 2
    s, weights = (edges[:-1, None] + half * (1 + within)).ravel(), (half * weights).ravel()

    lag = t[:, None] - s
    response = np.where(lag > 0, np.exp(-c * np.abs(lag)) * weights, 0) @ basis(s)
    U = np.column_stack([np.exp(-c * (t - t[0])), response])
    roughness = block_diag(0, basis(s, 2).T * weights @ basis(s, 2))

    def solver(theta: float) -> np.ndarray:
        return np.linalg.solve(U.T @ U + np.exp(theta) * roughness, U.T)

    def gcv(theta: float) -> float:
        hat = U @ solver(theta)
        return np.sum((y - hat @ y) ** 2) / (len(y) - np.trace(hat)) ** 2

    rough = min(np.log(np.trace(U.T @ U) / np.trace(roughness)) + np.arange(-20, 15), key=gcv)
    theta = minimize_scalar(gcv, bounds=(rough - 1, rough + 1)).x
    return BSpline(basis.t, (solver(theta) @ y)[1:], 3)


def two_step(t: np.ndarray, y: np.ndarray, c: float, Z: np.ndarray) -> list[Function]:
    """Chen and Wu's estimator, as Cao, Huang and Wu describe it. `Z` is (time, coefficient).

    First local polynomials estimate x and x'. Then x' + c x is regressed on Z, locally linear in t.
    """
    ones = np.ones((len(t), 1))
    x = _local(t, ones, t, 1, _bandwidth(t, y, ones, 1))[:, 0] @ y
    slope = _local(t, ones, t, 2, _bandwidth(t, y, ones, 2))[:, 1] @ y
    response = slope + c * x
    width = _bandwidth(t, response, Z, 1)
    return [lambda at, i=i: _local(t, Z, at, 1, width)[:, i] @ response for i in range(Z.shape[1])]


def _local(t: np.ndarray, Z: np.ndarray, at: np.ndarray, degree: int, width: float) -> np.ndarray:
    """The maps from a response to the local coefficients, as (at, power * Z's column, t)."""
    gap = t - at[:, None]
    X = np.concatenate([Z * gap[..., None] ** power for power in range(degree + 1)], axis=2)
    weighted = X.mT * np.exp(-0.5 * (gap / width) ** 2)[:, None]
    return np.linalg.solve(weighted @ X, weighted)


def _bandwidth(t: np.ndarray, y: np.ndarray, Z: np.ndarray, degree: int) -> float:
    """The Gaussian kernel's standard deviation, by leave-one-out cross-validation."""

    def score(width: float) -> float:
        hat = np.einsum("ij,ijk->ik", Z, _local(t, Z, t, degree, width)[:, : Z.shape[1]])
        return np.mean(((y - hat @ y) / (1 - np.diag(hat))) ** 2)

    return min(np.geomspace(np.diff(t).max(), np.ptp(t), 20), key=score)
