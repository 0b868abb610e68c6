"""Telling optima apart."""

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.optimise.trust_region import Minima

#: Values this close, in nats, are one level: a rough descent ends about so far from its optimum.
LEVEL = 0.2
#: Points this close in every coordinate are one, whatever a rough function's values say.
_NEAR = 0.01
#: Mirror images share a level, but so do all the points of a flat ridge.
_MOST_ON_A_LEVEL = 8


def distinct(found: Minima, behind: float = np.inf, most: int = 40) -> Minima:
    """Best first, without the points that lie within about a standard error of a better one."""
    kept: list[int] = []
    least = found.value.min(initial=np.inf)
    for i in np.argsort(found.value, kind="stable").tolist():
        if not found.value[i] - least < behind or len(kept) == most:
            break
        gap, above = found.point[kept] - found.point[i], found.value[i] - found.value[kept]
        # A start that stopped short is as far behind as its distance says.
        same = ((gap[:, None] @ found.curvature[kept])[:, 0] * gap).sum(axis=1) < 1 + 4 * above
        same &= above < 10 * LEVEL
        if not (same | coincide(gap)).any() and (above < LEVEL).sum() < _MOST_ON_A_LEVEL:
            kept.append(i)
    return found.take(kept)


def levels(values: Floats) -> Ints:
    """The level of each of some sorted values, from 0."""
    numbers, number, floor = np.empty(len(values), np.int64), -1, -np.inf
    for i, value in enumerate(values.tolist()):
        if value > floor + LEVEL:
            number, floor = number + 1, value
        numbers[i] = number
    return numbers


def coincide(gaps: Floats) -> Bools:
    return np.abs(gaps).max(axis=1, initial=0) < _NEAR
