"""The fast path: Metropolis–Hastings with proposals that do not depend on the walkers."""

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.importance import (
    Proposal,
    Sample,
    efficiency,
    importance_sample,
)
from odecomp.engines.mcmc.chains import thinning_for
from odecomp.engines.mcmc.density import Density

GOOD_EFFICIENCY = 0.7
_TAIL = 60
_LIGHT_TAIL = 0.3
_NEGLIGIBLE = 0.01  # a share of the target
#: After so short a warm-up, more draws with less thinning are the cheaper way to any ESS.
_WORTH = 0.4


def guarded(proposal: Proposal) -> Proposal:
    """A proposal that is a little too wide costs less than one that is a little too narrow."""
    return proposal.scaled(1 + 0.15 / np.sqrt(proposal.dim + 4)).defended()


class IndependenceSampler:
    """Many steps share one call of the density. It starts by resampling, and warms itself up."""

    def __init__(
        self, density: Density, rng: Generator, proposal: Proposal, sample: Sample, walkers: int
    ) -> None:
        self._density, self.rng, self._proposal = density, rng, proposal
        self.points, self.values = sample.resample(rng, walkers)
        self._log_weights = self.values - proposal.log_density(self.points)
        self._seen: list[Floats] = []
        self._ready: list[Floats] = []
        self.proposed = self.accepted = 0
        self._walk(1, 8)
        # A walker forgets everything when it moves. Those in the tails wait longer than the rest.
        stay = 1 - 0.8 * self.accepted / self.proposed
        self.thinning = thinning_for((1 + stay) / max(1 - stay, 0.01), _WORTH)

    def sound(self) -> bool:
        """Whether the importance weights of all proposals so far are even, with a light tail.

        A heavy tail is the only sign of a region that walkers reach too seldom to show in R-hat.
        One that leaves the weights a variance will do, if its draws stand for next to nothing.
        """
        log_weights = np.concatenate(self._seen)
        top = np.partition(log_weights, -_TAIL - 1)[-_TAIL - 1 :]
        pareto_shape = (top[1:] - top[0]).mean()  # Hill's estimator
        weights = np.exp(log_weights - top.max())
        neglected = weights[weights > 10 * weights.mean()].sum() / weights.sum()
        light = pareto_shape < _LIGHT_TAIL or (pareto_shape < 0.5 and neglected < _NEGLIGIBLE)
        return bool(light and efficiency(log_weights) > GOOD_EFFICIENCY / 2)

    def advance(self) -> Floats:
        if not self._ready:
            self._ready = list(self._walk(8, self.thinning)[::-1])
        return self._ready.pop()

    def _walk(self, records: int, thinning: int) -> Floats:
        """The states after every `thinning` steps, as (record, walker, dim + 1)."""
        count, steps = len(self.points), records * thinning
        sample = importance_sample(self._density, self._proposal, self.rng, steps * count, False)
        self._seen.append(sample.log_weights)
        offers = sample.log_weights.reshape(steps, count)
        bars = offers + self.rng.standard_exponential((steps, count))
        moved = np.empty((steps, count), dtype=bool)
        for offer, bar, move in zip(offers, bars, moved, strict=True):
            np.greater(bar, self._log_weights, out=move)
            np.putmask(self._log_weights, move, offer)
        self.proposed += moved.size
        self.accepted += int(np.count_nonzero(moved))
        latest = np.maximum.accumulate(moved * np.arange(1, steps + 1)[:, None], axis=0)
        rows = latest[thinning - 1 :: thinning] * count + np.arange(count)
        points = np.concatenate([self.points, sample.points]).take(rows, axis=0)
        values = np.concatenate([self.values, sample.values]).take(rows)
        self.points, self.values = points[-1], values[-1]
        return np.dstack([points, values])
