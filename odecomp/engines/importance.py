"""The first fit of the proposal, by rounds of importance sampling."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.density import Density
from odecomp.engines.mixture import Mixture
from odecomp.engines.products import transform
from odecomp.engines.survey import SURPRISE, climb, scout
from odecomp.engines.warp import Warped

Proposal = Mixture | Warped

WIDE_SHARE = 0.04
GOOD_EFFICIENCY = 0.3
_NORMAL_DF = 1000.0
_MOST_ROUNDS = 12
_MOST_SCOUTS = 3


@dataclass(frozen=True)
class Sample:
    """Draws from a proposal, their log densities, and their log importance weights."""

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


@dataclass(frozen=True)
class FirstFit:
    """A mixture, a sample to start walkers from, and a proposal that needs no local moves."""

    mixture: Mixture
    sample: Sample
    sufficient: Proposal | None


def first_fit(
    density: Density, modes: Floats, covariances: Floats, rng: Generator, budget: int
) -> FirstFit:
    """Fit a proposal from the modes outwards, within about `budget` evaluations."""
    end = density.evaluations + budget
    mixture = Mixture(np.ones(len(modes)), modes, covariances, 8 + 1.2 * modes.shape[1])
    mixture, sample = _improve(density, mixture, rng, end)
    strays, heights = scout(density, mixture, sample.log_mass, rng)
    if mixture.size == 1 and sample.efficiency > 0.1 and (len(strays) or sample.efficiency < 0.8):
        warped, better = _warp(density, mixture, sample, rng)
        explained = heights < better.log_mass + warped.log_density(strays) + SURPRISE
        if better.efficiency > max(sample.efficiency, 0.5) and explained.all():
            return FirstFit(mixture, better, warped)
    if len(strays):
        mixture = _with_strays(density, mixture, strays, budget // 8)
        return FirstFit(*_improve(density, mixture, rng, end), None)
    return FirstFit(mixture, sample, mixture if sample.efficiency > GOOD_EFFICIENCY else None)


def _improve(
    density: Density, mixture: Mixture, rng: Generator, end: int
) -> tuple[Mixture, Sample]:
    """Draw and refit until the efficiency stops rising."""
    dim = mixture.dim
    count = 8 * (max(512, 48 * dim, dim**2) * (min(mixture.size, 7) + 1) // 16)
    samples: list[Sample] = []
    for _ in range(_MOST_ROUNDS):
        mixture, sample = _narrow(density, mixture, rng, count)
        settled = bool(samples) and not 1.5 * samples[-1].efficiency < sample.efficiency < 0.45
        samples.append(sample)
        good = sample.efficiency > 0.2
        pool = [old for old in samples if old.efficiency > 0.2] if good else [sample]
        mixture = _refit(mixture, np.concatenate([old.points for old in pool]), pool)
        if (settled and (good or len(samples) >= 5)) or density.evaluations > end:
            break
    return mixture, sample


def _refit(mixture: Mixture, points: Floats, pool: list[Sample]) -> Mixture:
    """Fit to the points behind these samples, each of which counts for its effective size."""
    weights = np.concatenate(
        [old.weights * old.weights.sum() / (old.weights**2).sum() for old in pool]
    )
    # With equal weights, balanced draws would leave no noise at all.
    noise = max(1 / weights.sum() - 1 / len(weights), 0)
    return mixture.refit(points, weights, 2).shrunk(mixture, noise)


def _warp(
    density: Density, mixture: Mixture, sample: Sample, rng: Generator
) -> tuple[Warped, Sample]:
    """Bend a single component, for as long as that helps. Also returns its last sample.

    It learns from nearly normal draws, whose weights show the target's shape and little else.
    """
    warped = _bend(Warped.flat(mixture.with_df(_NORMAL_DF)), sample)
    for _ in range(3):
        before, sample = sample, _sample(density, warped, rng, len(sample.points))
        if not sample.efficiency > 0.1:
            break
        warped = _bend(warped, sample)
        if not 1.1 * before.efficiency < sample.efficiency < 0.8:
            break
    return replace(warped, base=warped.base.with_df(8 + 2 * mixture.dim)), sample


def _bend(warped: Warped, sample: Sample) -> Warped:
    warped = warped.bent(sample.points, sample.values)
    return replace(warped, base=_refit(warped.base, warped.undo(sample.points)[0].T, [sample]))


def _with_strays(density: Density, mixture: Mixture, strays: Floats, budget: int) -> Mixture:
    """Add a component for each of the first few places that scouts found."""
    effort = min(budget, 1000 + 10 * mixture.dim**2)
    white = transform(mixture.inverse_roots[0], (strays - mixture.means[0]).T).T
    for _ in range(_MOST_SCOUTS):
        mean, shape = climb(density, strays[0], mixture.roots[0], effort)
        mixture = mixture.joined(mean[None], shape[None], 1 / (mixture.size + 1), mixture.df[0])
        # The next climb starts well away from this one.
        apart = np.linalg.norm(white - white[0], axis=1) > np.linalg.norm(white[0])
        if not apart.any():
            break
        strays, white = strays[apart], white[apart]
    return mixture


def _sample(density: Density, proposal: Proposal, rng: Generator, count: int) -> Sample:
    points = proposal.draw(rng, count, balanced=True)
    values = density(points)
    return Sample(points, values, values - proposal.log_density(points))


def _narrow(
    density: Density, mixture: Mixture, rng: Generator, count: int
) -> tuple[Mixture, Sample]:
    """Draw from the mixture, narrowing it for as long as nearly all draws miss the support."""
    for _ in range(30):
        sample = _sample(density, mixture.defended(WIDE_SHARE), rng, count)
        inside = sample.points[np.isfinite(sample.values)]
        if len(inside) >= 4:
            return mixture, sample
        if len(inside) and mixture.size == 1:  # narrowing alone never leaves a corner
            mixture = Mixture(mixture.weights, inside[:1], mixture.shapes, mixture.df)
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
