"""Walkers that move by proposals from a mixture: fresh draws only, or local steps as well."""

from abc import ABC, abstractmethod

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.density import Density
from odecomp.engines.importance import WIDE_SHARE, efficiency
from odecomp.engines.mixture import Mixture

_STEP_SIZES = np.array([1, 0.8, 0.5, 0.25, 0.1, 0.02])
_RHOS = np.sqrt(1 - _STEP_SIZES**2)
_MOST_COMPONENTS = 32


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
    def learn(self, states: Floats, worth: float) -> None:
        """Adapt to rows like those of `advance`, which count as `worth` independent ones."""

    def advance(self) -> Floats:
        for _ in range(self.thinning):
            self.step()
        return np.column_stack([self.points, self.values])


class IndependentWalkers(Walkers):
    """Proposals do not depend on the walkers, so many steps share one call of the density."""

    def __init__(
        self, density: Density, rng: Generator, points: Floats, values: Floats, mixture: Mixture
    ) -> None:
        super().__init__(density, rng, points, values)
        self._proposal = mixture.defended(WIDE_SHARE)
        self._log_weights = values - self._proposal.log_density(points)
        self._seen: list[Floats] = []
        self._ready: list[Floats] = []

    def efficiency(self) -> float:
        """The importance efficiency of all proposals so far. One neglected region ruins it."""
        return efficiency(np.concatenate(self._seen))

    def advance(self) -> Floats:
        if not self._ready:
            self._ready = list(self.walk(8, self.thinning)[::-1])
        return self._ready.pop()

    def walk(self, records: int, thinning: int) -> Floats:
        """The states after every `thinning` steps, as (record, walker, dim + 1)."""
        count, steps = len(self.points), records * thinning
        points = self._proposal.draw(self.rng, steps * count)
        values = self.density(points)
        offers = values - self._proposal.log_density(points)
        self._seen.append(offers)
        offers = offers.reshape(steps, count)
        bars = offers + self.rng.standard_exponential((steps, count))
        moved = np.empty((steps, count), dtype=bool)
        for offer, bar, move in zip(offers, bars, moved, strict=True):
            np.greater(bar, self._log_weights, out=move)
            np.putmask(self._log_weights, move, offer)
        self.proposed += moved.size
        self.accepted += int(np.count_nonzero(moved))
        latest = np.maximum.accumulate(moved * np.arange(1, steps + 1)[:, None], axis=0)
        rows = latest[thinning - 1 :: thinning] * count + np.arange(count)
        points = np.concatenate([self.points, points]).take(rows, axis=0)
        values = np.concatenate([self.values, values]).take(rows)
        self.points, self.values = points[-1], values[-1]
        return np.dstack([points, values])


class LadderWalkers(LearningWalkers):
    """Each step has a size drawn from a ladder, from a fresh draw down to a very local move."""

    def __init__(
        self, density: Density, rng: Generator, points: Floats, values: Floats, mixture: Mixture
    ) -> None:
        super().__init__(density, rng, points, values)
        self._odds = np.array([0.3, 0.15, 0.15, 0.15, 0.15, 0.1])
        self._adopt(Mixture(mixture.weights, mixture.means, mixture.shapes, 4 + mixture.dim))

    def _adopt(self, mixture: Mixture) -> None:
        self._mixture, self._proposal = mixture, mixture.defended(WIDE_SHARE)
        self._log_weights = self.values - self._proposal.log_density(self.points)
        self._tries = np.zeros(2 * len(_RHOS), dtype=int)  # refused and accepted, rung by rung

    def step(self) -> None:
        count = len(self.points)
        rungs = self._odds[:-1].cumsum().searchsorted(self.rng.random(count))
        points = self._proposal.propose(self.rng, self.points, _RHOS[rungs])
        values = self.density(points)
        log_weights = values - self._proposal.log_density(points)
        moved = log_weights + self.rng.standard_exponential(count) > self._log_weights
        self.points = np.where(moved[:, None], points, self.points)
        self.values = np.where(moved, values, self.values)
        self._log_weights = np.where(moved, log_weights, self._log_weights)
        self._tries += np.bincount(2 * rungs + moved, minlength=len(self._tries))
        self.proposed += count
        self.accepted += int(np.count_nonzero(moved))

    def learn(self, states: Floats, worth: float) -> None:
        refused, accepted = self._tries.reshape(-1, 2).T
        if accepted.any():
            travel = accepted / (accepted + refused + 1) * (1 - _RHOS)
            travel[0] *= 2  # only fresh draws jump between components
            # Walkers in a neglected corner depend on the small steps, however poor on average.
            self._odds = 0.8 * travel / travel.sum() + 0.2 / len(_RHOS)
        points, mixture = states[:, :-1], self._mixture
        # Leaning towards the places that the proposal neglects shortens the longest waits.
        neglect = states[:, -1] - self._proposal.log_density(points)
        neglect = np.exp(np.clip(neglect - np.median(neglect), -2, 4))
        parameters = (mixture.dim + 1) * (mixture.dim + 2) / 2
        room = min(_MOST_COMPONENTS, int(worth / (2 * parameters + 10))) - mixture.size
        if room > 0:
            count = min(room, 2 + mixture.size // 3)
            seeds = self.rng.choice(len(points), count, replace=False, p=neglect / neglect.sum())
            mixture = mixture.grown(points[seeds], points)
        self._adopt(mixture.refit(points, np.sqrt(neglect), 6 if mixture.size > 1 else 2, worth))
