"""Draws from proposals, with their importance weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.transport import TransportMap

Proposal = Mixture | TransportMap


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

    def resample(self, rng: Generator, count: int) -> tuple[Floats, Floats]:
        """Points that roughly follow the target, with their log densities."""
        weights = _tempered(self.log_weights, count / 4)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        return self.points[chosen], self.values[chosen]


def importance_sample(
    density: Density, proposal: Proposal, rng: Generator, count: int, balanced: bool = True
) -> Sample:
    points = proposal.draw(rng, count, balanced)
    offered = proposal.log_density(points)
    # A group of points may cost what its hardest does, so outliers go together.
    order, values = offered.argsort(), np.empty(count)
    values[order] = density(points[order])
    return Sample(points, values, values - offered)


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
