"""The first fit of the proposal, by rounds of importance sampling."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.density import Density
from odecomp.engines.mixture import Mixture
from odecomp.engines.survey import climb, scout

WIDE_SHARE = 0.04
_MOST_ROUNDS = 12
_MOST_SCOUTS = 3


@dataclass(frozen=True)
class Sample:
    """Draws from a proposal, their log densities, and their log importance weights."""

    points: Floats
    values: Floats
    log_weights: Floats

    @property
    def efficiency(self) -> float:
        """The effective fraction of the draws."""
        # The largest weight is left out: it is luck more than anything, and is refitted anyway.
        return efficiency(np.delete(self.log_weights, self.log_weights.argmax()))

    @property
    def log_mass(self) -> float:
        """An estimate of the log of the target's integral."""
        peak = self.log_weights.max()
        return peak + np.log(np.exp(self.log_weights - peak).mean())

    def resample(self, rng: Generator, count: int) -> tuple[Floats, Floats]:
        """Points that roughly follow the target, with their log densities."""
        weights = _tempered(self.log_weights, count / 4)
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        return self.points[chosen], self.values[chosen]


def efficiency(log_weights: Floats) -> float:
    """Kish's effective sample size, as a fraction of the number of weights."""
    weights = np.exp(log_weights - log_weights.max())
    return float(weights.sum() ** 2 / (weights**2).sum() / len(weights))


def first_fit(
    density: Density, modes: Floats, covariances: Floats, rng: Generator, budget: int
) -> tuple[Mixture, Sample, Floats]:
    """A mixture fitted from the modes, its last sample, and far points that it had missed."""
    end = density.evaluations + budget
    df = 8.0 + 1.2 * modes.shape[1]
    mixture = Mixture(np.ones(len(modes)), modes, covariances, df)
    mixture, sample = _improve(density, mixture, rng, end)
    strays = scout(density, mixture, sample.log_mass, rng)
    unexplained = strays
    for _ in range(_MOST_SCOUTS):
        if not len(unexplained) or density.evaluations > end:
            break
        effort = min(budget // 8, 1000 + 10 * mixture.dim**2)
        mean, shape = climb(density, unexplained[0], mixture.roots[0], effort)
        mixture = mixture.joined(mean[None], shape[None], 1 / (mixture.size + 1), df)
        # The next climb starts well away from this one.
        offsets = unexplained - unexplained[0]
        reach = np.linalg.norm(mixture.inverse_roots[0] @ (unexplained[0] - mixture.means[0]))
        apart = np.linalg.norm(np.einsum("ij,nj->ni", mixture.inverse_roots[0], offsets), axis=1)
        unexplained = unexplained[apart > reach]
    if len(strays):
        mixture, sample = _improve(density, mixture, rng, end)
    return mixture, sample, strays


def _improve(
    density: Density, mixture: Mixture, rng: Generator, end: int
) -> tuple[Mixture, Sample]:
    """Draw and refit until the efficiency stops rising."""
    dim = mixture.dim
    count = 8 * (max(512, 48 * dim, dim**2) * (min(mixture.size, 7) + 1) // 16)
    samples: list[Sample] = []
    for _ in range(_MOST_ROUNDS):
        mixture, sample = _sample(density, mixture, rng, count)
        settled = bool(samples) and sample.efficiency < 1.5 * samples[-1].efficiency
        samples.append(sample)
        good = sample.efficiency > 0.2
        pool = [old for old in samples if old.efficiency > 0.2] if good else [sample]
        weights = [_tempered(old.log_weights, max(count / 10, 5 * dim)) for old in pool]
        # Each round counts for its effective size.
        pooled = np.concatenate([part * part.sum() / (part**2).sum() for part in weights])
        mixture = mixture.refit(np.concatenate([old.points for old in pool]), pooled, 2)
        if (settled and (good or len(samples) >= 5)) or density.evaluations > end:
            break
    return mixture, sample


def _sample(
    density: Density, mixture: Mixture, rng: Generator, count: int
) -> tuple[Mixture, Sample]:
    """Draw from the mixture, narrowing it for as long as nearly all draws miss the support."""
    for _ in range(30):
        proposal = mixture.defended(WIDE_SHARE)
        points = proposal.draw(rng, count, balanced=True)
        values = density(points)
        if np.isfinite(values).sum() >= 4:
            return mixture, Sample(points, values, values - proposal.log_density(points))
        mixture = mixture.scaled(1 / 4)
    raise ValueError(
        "log_density is finite at the start but almost nowhere near it; "
        "start further inside its support"
    )


def _tempered(log_weights: Floats, least: float) -> Floats:
    """Weights, raised to a power small enough to leave an effective size of `least`."""
    least = min(least, np.isfinite(log_weights).sum() / 2)
    logs = np.maximum(log_weights - log_weights.max(), -1e300)
    for _ in range(100):
        if efficiency(logs) * len(logs) >= least:
            break
        logs = logs * 0.7
    return np.exp(logs)
