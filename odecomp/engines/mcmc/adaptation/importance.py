"""Draws from proposals, with their importance weights."""

from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.transport import TransportMap

Proposal = Mixture | TransportMap

WIDE_SHARE = 0.04
_MOST_WAITING = 32  # samples; a long run would otherwise be held twice


@dataclass(frozen=True)
class Sample:
    """Draws, their log densities, and their log importance weights."""

    points: Floats
    values: Floats
    log_weights: Floats

    @cached_property
    def efficiency(self) -> float:
        """The effective fraction of the draws."""
        # The largest weight is left out: it is luck more than anything, and is refitted anyway.
        return efficiency(np.delete(self.log_weights, self.log_weights.argmax()))

    @cached_property
    def weights(self) -> Floats:
        """Importance weights, flattened if need be until a fit has enough points to stand on."""
        count, dim = self.points.shape
        return _tempered(self.log_weights, max(count / 10, 5 * dim))

    @cached_property
    def log_mass(self) -> float:
        """An estimate of the log of the target's integral."""
        peak = self.log_weights.max()
        return peak + np.log(np.exp(self.log_weights - peak).mean())

    @cached_property
    def shares(self) -> Floats:
        """The share of the target that each draw stands for."""
        return np.exp(self.log_weights - self.log_mass) / len(self.points)

    def quantiles(self, quantity: Floats, levels: list[float]) -> Floats:
        """Quantiles under the target of a quantity that is given for each draw."""
        return np.quantile(quantity, levels, weights=self.shares, method="inverted_cdf")

    def resample(self, rng: Generator, count: int) -> tuple[Floats, Floats]:
        """Points that roughly follow the target, with their log densities."""
        weights = _tempered(self.log_weights, count / 4)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        return self.points[chosen], self.values[chosen]


class ImportanceSampler:
    """The draws so far, whatever their proposals."""

    def __init__(self, density: Density, rng: Generator) -> None:
        self.density, self.rng = density, rng
        self._waiting: list[tuple[Proposal, Sample]] = []
        self._counts: list[tuple[Proposal, int]] = []
        self._samples: list[Sample] = []
        self._cover = np.empty(0)

    def draw(self, proposal: Proposal, count: int, balanced: bool = True) -> Sample:
        """A new sample, which also joins the pool if there is room."""
        points = proposal.draw(self.rng, count, balanced)
        offered = proposal.log_density(points)
        # A group of points may cost what its hardest does, so outliers go together.
        order = offered.argsort()
        values = np.empty(count)
        values[order] = self.density(points[order])
        sample = Sample(points, values, values - offered)
        if len(self._waiting) < _MOST_WAITING:
            self._waiting.append((proposal, sample))
        return sample

    def merged(self) -> tuple[Sample, Floats]:
        """All draws as if from the average of their proposals, and that average's log density."""
        fresh = []
        for _, group in groupby(self._waiting, lambda pair: id(pair[0])):
            proposals, samples = zip(*group, strict=True)
            fresh.append((proposals[0], sum(len(sample.points) for sample in samples)))
            self._samples += samples
        points = np.concatenate([sample.points for sample in self._samples])
        values = np.concatenate([sample.values for sample in self._samples])
        if fresh:
            cover = np.append(self._cover, _cover(self._counts, points[len(self._cover) :]))
            self._cover = np.logaddexp(cover, _cover(fresh, points))
        self._counts, self._waiting = self._counts + fresh, []
        cover = self._cover - np.log(len(points))
        return Sample(points, values, values - cover), cover


def _cover(counts: list[tuple[Proposal, int]], points: Floats) -> Floats:
    """The log of the expected number of draws in a unit of volume at each point."""
    cover = np.full(len(points), -np.inf)
    for proposal, count in counts:
        cover = np.logaddexp(cover, np.log(count) + proposal.log_density(points))
    return cover


def efficiency(log_weights: Floats) -> float:
    """Kish's effective sample size, as a fraction of the number of weights."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights**2).sum() / len(weights))


def _tempered(log_weights: Floats, least: float) -> Floats:
    """Weights, raised to a power small enough to leave an effective size of `least`."""
    least = min(least, np.isfinite(log_weights).sum() / 2)
    logs = np.maximum(log_weights - log_weights.max(), -1e300)
    for _ in range(100):
        if efficiency(logs) * len(logs) >= least:
            break
        logs = logs * 0.7
    return np.exp(logs)
