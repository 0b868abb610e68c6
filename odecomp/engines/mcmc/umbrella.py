"""Umbrella sampling in warm-up (Torrie and Valleau, 1977).

Further walkers are pushed: half into one tail of one coordinate each, and half to wherever the
importance weight, target over proposal, is high. The proposal then learns of the tips of ridges and
the necks of funnels, which the target alone would show too seldom.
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
#: The others follow the target times this power of the weight, up to so many nats above the bulk's.
_TILT, _HIGHEST = 2.0, 6.0
#: A window can miss a thin ridge by chance, so this many in a row must find nothing. Each that does
#: find something adds half a window.
_CALM_WINDOWS, _MOST_CALM_WINDOWS = 3, 6


class UmbrellaWalkers(DensityWalkers):
    def __init__(self, density: Density, points: Floats, values: Floats, pushed: int) -> None:
        super().__init__(density, points, values)
        self._pushed, self._calm, self._finds = pushed // 2, 0, 0
        #: The median of the bulk's log weights, and their spread.
        self._usual, self._spread = 0.0, np.inf
        #: For each step of this window: the points that follow the target, and all log weights.
        self._points: list[Floats] = [points]
        self._log_weights: list[Floats] = []
        self._keep(np.resize(np.arange(self.count), self.count + pushed))

    def warm(self, rng: Generator, on: bool, easy: bool) -> None:
        """Each pushed walker begins a window where the present ones lie furthest its way."""
        kept = np.arange(self.count)
        if on:
            dim = self.points.shape[1]
            low, middle, high = np.quantile(np.concatenate(self._points), [0.1, 0.5, 0.9], axis=0)
            side, self._axis = np.divmod(np.resize(rng.permutation(2 * dim), self._pushed), dim)
            self._centre = middle[self._axis]
            # Signed, and an SD if the target is normal.
            self._unit = (2 * side - 1) * (high - low + 1e-300)[self._axis] / 2.56
            farthest = ((self.points[:, self._axis] - self._centre) / self._unit).argmax(axis=0)
            weights = self._log_weights[-1] if self._log_weights else -self.values
            heaviest = np.resize(np.argsort(-weights)[: self._pushed // 2], self._pushed)
            kept = np.concatenate([kept, farthest, heaviest])
            self._points, self._log_weights = [], []
        self._keep(kept)

    def covered(self) -> bool:
        """Whether the importance weights in the tails have been like those in the bulk."""
        logs = np.array(self._log_weights)
        usual, high = np.quantile(logs[:, : self.count], [0.5, 0.84])
        self._usual, self._spread = usual, high - usual
        neglected = logs[len(logs) // 2 :, self.count :] > usual + 3 * self._spread + _NEGLECTED
        self._calm = (self._calm + 1) * bool(neglected.mean() < _TOLERATED)
        self._finds += not self._calm
        return self._calm >= min(_CALM_WINDOWS + self._finds // 2, _MOST_CALM_WINDOWS)

    def _keep(self, which: Ints) -> None:
        self.points, self.values = self.points[which], self.values[which]

    def _gains(self, points: Floats, before: Floats, rises: Floats, after: Floats) -> Floats:
        gains, count = super()._gains(points, before, rises, after), self.count
        if len(points) > count:
            self._points.append(self.points[:count].copy())
            self._log_weights.append(self.values - before)
            tails, rest = slice(count, count + self._pushed), slice(count + self._pushed, None)
            pushes = self._push(points[tails]) - self._push(self.points[tails])
            gains[tails] = (rises / 2 + before - after)[tails] + pushes
            old = self._log_weights[-1][rest] - self._usual
            tilts = np.clip([old + gains[rest], old], 0, _HIGHEST) * _TILT / max(self._spread, 1)
            gains[rest] += tilts[0] - tilts[1]
        return gains

    def _push(self, points: Floats) -> Floats:
        z = (points[np.arange(len(points)), self._axis] - self._centre) / self._unit
        return _POWER / 2 * np.log1p(z.clip(0, _FARTHEST) ** 2)
