"""Damped Gauss-Newton, for many starts or many small problems at once."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from odecomp.arrays import Bools, Floats, Ints

#: expand(points, numbers) -> (values, gradients, curvatures) of the problems with those numbers.
#: A curvature is any positive semi-definite stand-in for the Hessian, such as J'J.
Expand = Callable[[Floats, Ints], tuple[Floats, Floats, Floats]]

_LEAST_DAMPING, _MOST_DAMPING = 1e-12, 1e12


@dataclass(frozen=True)
class Minima:
    """One row for each start. A start where nothing is finite has the value inf."""

    point: Floats
    value: Floats
    gradient: Floats
    curvature: Floats
    converged: Bools
    iterations: int


def minimize(
    expand: Expand,
    starts: Floats,
    *,
    tolerance: float = 1e-8,
    tolerable: float = 0.02,
    noise: float = 0.0,
    leap: bool = False,
    iterations: int = 200,
    longest_step: float = np.inf,
    damping: float = 1e-3,
    hopeless: Callable[[Floats, Floats, int], Bools] | None = None,
) -> Minima:
    """Levenberg-Marquardt from each row of `starts`, until a full step would gain < `tolerance`.

    A start that can get no further has converged if a full step promises less than `tolerable`.
    `noise` is the size of the values' own errors. With `leap`, a tiny last step is taken on trust.
    No coordinate moves further than `longest_step` at a time. `hopeless(points, values, iteration)`
    may mark starts that are not worth pursuing.
    """
    point = np.array(starts, float)
    count, size = point.shape
    value, gradient, curvature = _finite(*expand(point, np.arange(count)))
    dampings = np.full(count, damping)
    converged = np.isfinite(value) if size == 0 else np.zeros(count, bool)
    active = np.isfinite(value) & ~converged
    iteration = 0
    while iteration < iterations and len(which := np.flatnonzero(active)):
        iteration += 1
        slope, bend = gradient[which], curvature[which]
        step, full_gain = _steps(slope, bend, dampings[which], longest_step, tolerance)
        done = full_gain < tolerance
        converged[which[done]], active[which[done]] = True, False
        if leap:
            point[which] += step * (done & (np.abs(step).max(axis=1) < 0.01))[:, None]
        if done.all():
            break
        which, step, slope, bend = which[~done], step[~done], slope[~done], bend[~done]
        hoped = -(step * (slope + 0.5 * (bend @ step[:, :, None])[:, :, 0])).sum(axis=1)
        trial = _finite(*expand(point[which] + step, which))
        gain = value[which] - trial[0]
        # A gain too small to show through the values' noise is read from the gradients.
        faint = (hoped < noise) & (np.abs(gain) < 3 * noise)
        gain[faint] = -0.5 * ((slope + trial[1]) * step).sum(axis=1)[faint]
        better = gain > 0
        taken = which[better]
        point[taken] += step[better]
        value[taken], gradient[taken], curvature[taken] = (part[better] for part in trial)
        dampings[which] = _next_damping(dampings[which], gain, hoped)
        # Rounding can hide the last little gain. Flat ground can offer endless tiny ones.
        stalled = (np.abs(gain) < tolerance) & (hoped < tolerance)
        stalled |= dampings[which] > _MOST_DAMPING
        converged[which[stalled]] = full_gain[~done][stalled] < tolerable
        active[which[stalled & (~better | converged[which])]] = False
        if hopeless:
            active &= ~hopeless(point, value, iteration)
    return Minima(point, value, gradient, curvature, converged, iteration)


def _finite(value: Floats, gradient: Floats, curvature: Floats) -> tuple[Floats, Floats, Floats]:
    with np.errstate(all="ignore"):
        sound = np.isfinite(value + gradient.sum(axis=1) + curvature.sum(axis=(1, 2)))
    return np.where(sound, value, np.inf), gradient, curvature


def _steps(
    gradient: Floats, curvature: Floats, damping: Floats, longest: float, tolerance: float
) -> tuple[Floats, Floats]:
    """The damped steps, and what undamped ones would gain."""
    # On flat ground, as near a bound, a coordinate is damped so that it goes about `longest`,
    # and stays where even that would gain less than the tolerance.
    reach = (np.abs(gradient) + 0.1 * tolerance) / longest
    scale = 1 / np.sqrt(np.diagonal(curvature, axis1=1, axis2=2) + reach + 1e-200)
    scaled = curvature * scale[:, :, None] * scale[:, None, :]
    ridges = np.empty((2, *gradient.shape))
    ridges[0], ridges[1] = damping[:, None], _LEAST_DAMPING
    ridges += reach * scale * scale
    matrices = scaled + ridges[..., None] * np.eye(gradient.shape[1])
    damped, full = -scale * np.linalg.solve(matrices, (gradient * scale)[None, :, :, None])[..., 0]
    if longest < np.inf:
        damped /= np.maximum(np.abs(damped).max(axis=1, keepdims=True) / longest, 1)
    return damped, np.abs(0.5 * (gradient * full).sum(axis=1))


def _next_damping(damping: Floats, gain: Floats, hoped: Floats) -> Floats:
    factor = np.where(gain > 0.75 * hoped, 0.1, np.where(gain > 0.25 * hoped, 0.7, 3.0))
    return np.maximum(np.where(gain > 0, damping * factor, damping * 8), _LEAST_DAMPING)


class Secants:
    """An `Expand` whose curvatures are corrected, as in BFGS, by each problem's latest steps.

    For a stand-in that is far too stiff in a few directions, along which steps would crawl.
    """

    def __init__(self, expand: Expand, remembered: int = 6) -> None:
        self._expand, self._remembered = expand, remembered
        self._seen: dict[int, list[tuple[Floats, Floats]]] = {}

    def __call__(self, points: Floats, numbers: Ints) -> tuple[Floats, Floats, Floats]:
        values, gradients, curvatures = _finite(*self._expand(points, numbers))
        for i in np.flatnonzero(values < np.inf):
            seen, matrix = self._seen.setdefault(int(numbers[i]), []), curvatures[i]
            seen[:] = [*seen[-self._remembered :], (points[i].copy(), gradients[i].copy())]
            for (before, slope_before), (after, slope_after) in pairwise(seen):
                step, change = after - before, slope_after - slope_before
                foreseen = matrix @ step
                if not (bend := step @ foreseen) > 1e-3:  # too short to outweigh the noise
                    continue
                # Powell's damping keeps it positive definite.
                share = 0.8 * bend / max(bend - step @ change, 0.8 * bend)
                change = share * change + (1 - share) * foreseen
                matrix += np.outer(change, change) / (step @ change)
                matrix -= np.outer(foreseen, foreseen) / bend
        return values, gradients, curvatures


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

    def expand(points: Floats, _: Ints) -> tuple[Floats, Floats, Floats]:
        # The log of the sum has the same steps, and makes the tolerance relative.
        with np.errstate(all="ignore"):
            r, J = np.asarray(residual(points[0]), float), np.asarray(jacobian(points[0]), float)
            rss = r @ r + negligible
            return np.log([rss]) / 2, (r @ J)[None] / rss, (J.T @ J)[None] / rss

    found = minimize(
        expand, point[None], tolerance=tolerance, tolerable=1e-7, iterations=iterations
    )
    r = np.asarray(residual(found.point[0]), float)
    rss, freedom = float(r @ r), len(r) - len(point)
    exact = rss < 1e4 * negligible
    try:
        inverse = np.linalg.inv(found.curvature[0] * (rss + negligible))
    except np.linalg.LinAlgError:
        inverse = np.full_like(found.curvature[0], np.inf)
    covariance = inverse * (rss / freedom if freedom > 0 and rss > 0 else np.nan)
    converged = bool(found.converged[0] or exact)
    return LeastSquares(found.point[0], r, rss, covariance, converged, found.iterations)
