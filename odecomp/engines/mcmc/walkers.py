"""Populations of Markov chains, and the simplest one: that of independent proposals."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.first_fit import GOOD_EFFICIENCY
from odecomp.engines.mcmc.adaptation.importance import (
    WIDE_SHARE,
    ImportanceSampler,
    Proposal,
    efficiency,
)
from odecomp.engines.mcmc.density import Density

_TAIL = 60
_LIGHT_TAIL = 0.3
_NEGLIGIBLE = 0.01  # a share of the target


class Walkers(ABC):
    """A population of Markov chains, at `points` with log densities `values`."""

    def __init__(self, density: Density, rng: Generator, points: Floats, values: Floats) -> None:
        self.density, self.rng, self.points, self.values = density, rng, points, values
        self.proposed = self.accepted = 0
        self.thinning = 1

    @property
    def cost(self) -> int:
        """Evaluations in one step of all walkers."""
        return len(self.points)

    @abstractmethod
    def advance(self) -> Floats:
        """Take `thinning` steps. Each row is then a point followed by its log density."""


class LearningWalkers(Walkers):
    """Walkers whose moves improve with what they have seen."""

    @abstractmethod
    def step(self) -> None:
        """Move every walker in a way that preserves the target."""

    @abstractmethod
    def review(self, states: Floats, worth: float) -> bool:
        """Take in rows like those of `advance`, which count as `worth` independent ones.

        Returns whether the moves seem to reach all of the target.
        """

    @abstractmethod
    def learn(self) -> None:
        """Adapt the moves to the states reviewed."""

    def focus(self) -> None:
        """Learn for the last time before draws are kept."""
        self.learn()

    def advance(self) -> Floats:
        for _ in range(self.thinning):
            self.step()
        return np.column_stack([self.points, self.values])


class IndependentWalkers(Walkers):
    """Proposals do not depend on the walkers, so many steps share one call of the density."""

    def __init__(
        self, pool: ImportanceSampler, points: Floats, values: Floats, proposal: Proposal
    ) -> None:
        super().__init__(pool.density, pool.rng, points, values)
        self._pool = pool
        # A proposal that is a little too wide costs less than one that is a little too narrow.
        self._proposal = proposal.scaled(1 + 0.15 / np.sqrt(proposal.dim + 4)).defended(WIDE_SHARE)
        self._log_weights = values - self._proposal.log_density(points)
        self._seen: list[Floats] = []
        self._ready: list[Floats] = []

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
        return bool(light and efficiency(log_weights) > GOOD_EFFICIENCY)

    def advance(self) -> Floats:
        if not self._ready:
            self._ready = list(self.walk(8, self.thinning)[::-1])
        return self._ready.pop()

    def walk(self, records: int, thinning: int) -> Floats:
        """The states after every `thinning` steps, as (record, walker, dim + 1)."""
        count, steps = len(self.points), records * thinning
        sample = self._pool.draw(self._proposal, steps * count, balanced=False)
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
