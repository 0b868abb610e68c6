"""Fitting a proposal by adaptive importance sampling (Cappé and others, 2008)."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.importance import Proposal, Sample, importance_sample
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.transport import TransportMap
from odecomp.engines.target import Undefined

_FINE_EFFICIENCY = 0.8
_NORMAL_DF = 1000.0
_MOST_ROUNDS = 12


@dataclass(frozen=True)
class FirstFit:
    mixture: Mixture
    #: The mixture, or a transport map where that fits better, and draws from it.
    proposal: Proposal
    sample: Sample
    #: No place is known where the target far exceeds the proposal.
    complete: bool = True


def laplace_mixture(modes: Floats, covariances: Floats) -> Mixture:
    return Mixture(np.ones(len(modes)), modes, covariances, 8 + 1.2 * modes.shape[1])


def first_fit(density: Density, rng: Generator, mixture: Mixture, budget: int) -> FirstFit:
    """From the mixture onwards, within about `budget` evaluations."""
    mixture, sample = _improve(density, rng, mixture, density.evaluations + budget)
    if mixture.size == 1 and 0.1 < sample.efficiency <= _FINE_EFFICIENCY:
        warped, better = _warp(density, rng, mixture, sample)
        if better.efficiency > max(sample.efficiency, 0.5):
            return FirstFit(mixture, warped, better)
    return FirstFit(mixture, mixture, sample)


def _improve(
    density: Density, rng: Generator, mixture: Mixture, end: int
) -> tuple[Mixture, Sample]:
    """Draw and refit until the efficiency stops rising."""
    dim = mixture.dim
    count = 8 * (max(512, 48 * dim, dim**2) * (min(mixture.size, 7) + 1) // 16)
    samples: list[Sample] = []
    for _ in range(_MOST_ROUNDS):
        mixture, sample = _narrow(density, rng, mixture, count)
        settled = bool(samples) and not 1.5 * samples[-1].efficiency < sample.efficiency < 0.45
        samples.append(sample)
        good = sample.efficiency > 0.2
        kept = [old for old in samples if old.efficiency > 0.2] if good else [sample]
        mixture = _refit(mixture, np.concatenate([old.points for old in kept]), kept)
        if (settled and (good or len(samples) >= 5)) or density.evaluations > end:
            break
    return mixture, sample


def _refit(mixture: Mixture, points: Floats, samples: list[Sample]) -> Mixture:
    """Fit to the points behind these samples, each of which counts for its effective size."""
    weights = np.concatenate(
        [old.weights * old.weights.sum() / (old.weights**2).sum() for old in samples]
    )
    # With equal weights, balanced draws would leave no noise at all.
    noise = max(1 / weights.sum() - 1 / len(weights), 0)
    return mixture.refit(points, weights, 2).shrunk(mixture, noise)


def _warp(
    density: Density, rng: Generator, mixture: Mixture, sample: Sample
) -> tuple[TransportMap, Sample]:
    """Bend a single component, for as long as that helps. Also returns its last sample.

    It learns from nearly normal draws, whose weights show the target's shape and little else.
    """
    warped = _bend(TransportMap.flat(mixture.with_df(_NORMAL_DF)), sample)
    for _ in range(3):
        before, sample = sample, importance_sample(density, warped, rng, len(sample.points))
        if not sample.efficiency > 0.1:
            break
        warped = _bend(warped, sample)
        if not 1.1 * before.efficiency < sample.efficiency < _FINE_EFFICIENCY:
            break
    return replace(warped, base=warped.base.with_df(8 + 2 * mixture.dim)), sample


def _bend(warped: TransportMap, sample: Sample) -> TransportMap:
    warped = warped.bent(sample.points, sample.values)
    return replace(warped, base=_refit(warped.base, warped.undo(sample.points)[0].T, [sample]))


def _narrow(
    density: Density, rng: Generator, mixture: Mixture, count: int
) -> tuple[Mixture, Sample]:
    """Draw from the mixture, narrowing it for as long as nearly all draws miss the support."""
    for _ in range(30):
        sample = importance_sample(density, mixture.defended(), rng, count)
        inside = sample.points[np.isfinite(sample.values)]
        if len(inside) >= 4:
            return mixture, sample
        if len(inside) and mixture.size == 1:  # narrowing alone never leaves a corner
            mixture = Mixture(mixture.weights, inside[:1], mixture.shapes, mixture.df)
        mixture = mixture.scaled(1 / 4)
    raise Undefined(
        "log_density is finite at the start but almost nowhere near it; "
        "start further inside its support"
    )
