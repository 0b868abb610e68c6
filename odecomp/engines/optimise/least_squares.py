"""Nonlinear least squares, by the trust-region method."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from odecomp.arrays import Floats, Ints
from odecomp.engines.optimise.trust_region import minimise, settings
from odecomp.engines.target import Box, Quadratic


@dataclass(frozen=True)
class LeastSquares:
    """The result of `gauss_newton`. `covariance` is (J'J)^-1 RSS / (n - p)."""

    point: Floats
    residual: Floats
    rss: float
    covariance: Floats
    converged: bool
    iterations: int


def gauss_newton(
    residual: Callable[[Floats], ArrayLike],
    jacobian: Callable[[Floats], ArrayLike],
    start: ArrayLike,
    *,
    tolerance: float = 1e-13,
    iterations: int = 1000,
) -> LeastSquares:
    """Minimise the sum of squares of `residual(x)`, whose derivative is `jacobian(x)`.

    It stops when a full step would lower the sum by less than the fraction `tolerance`.
    """
    point = np.atleast_1d(np.array(start, float))
    first = np.atleast_1d(np.asarray(residual(point), float))
    if point.ndim != 1 or first.ndim != 1 or not np.isfinite(first).all():
        raise ValueError("start must be a vector at which the residual is a finite vector")
    if np.shape(jacobian(point)) != (len(first), len(point)):
        raise ValueError(f"jacobian must return the shape {(len(first), len(point))}")
    # Below this the sum is rounding error, and no longer a yardstick for progress.
    negligible = 1e-28 * (first @ first) + 1e-300

    evaluations = 0

    def expand(points: Floats, _: Ints) -> Quadratic:
        nonlocal evaluations
        evaluations += 1
        # The log of the sum has the same steps, and makes the tolerance relative.
        with np.errstate(all="ignore"):
            r, J = np.asarray(residual(points[0]), float), np.asarray(jacobian(points[0]), float)
            rss = r @ r + negligible
            return Quadratic(np.log([rss]) / 2, (r @ J)[None] / rss, (J.T @ J)[None] / rss)

    chosen = settings(tolerance, tolerable=1e-7, scaled=True)
    found = minimise(expand, point[None], Box.everywhere(len(point)), chosen, iterations=iterations)
    r = np.asarray(residual(found.point[0]), float)
    rss, freedom = float(r @ r), len(r) - len(point)
    exact = rss < 1e4 * negligible
    try:
        inverse = np.linalg.inv(found.curvature[0] * (rss + negligible))
    except np.linalg.LinAlgError:
        inverse = np.full_like(found.curvature[0], np.inf)
    covariance = inverse * (rss / freedom if freedom > 0 and rss > 0 else np.nan)
    converged = bool(found.converged[0] or exact)
    return LeastSquares(found.point[0], r, rss, covariance, converged, min(evaluations, iterations))
