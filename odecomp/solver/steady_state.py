"""The states that one dosing period maps to themselves, by Newton's method on that map P."""

from typing import Any

import numpy as np

from odecomp.numerics import lanes
from odecomp.numerics.jit import inner

_MOST_ROUNDS = 60
#: Gelfand's formula reads the spectral radius from P' to the power 2^_SQUARINGS. At the limit the
#: radius is 1.0001, so a total that is conserved, with its eigenvalue of 1, still passes.
_SQUARINGS, _LIMIT = 20, 1e45


def steady_cells(d: int) -> int:
    return 3 * d * (d + 1)


@inner
def seek_steady_state(d: int, work: Any, accuracy: Any, cells: Any, runs: int, linear: bool) -> int:
    """One period has run. Set the next run's start and count it, or return -1 when steady.

    A round is one run from the guess and one with each state nudged, which gives I - P'. A linear
    model needs one round. Newton's method is as happy with a state that repeated doses would move
    away from, so where P' expands, the dose is simply repeated. A lane with no such end is NaN.
    """
    guess, image, nudge, matrix = cells, cells + d, cells + 2 * d, cells + 3 * d
    x, turn = work.x, runs % (d + 1)
    for k in range(d):
        if turn == 0:
            image[k] = x[k]
            size = lanes.maximum(lanes.maximum(lanes.abs(x[k]), work.size[k]), 1e-100)
            nudge[k] = size * (1.0 if linear else 1e-3)
        else:
            # In units of the nudges, so that a pivot is a pure number.
            matrix[k * d + turn - 1] = (k == turn - 1) - (x[k] - image[k]) / nudge[k]
    if turn < d:
        for k in range(d):
            x[k] = guess[k]
        x[turn] += nudge[turn]
        return runs + 1

    repels = _expands(d, matrix, matrix + d * d) * (image[0] == image[0])
    for k in range(d):
        x[k] = (image[k] - guess[k]) / nudge[k]
    change = _solve(d, matrix, x)
    unsettled = lanes.maximum(
        repels, 1e-3 * change > (1e300 if linear else min(accuracy.tolerance, 1e-4))
    )
    given_up = linear or runs >= _MOST_ROUNDS * (d + 1)
    for k in range(d):
        following = lanes.where(repels, image[k], guess[k] + x[k] * nudge[k])
        x[k] = guess[k] = lanes.where(unsettled * given_up, np.nan, following)
    return -1 if given_up or lanes.largest(unsettled) == 0.0 else runs + 1


@inner
def _expands(d: int, matrix: Any, scratch: Any) -> Any:
    """Whether I - `matrix` has an eigenvalue outside the unit circle."""
    power, square, norm = scratch, scratch + d * d, lanes.full(0.0)
    for i in range(d * d):
        power[i] = (i % (d + 1) == 0) - matrix[i]
    for _ in range(_SQUARINGS):
        norm = lanes.full(0.0)
        for i in range(d * d):
            value = lanes.full(0.0)
            for k in range(d):
                value += power[i - i % d + k] * power[k * d + i % d]
            square[i] = value
            norm += value * value
        power, square = square, power
        if lanes.largest(1.0 - (norm < 1.0)) == 0.0:
            break
    return 1.0 - (norm < _LIMIT * _LIMIT)


@inner
def _solve(d: int, matrix: Any, x: Any) -> Any:
    """Gaussian elimination in place. Returns the solution's largest entry."""
    for k in range(d):
        # A state that only accumulates has no steady level, and keeps its initial value.
        pivot = matrix[k * d + k]
        matrix[k * d + k] = lanes.where(lanes.abs(pivot) < 1e-8, 0.0, 1.0 / pivot)
        for i in range(k + 1, d):
            multiple = matrix[i * d + k] * matrix[k * d + k]
            x[i] -= multiple * x[k]
            for j in range(k + 1, d):
                matrix[i * d + j] -= multiple * matrix[k * d + j]
    largest = lanes.full(0.0)
    for k in range(d - 1, -1, -1):
        for j in range(k + 1, d):
            x[k] -= matrix[k * d + j] * x[j]
        x[k] *= matrix[k * d + k]
        largest = lanes.maximum(largest, lanes.abs(x[k]))
    return largest
