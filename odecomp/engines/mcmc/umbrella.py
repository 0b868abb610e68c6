"""Umbrella sampling in warm-up (Torrie and Valleau, 1977).

Further walkers are each pushed into one tail of one coordinate. The proposal then learns of the
tips of ridges and the necks of funnels, which the target alone would show too seldom.
"""

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats, Ints
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.walkers import DensityWalkers

#: A pushed walker follows the target's root, in which thin ridges are wider, times this power of
#: its distance in SDs. That takes it as far out as matters for the moments, but no further than so.
_POWER, _FARTHEST = 8, 8.0
#: A log weight this far beyond the bulk's is neglected, and so many of the pushed states may be.
_NEGLECTED, _TOLERATED = 1.5, 0.02
#: One window can miss a thin ridge by chance.
_CALM_WINDOWS = 3


class UmbrellaWalkers(DensityWalkers):
    def __init__(self, density: Density, points: Floats, values: Floats, pushed: int) -> None:
        super().__init__(density, points, values)
        self._pushed, self._calm = pushed, 0
        #: For each step of this window: the points that follow the target, and all log weights.
        self._points: list[Floats] = [points]
        self._log_weights: list[Floats] = []
        self._keep(np.resize(np.arange(self.count), self.count + pushed))

    def warm(self, rng: Generator, on: bool, easy: bool) -> None:
        """Each pushed walker begins a window at the farthest walker in its direction."""
        kept = np.arange(self.count)
        if on:
            dim = self.points.shape[1]
            low, middle, high = np.quantile(np.concatenate(self._points), [0.1, 0.5, 0.9], axis=0)
            side, self._axis = np.divmod(np.resize(rng.permutation(2 * dim), self._pushed), dim)
            self._centre = middle[self._axis]
            # Signed, and an SD if the target is normal.
            self._unit = (2 * side - 1) * (high - low + 1e-300)[self._axis] / 2.56
            farthest = ((self.points[:, self._axis] - self._centre) / self._unit).argmax(axis=0)
            kept = np.append(kept, farthest)
            self._points, self._log_weights = [], []
        self._keep(kept)

    def covered(self) -> bool:
        """Whether the importance weights in the tails have been like those in the bulk."""
        logs = np.array(self._log_weights)
        usual, high = np.quantile(logs[:, : self.count], [0.5, 0.84])
        neglected = logs[len(logs) // 2 :, self.count :] > usual + 3 * (high - usual) + _NEGLECTED
        self._calm = (self._calm + 1) * bool(neglected.mean() < _TOLERATED)
        return self._calm >= _CALM_WINDOWS

    def _keep(self, which: Ints) -> None:
        self.points, self.values = self.points[which], self.values[which]

    def _gains(self, points: Floats, before: Floats, rises: Floats, after: Floats) -> Floats:
        gains, count = super()._gains(points, before, rises, after), self.count
        if len(points) > count:
            self._points.append(self.points[:count].copy())
            self._log_weights.append(self.values - before)
            pushes = self._push(points[count:]) - self._push(self.points[count:])
            gains[count:] = (rises / 2 + before - after)[count:] + pushes
        return gains

    def _push(self, points: Floats) -> Floats:
        z = (points[np.arange(len(points)), self._axis] - self._centre) / self._unit
        return _POWER / 2 * np.log1p(z.clip(0, _FARTHEST) ** 2)
