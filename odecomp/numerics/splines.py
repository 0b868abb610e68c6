"""B-spline bases and Gauss-Legendre quadrature on their intervals."""

from collections.abc import Sequence
from functools import cache
from numbers import Integral

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.errors import ModelError

MAX_KNOTS = 200_000
MAX_ORDER = 10
DEFAULT_ORDER = 5

Knots = int | Sequence[float] | Floats


def checked_order(order: int) -> int:
    if not isinstance(order, Integral) or not 2 <= order <= MAX_ORDER:
        raise ModelError(
            f"order, the degree plus one, must be a whole number from 2 to {MAX_ORDER}"
        )
    return int(order)


def breakpoints(knots: Knots, start: float, end: float) -> Floats:
    """The user's `knots`: a list as it is, or a count spread evenly from `start` to `end`."""
    try:
        count = int(knots) if isinstance(knots, Integral) else len(knots)  # type: ignore[arg-type]
        if 2 <= count <= MAX_KNOTS:
            given = np.linspace(start, end, count) if isinstance(knots, Integral) else knots
            points = np.array(given, float).reshape(count)
    except (TypeError, ValueError):
        raise ModelError("knots must be a list of times, or their count") from None
    if not 2 <= count <= MAX_KNOTS:
        raise ModelError(f"knots must number from 2 to {MAX_KNOTS:,}, both ends included")
    if not (np.isfinite(points).all() and (np.diff(points) > 0).all()):
        raise ModelError("knots must be finite and increasing, with none repeated")
    return points


def knot_vector(points: Floats, order: int) -> Floats:
    """The smoothest basis on these breakpoints. It has len(points) + order - 2 functions."""
    return np.concatenate([np.full(order - 1, points[0]), points, np.full(order - 1, points[-1])])


@cache
def gauss_legendre(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


def quadrature(left: Floats, right: Floats, count: int) -> tuple[Floats, Floats]:
    """Nodes and weights as (interval, node)."""
    nodes, weights = gauss_legendre(count)
    width = (right - left)[:, None]
    return left[:, None] + width * nodes, width * weights


def local_basis(knots: Floats, first: Ints, times: Floats, order: int) -> tuple[Floats, Floats]:
    """Values and slopes, as (time, order), of the basis functions first, first + 1, ...

    Each time lies between knots[first + order - 1] and the next. Only nearby knots are read, so
    `knots` may be several subjects' knot vectors end to end.
    """
    near = knots[first + np.arange(2 * order)[:, None]]
    before, after = times - near[:order], near[order:] - times
    values = np.ones((1, len(times)))
    slopes = np.zeros((order, len(times)))
    for degree in range(1, order):
        low, high = before[order - degree :], after[:degree]
        share = values / (low + high)
        values = np.zeros((degree + 1, len(times)))
        values[:-1] = high * share
        values[1:] += low * share
    if order > 1:
        slopes[:-1] = -(order - 1) * share
        slopes[1:] += (order - 1) * share
    return np.ascontiguousarray(values.T), np.ascontiguousarray(slopes.T)


def design_matrix(points: Floats, order: int, times: Floats) -> Floats:
    """The smoothest basis at `times`, dense. Beyond the ends it keeps its end values."""
    times = np.clip(times, points[0], points[-1])
    first = np.minimum(np.searchsorted(points, times, "right") - 1, len(points) - 2)
    matrix = np.zeros((len(times), len(points) + order - 2))
    values, _ = local_basis(knot_vector(points, order), first, times, order)
    np.put_along_axis(matrix, first[:, None] + np.arange(order), values, axis=1)
    return matrix
