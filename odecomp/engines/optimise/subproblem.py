"""The trust-region subproblem with bounds: minimise g's + s'Hs / 2 for |s| <= radius, in a box.

The ball is met by Hebden's iteration on the multiplier mu in (H + mu I) s = -g, as in Moré and
Sorensen (1983). Cholesky factors, unlike eigenvectors, keep their digits when some coordinates are
known a billion times better than others. The box is met by an active set: go towards the ball's
solution as far as the first bound, hold that coordinate, and solve again for the rest.
"""

from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.numerics.jit import inner, routine

#: A step may miss the radius by this share. More exactness would buy nothing.
_SLOPPY = 0.15
_MOST_FACTORS = 30
#: Added to the diagonal, as a share of it: about the rounding error of a sum of squares.
_ROUNDING = 1e-13


class Scratch(NamedTuple):
    #: The model, and how far each coordinate may fall and rise.
    hessian: Floats
    gradient: Floats
    below: Floats
    above: Floats
    step: Floats
    root: Floats
    free: Ints
    pull: Floats
    goal: Floats
    spare: Floats

    @staticmethod
    def of(size: int) -> "Scratch":
        hessian, root = np.zeros((2, size, size))
        gradient, below, above, step, pull, goal, spare = np.zeros((7, size))
        free = np.zeros(size, np.int64)
        return Scratch(hessian, gradient, below, above, step, root, free, pull, goal, spare)


@routine
def bounded_step(s: Any, radius: float, least: float) -> float:
    """Fill `s.step`, with a multiplier of at least `least`, and return the model's fall."""
    # A literal 0 would make numba compile the callees twice.
    size, count, mu = len(s.step), np.int64(0), least
    for i in range(size):
        s.step[i] = 0.0
        blocked = s.below[i] >= 0.0 if s.gradient[i] > 0.0 else s.above[i] <= 0.0
        if not blocked:
            s.free[count], s.pull[count] = i, -s.gradient[i]
            count += 1
    room = radius * radius
    while count > 0 and room > 0.0:
        mu = _on_ball(s, count, np.sqrt(room), least, mu)
        share, blocker = 1.0, -1
        for a in range(count):
            i = s.free[a]
            reached = min(max(s.goal[a], s.below[i]), s.above[i])
            if reached != s.goal[a] and (reached - s.step[i]) / (s.goal[a] - s.step[i]) < share:
                share, blocker = (reached - s.step[i]) / (s.goal[a] - s.step[i]), a
        for a in range(count):
            s.step[s.free[a]] += share * (s.goal[a] - s.step[s.free[a]])
        if blocker < 0:
            break
        held = s.free[blocker]
        s.step[held] = min(max(s.goal[blocker], s.below[held]), s.above[held])
        room -= s.step[held] * s.step[held]
        count -= 1
        s.free[blocker], s.pull[blocker] = s.free[count], s.pull[count]
        for a in range(count):
            s.pull[a] -= s.hessian[s.free[a], held] * s.step[held]

    fall = 0.0
    for i in range(size):
        bend = 0.0
        for j in range(size):
            bend += s.hessian[i, j] * s.step[j]
        fall -= s.step[i] * (s.gradient[i] + 0.5 * bend)
    return fall


@inner
def _on_ball(s: Any, count: int, radius: float, least: float, mu: float) -> float:
    """Fill `s.goal` for the free coordinates, starting from the multiplier `mu`."""
    low, high, steepness = least, least, 0.0
    for a in range(count):
        steepness += s.pull[a] * s.pull[a]
        s.goal[a], total = 0.0, 0.0
        for b in range(count):
            total += abs(s.hessian[s.free[a], s.free[b]])
        high = max(high, total)
    high += np.sqrt(steepness) / radius
    length = 0.0
    for _ in range(_MOST_FACTORS):
        if not _factorise(s, count, mu):  # a corrected model may bend downwards
            low, mu = mu, max(4.0 * mu, np.sqrt(mu * high), 1e-12 * high)
            continue
        _forwards(s.root, count, s.pull, s.goal)
        length = _backwards(s.root, count, s.goal)
        if length <= (1.0 + _SLOPPY) * radius and (mu <= least or length >= (1 - _SLOPPY) * radius):
            break
        low, high = (mu, high) if length > radius else (low, mu)
        if high <= (1.0 + _SLOPPY) * low or length == 0.0:
            break
        slope = _forwards(s.root, count, s.goal, s.spare)
        mu += (length / slope) ** 2 * (length - radius) / radius
        if not low < mu < high:
            mu = least if low == least and length < radius else np.sqrt(low * high)
    if length > (1.0 + _SLOPPY) * radius:
        for a in range(count):
            s.goal[a] *= radius / length
    return mu


@inner
def _factorise(s: Any, count: int, mu: float) -> bool:
    """Cholesky's factor of H + mu I over the free coordinates, with a reciprocal diagonal."""
    for a in range(count):
        row = s.root[a]
        for b in range(a + 1):
            value, other = s.hessian[s.free[a], s.free[b]], s.root[b]
            if a == b:
                value += mu + _ROUNDING * abs(value)
            for k in range(b):
                value -= row[k] * other[k]
            if a == b and not value > 0.0:
                return False
            row[b] = value * other[b] if b < a else 1.0 / np.sqrt(value)
    return True


@inner
def _forwards(root: Any, count: int, vector: Any, result: Any) -> float:
    """result = L^-1 vector. Returns its length."""
    squares = 0.0
    for a in range(count):
        value = vector[a]
        for k in range(a):
            value -= root[a, k] * result[k]
        result[a] = value * root[a, a]
        squares += result[a] * result[a]
    return np.sqrt(squares)


@inner
def _backwards(root: Any, count: int, vector: Any) -> float:
    """vector = L'^-1 vector. Returns its length."""
    squares = 0.0
    for a in range(count - 1, -1, -1):
        vector[a] *= root[a, a]
        squares += vector[a] * vector[a]
        for k in range(a):
            vector[k] -= root[a, k] * vector[a]
    return np.sqrt(squares)
