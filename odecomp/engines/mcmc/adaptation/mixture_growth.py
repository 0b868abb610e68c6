"""Mend a proposal that fits the bulk of the target, by adding components where it is too low.

A point's *neglect* is the log of target over proposal, both normalised.
"""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.adaptation.importance import (
    WIDE_SHARE,
    ImportanceSampler,
    Proposal,
    Sample,
    efficiency,
)
from odecomp.engines.mcmc.adaptation.ridges import follow_ridges
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.products import transform
from odecomp.engines.mcmc.proposals.transport import TransportMap

_NEGLECTED = np.log(5)
_TOLERATED = 0.003  # the share of the target that may be neglected
_MOST_ROUNDS = 14
_MOST_COMPONENTS = 32
_LEAST_WEIGHT = 0.01


def mend(
    pool: ImportanceSampler, proposal: Proposal, strays: Floats, end: int, least_rounds: int = 0
) -> TransportMap | None:
    """Patch, draw and refit until next to nothing is neglected, or else None.

    `strays` are rows of a point and its log density, from outside the pool. Gives up after about
    `end` evaluations.
    """
    if isinstance(proposal, Mixture):
        proposal = TransportMap.plain(proposal)
    sample, dim = pool.merged()[0], proposal.dim
    low, lowest = sample.quantiles(sample.values, [0.1, 0.002])
    floor = lowest - 4
    strays = np.vstack([strays[strays[:, -1] > floor], follow_ridges(pool, sample, floor)])
    allowance = _allowance(sample, strays, low)
    for turn in range(_MOST_ROUNDS):
        guarded = proposal.defended(WIDE_SHARE)
        neglect = sample.values - sample.log_mass - guarded.log_density(sample.points)
        # In many dimensions all weights are uneven, and no patch can help that.
        middle, upper = sample.quantiles(neglect, [0.5, 0.84])
        ordinary = np.clip(middle + 2.9 * (upper - middle), _NEGLECTED, _NEGLECTED + dim / 20)
        lacking = sample.shares * (neglect > ordinary)
        excess = strays[:, -1] - sample.log_mass - guarded.log_density(strays[:, :-1])
        excess -= ordinary + allowance
        # Each round asks for less, since a fair proposal still beats local moves.
        tolerated = _TOLERATED * (1 + max(turn - 2, 0) / 2)
        if lacking.sum() < tolerated and not (excess > turn / 6).any() and turn >= least_rounds:
            return proposal
        hopeless = turn > 3 and lacking.sum() > 20 * _TOLERATED
        if hopeless or pool.density.evaluations > end or turn == _MOST_ROUNDS - 1:
            break
        needs = np.append(excess, lacking / _TOLERATED)
        order = np.argsort(-needs)[: np.count_nonzero(needs > 0)]
        seeds = np.vstack([strays[:, :-1], sample.points])[order]
        proposal = replace(proposal, base=_patched(proposal.base, proposal.undo(seeds)[0].T))
        proposal, sample = _learn(pool, proposal)
    return None


def _allowance(sample: Sample, strays: Floats, low: float) -> Floats:
    """The further neglect that each stray may suffer.

    The deeper it is below `low`, the less mass it stands for. But the further out it is in any
    coordinate, the more that mass adds to a variance.
    """
    left, middle, right = np.array(
        [sample.quantiles(x, [0.16, 0.5, 0.84]) for x in sample.points.T]
    ).T
    reach = (2 * np.abs(strays[:, :-1] - middle) / (right - left + 1e-300)).max(axis=1)
    depth = np.maximum(low - strays[:, -1], 0)
    return 1 + depth * np.clip(0.7 * (6 / reach) ** 4, 0.1, 0.7)


def _learn(pool: ImportanceSampler, proposal: TransportMap) -> tuple[TransportMap, Sample]:
    """Draw once more, and refit to the whole pool, which is also returned."""
    base = proposal.base
    # The small components are the ones with most to learn, so they get more than their share.
    wider = 1 + min(0.45, 3.5 / base.dim)
    even = Mixture(base.weights + 1 / base.size, base.means, wider * base.shapes, base.df)
    count = 64 * max(12, base.dim)
    pool.draw(replace(proposal, base=even.defended(WIDE_SHARE)), count)
    sample, cover = pool.merged()
    # A large pool is thinned, sparing the draws that stand for much.
    chances = np.minimum(5 * count * np.maximum(sample.shares, 1 / len(cover)), 1)
    kept = pool.rng.random(len(cover)) < chances
    y, log_stretch = proposal.undo(sample.points[kept])
    heights = sample.values[kept] - sample.log_mass + log_stretch
    cover = cover[kept] + log_stretch + np.log(chances[kept] / kept.mean())
    for _ in range(3):
        base = _refit(base, y.T, heights, cover)
    return replace(proposal, base=base), sample


def _patched(base: Mixture, seeds: Floats) -> Mixture:
    """Add a component for each of the first few seeds that lie apart, stretched towards it."""
    for _ in range(min(3, _MOST_COMPONENTS - base.size)):
        if not len(seeds):
            break
        white = transform(base.inverse_roots, seeds.T - base.means[:, :, None])
        owner = (white[:, :, 0] ** 2).sum(axis=1).argmin()
        white, offset = white[owner].T, seeds[0] - base.means[owner]
        shape = base.shapes[owner] + np.outer(offset, offset) / 12
        base = base.joined((seeds[0] - offset / 4)[None], shape[None], 0.02, 8 + base.dim)
        seeds = seeds[np.linalg.norm(white - white[0], axis=1) > np.linalg.norm(white[0])]
    return base


def _refit(base: Mixture, points: Floats, heights: Floats, cover: Floats) -> Mixture:
    """One step of EM, for normalised log densities at points drawn with log density `cover`.

    A fit of the mixture to itself from the same points has nearly the same noise, so only the
    difference between the two fits is applied.
    """
    offered = base.defended(WIDE_SHARE).log_density(points)
    own = np.exp(offered - cover)
    # Leaning towards the neglected places shortens the longest waits.
    leaning = np.minimum(0.4 * (heights - offered), 2)
    wanted = np.minimum(np.exp(heights - cover + leaning), len(points) / 100)
    fit, noise = (base.refit(points, weights, 1, len(points) / 2) for weights in (wanted, own))
    change = base.inverse_roots @ fit.roots @ noise.inverse_roots @ base.roots
    turn, stretch, _ = np.linalg.svd(change)
    # With many dimensions, most directions change by chance alone.
    counts = fit.weights * efficiency(np.log(wanted)) * len(points)
    chance = np.sqrt(max(base.dim - 8, 0) / counts)
    logs = np.log(stretch)
    stretch = np.exp(logs * (np.abs(logs) > chance[:, None]))
    roots = base.roots @ turn * stretch.clip(0.6, 1.6)[:, None]
    weights = np.maximum(base.weights * fit.weights / noise.weights, _LEAST_WEIGHT)
    return Mixture(weights, base.means + fit.means - noise.means, roots @ roots.mT, base.df)
