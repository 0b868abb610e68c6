"""Other ways to draw nearly the same curves, such as swapping absorption and elimination."""

import numpy as np

from odecomp.engines.optimise.tasks import race
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.search.scatter import WIDE
from odecomp.inference.targets.series import SeriesTarget

#: The steps towards a profile, and the nats for each row by which its point may then be behind.
_HELD_STEPS, _HOPELESS = 6, 0.3


def beyond_ridges(target: SeriesTarget, optima: Minima) -> Minima:
    """Descents from far out on each side of each parameter's profile likelihood.

    A mirror image may draw only one scattered start in thirty. But it lies on the profile of any
    parameter that it changes.
    """
    space = target.space
    moves = WIDE * np.eye(space.size)[space.having("parameter")]
    moves, free = np.vstack([moves, -moves]), np.ones(space.size, bool)
    free &= True if space.free is None else space.free
    held, _ = race(target, optima.point[0] + moves, steps=_HELD_STEPS, free=free & (moves == 0))
    hopeful = held.value < optima.value[0] + _HOPELESS * target.likelihood.observations.measured
    return race(target, held.point[hopeful], free=free)[0]
