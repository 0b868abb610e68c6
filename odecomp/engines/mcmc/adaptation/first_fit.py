"""The first fit of the proposal, by rounds of importance sampling."""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.importance import (
    WIDE_SHARE,
    ImportanceSampler,
    Proposal,
    Sample,
)
from odecomp.engines.mcmc.adaptation.mixture_growth import mend
from odecomp.engines.mcmc.adaptation.survey import SURPRISE, climb, scout
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.products import transform
from odecomp.engines.mcmc.proposals.transport import TransportMap
from odecomp.engines.target import Undefined

GOOD_EFFICIENCY = 0.3
_CLOSE_EFFICIENCY = 0.75
_FINE_EFFICIENCY = 0.8
_NORMAL_DF = 1000.0
_MOST_ROUNDS = 12
_MOST_CLIMBS = 3
_NEGLIGIBLE = -12.0  # the log of a share of the target


@dataclass(frozen=True)
class FirstFit:
    """A mixture, a sample to start walkers from, and a proposal that needs no local moves."""

    mixture: Mixture
    sample: Sample
    sufficient: Proposal | None


def first_fit(pool: ImportanceSampler, modes: Floats, covariances: Floats, budget: int) -> FirstFit:
    """Fit a proposal from the modes outwards, within about `budget` evaluations."""
    end = pool.density.evaluations + budget
    mixture = Mixture(np.ones(len(modes)), modes, covariances, 8 + 1.2 * modes.shape[1])
    mixture, sample = _improve(pool, mixture, end)
    strays, heights, level = scout(pool.density, mixture, sample.log_mass, pool.rng)
    if sample.efficiency > _FINE_EFFICIENCY and not len(strays):
        return FirstFit(mixture, sample, mixture)
    proposal = TransportMap.plain(mixture)
    if mixture.size == 1 and sample.efficiency > 0.1:
        warped, better = _warp(pool, mixture, sample)
        if better.efficiency > max(sample.efficiency, 0.5):
            proposal, sample = warped, better
    missed = heights > sample.log_mass + proposal.log_density(strays) + SURPRISE
    # Where no ellipse fits, any stray may lead somewhere. Otherwise most lie in mere tails.
    leads = missed & (level | (sample.efficiency < GOOD_EFFICIENCY))
    wider = _with_peaks(pool, mixture, sample.log_mass, strays[leads], budget // 8)
    if wider.size > mixture.size:
        mixture, sample = _improve(pool, wider, end)
        proposal = TransportMap.plain(mixture)
    if not sample.efficiency > (_CLOSE_EFFICIENCY if _is_thin(pool) else GOOD_EFFICIENCY):
        return FirstFit(mixture, sample, None)
    mended = mend(pool, proposal, np.column_stack([strays, heights]), end)
    return FirstFit(mixture, pool.merged()[0], mended)


def _is_thin(pool: ImportanceSampler) -> bool:
    """Whether the target fills little of the ellipse around it, going by its entropy.

    Patches on a thin, curved ridge can look complete while its far ends are still missing.
    """
    sample = pool.merged()[0]
    inside = np.isfinite(sample.values)
    entropy = sample.log_mass - np.average(sample.values[inside], weights=sample.shares[inside])
    shape = Mixture.fit(sample.points, sample.weights, _NORMAL_DF).shapes[0]
    return bool((np.linalg.slogdet(2 * np.pi * shape)[1] + len(shape)) / 2 - entropy > 0.9)


def _improve(pool: ImportanceSampler, mixture: Mixture, end: int) -> tuple[Mixture, Sample]:
    """Draw and refit until the efficiency stops rising."""
    dim = mixture.dim
    count = 8 * (max(512, 48 * dim, dim**2) * (min(mixture.size, 7) + 1) // 16)
    samples: list[Sample] = []
    for _ in range(_MOST_ROUNDS):
        mixture, sample = _narrow(pool, mixture, count)
        settled = bool(samples) and not 1.5 * samples[-1].efficiency < sample.efficiency < 0.45
        samples.append(sample)
        good = sample.efficiency > 0.2
        kept = [old for old in samples if old.efficiency > 0.2] if good else [sample]
        mixture = _refit(mixture, np.concatenate([old.points for old in kept]), kept)
        if (settled and (good or len(samples) >= 5)) or pool.density.evaluations > end:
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


def _warp(pool: ImportanceSampler, mixture: Mixture, sample: Sample) -> tuple[TransportMap, Sample]:
    """Bend a single component, for as long as that helps. Also returns its last sample.

    It learns from nearly normal draws, whose weights show the target's shape and little else.
    """
    warped = _bend(TransportMap.flat(mixture.with_df(_NORMAL_DF)), sample)
    for _ in range(3):
        before, sample = sample, pool.draw(warped, len(sample.points))
        if not sample.efficiency > 0.1:
            break
        warped = _bend(warped, sample)
        if not 1.1 * before.efficiency < sample.efficiency < _FINE_EFFICIENCY:
            break
    return replace(warped, base=warped.base.with_df(8 + 2 * mixture.dim)), sample


def _bend(warped: TransportMap, sample: Sample) -> TransportMap:
    warped = warped.bent(sample.points, sample.values)
    return replace(warped, base=_refit(warped.base, warped.undo(sample.points)[0].T, [sample]))


def _with_peaks(
    pool: ImportanceSampler, mixture: Mixture, log_mass: float, strays: Floats, budget: int
) -> Mixture:
    """Climb from the first few strays, and add a component for each new peak that has any mass."""
    effort = min(budget, 1000 + 10 * mixture.dim**2)
    white = transform(mixture.inverse_roots[0], (strays - mixture.means[0]).T).T
    for _ in range(_MOST_CLIMBS):
        if not len(strays):
            break
        mean, shape = climb(pool.density, strays[0], mixture.roots[0], effort)
        height = pool.density(mean[None])[0] - log_mass
        share = height + np.linalg.slogdet(2 * np.pi * shape)[1] / 2
        if share > _NEGLIGIBLE and height > mixture.log_density(mean[None])[0] + 1:
            mixture = mixture.joined(mean[None], shape[None], 1 / (mixture.size + 1), mixture.df[0])
        # The next climb starts well away from this one.
        apart = np.linalg.norm(white - white[0], axis=1) > np.linalg.norm(white[0])
        strays, white = strays[apart], white[apart]
    return mixture


def _narrow(pool: ImportanceSampler, mixture: Mixture, count: int) -> tuple[Mixture, Sample]:
    """Draw from the mixture, narrowing it for as long as nearly all draws miss the support."""
    for _ in range(30):
        sample = pool.draw(mixture.defended(WIDE_SHARE), count)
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
