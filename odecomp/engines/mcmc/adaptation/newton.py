"""The place, scale and shape of a density, from its values alone."""

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.density import Density

_LENGTHS = 2.0 ** np.arange(-10, 3)
_DIFFERENCE = 0.1  # in local SDs: wide enough to step over rounding noise and small kinks


def climb(density: Density, start: Floats, axes: Floats, budget: int) -> tuple[Floats, Floats]:
    """A centre and covariance near `start`, by Newton's method on finite differences.

    The columns of `axes` are a first guess at the scales. Of the points on the way up, the one
    whose normal approximation holds most mass wins: the top of a funnel holds next to none.
    """
    point, value = start, density(start[None])[0]
    best = -np.inf, point, axes
    end = density.evaluations + budget
    gain = np.inf
    for _ in range(200):
        axes = _unit_axes(density, point, value, axes)
        axes, slope = _curvature_axes(density, point, value, axes)
        mass = value + np.linalg.slogdet(axes)[1]
        if mass > best[0]:
            best = mass, point, axes
        if gain < 0.05 or slope @ slope < 0.05 or density.evaluations > end:
            break
        # Single axes are tried too, since a boundary may block the full step.
        directions = np.vstack([axes @ slope, (axes * slope).T])
        trials = (point + _LENGTHS[:, None, None] * directions).reshape(-1, len(point))
        values = density(trials)
        gain = values.max() - value
        if gain <= 0:
            break
        point, value = trials[values.argmax()], values.max()
    _, point, axes = best
    return point, axes @ axes.T


def _unit_axes(density: Density, point: Floats, value: float, axes: Floats) -> Floats:
    """Rescale each axis to about the length over which the density bends, or ends."""
    dim = len(point)
    lengths, factors, last = np.ones(dim), np.full(dim, 8.0), np.zeros(dim)
    # Far from the peak, rounding hides a bend of order one.
    wanted = max(1.0, 1e-9 * abs(value))
    for _ in range(40):
        offsets = (axes * lengths).T
        sides = value - density(np.vstack([point + offsets, point - offsets])).reshape(2, dim)
        bend = np.abs(np.where(np.isinf(sides).any(axis=0), sides.min(axis=0), sides.sum(axis=0)))
        change = (bend < wanted / 4) * 1.0 - (bend > 4 * wanted)
        factors = np.where(change * last < 0, np.sqrt(factors), factors)
        change *= factors > 1.5
        if not change.any():
            break
        lengths *= factors**change
        last = change
    return axes * lengths


def _curvature_axes(
    density: Density, point: Floats, value: float, axes: Floats
) -> tuple[Floats, Floats]:
    """Axes along which the curvature is one, and the slope along each."""
    dim = len(point)
    rows, columns = np.triu_indices(dim, 1)
    steps = _DIFFERENCE * axes.T
    offsets = np.vstack([steps, steps[rows] + steps[columns]])
    ahead, behind = density(np.vstack([point + offsets, point - offsets])).reshape(2, -1) - value
    bends = -(ahead + behind) / _DIFFERENCE**2
    inside = np.isfinite(bends[:dim])
    crossed = (bends[dim:] - bends[rows] - bends[columns]) / 2
    curvature = np.diag(np.where(inside, bends[:dim], 1))
    curvature[columns, rows] = np.where(np.isfinite(crossed), crossed, 0)
    # At a boundary only a slope that leads away from it is of use.
    inward = np.maximum(ahead[:dim], 0) - np.maximum(behind[:dim], 0)
    slope = np.where(inside, (ahead - behind)[:dim] / 2, inward) / _DIFFERENCE
    sizes, directions = np.linalg.eigh(curvature)
    turn = directions / np.sqrt(np.maximum(np.abs(sizes), 1e-4))
    return _inside_axes(density, point, value, axes @ turn, slope @ turn)


def _inside_axes(
    density: Density, point: Floats, value: float, axes: Floats, slope: Floats
) -> tuple[Floats, Floats]:
    """Shorten axes that only look long, being flat at the point but not further out."""
    scaled = _unit_axes(density, point, value, axes)
    factors = np.abs(scaled).max(axis=0) / np.abs(axes).max(axis=0)
    return scaled, slope * factors
