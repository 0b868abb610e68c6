"""New typical values, spreads and correlations given the subjects' effects.

This needs no curve. Each `vary` statement's are drawn from their normal-inverse-Wishart posterior
under Jeffreys' prior, and accepted by the ratio of the true prior to that one. Where the medians
or the spreads are not free, the others are drawn given those.
"""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats, Ints
from odecomp.inference.parameters.effects import Effects
from odecomp.inference.parameters.space import Space
from odecomp.language.model import Block
from odecomp.numerics import stacked
from odecomp.parameters import partial_name, sd_name
from odecomp.simulation.effects import from_scale


@dataclass(frozen=True)
class _Update:
    """What is drawn for one block: its medians, its spreads and correlations, or both."""

    block: Block
    medians: bool
    spreads: bool
    #: The coordinates that change.
    columns: list[int]
    #: (name, copy): where the block's effects lie in a subject's vector.
    at: Ints


class Centred:
    """`Hierarchy.centred`, for the unknowns whose priors stand apart from all others."""

    def __init__(self, space: Space, effects: Effects) -> None:
        self._space, self._effects = space, effects
        bounds = [bound for c in space.coordinates for bound in (*c.above, *c.below)]
        tied = {s.name for margin in (*bounds, *space.constraints) for s in margin.free_symbols}
        free, self._updates = set(space.names) - tied, []
        for block in space.blocks:
            copies = [names for other, names in effects.groups if other == block]
            at = np.array([list(map(effects.varying.index, names)) for names in copies]).T
            medians, spreads = free >= set(block.names), free >= set(_spread_names(block))
            names = [*block.names] * medians + _spread_names(block) * spreads
            if names and len(block.names) < effects.subjects * len(copies):
                columns = list(map(space.names.index, names))
                self._updates.append(_Update(block, medians, spreads, columns, at))

    def __call__(self, rng: Generator, points: Floats, vectors: Floats) -> Floats:
        space, effects = self._space, self._effects
        values, prior = space.evaluate(points)
        tries, odds = np.repeat(points[None], len(self._updates), axis=0), []
        for tried, update in zip(tries, self._updates, strict=True):
            drawn = _drawn(rng, update, effects, values, vectors)
            for i in update.columns:
                tried[:, i] = space.coordinates[i].free(drawn[space.names[i]], values)
            odds.append(
                self._log_jeffreys(update, points, values)
                - self._log_jeffreys(update, tried, values | drawn)
            )
        priors = space.evaluate(tries.reshape(-1, space.size))[1].reshape(tries.shape[:2])
        points = points.copy()
        for tried, update, new, log_odds in zip(tries, self._updates, priors, odds, strict=True):
            take = new - prior + log_odds > -rng.standard_exponential(len(points))
            columns = update.columns
            points[:, columns] = np.where(take[:, None], tried[:, columns], points[:, columns])
        return points

    def _log_jeffreys(self, update: _Update, points: Floats, values: dict[str, Any]) -> Floats:
        """Jeffreys' prior as a density over the coordinates that change."""
        coordinates, block = self._space.coordinates, update.block
        total: Any = sum(coordinates[i].log_slope(points[:, i], values) for i in update.columns)
        for name, scale in zip(block.names, block.scales, strict=True):
            if update.medians and scale != "plain":
                x = values[name]
                total = total - np.log(x if scale == "log" else x * (1 - x))
            total = total - np.log(values[sd_name(name)])
        for (j, first), (_, second) in combinations(enumerate(block.names), 2):
            total = total - (j + 3) / 2 * np.log1p(-(values[partial_name(first, second)] ** 2))
        return total


def _spread_names(block: Block) -> list[str]:
    partials = [partial_name(*pair) for pair in combinations(block.names, 2)]
    return [*map(sd_name, block.names), *partials]


def _drawn(
    rng: Generator, update: _Update, effects: Effects, values: dict[str, Any], vectors: Floats
) -> dict[str, Floats]:
    """The block's values given vectors as (effect, subject, walker)."""
    block, first, walkers = update.block, update.at[:, 0], vectors.shape[2]
    m, units = len(first), effects.units[first, None]
    own = vectors[update.at].reshape(m, -1, walkers) * units[..., None]
    count, mean = own.shape[1], own.mean(axis=1)
    if not (update.medians and update.spreads):
        means, covariances = effects.distribution(values, walkers)
        mean = mean if update.medians else means[first] * units
    drawn: dict[str, Floats] = {}
    if update.spreads:
        factor = _inverse_wishart(rng, own - mean[:, None], count - update.medians)
        drawn |= _spreads(block, np.einsum("kiw,kjw->ijw", factor, factor))
    else:
        root = stacked.cholesky(covariances[np.ix_(first, first)]) * np.tri(m)[..., None]
        factor = root.swapaxes(0, 1) * units
    if update.medians:
        mean += np.einsum("kiw,kw->iw", factor, rng.standard_normal((m, walkers))) / np.sqrt(count)
        drawn |= dict(zip(block.names, map(from_scale, block.scales, mean), strict=True))
    return drawn


def _inverse_wishart(rng: Generator, apart: Floats, freedom: int) -> Floats:
    """A factor F of the covariance F'F, given (effect, copy, walker), by Bartlett's method."""
    m, _, walkers = apart.shape
    scatter = stacked.cholesky(np.einsum("isw,jsw->ijw", apart, apart)) * np.tri(m)[..., None]
    bartlett = rng.standard_normal((m, m, walkers))
    for j in range(m):
        bartlett[j, j] = np.sqrt(rng.chisquare(freedom - j, walkers))
    return stacked.solve_lower(bartlett[:, :, None], scatter.swapaxes(0, 1))


def _spreads(block: Block, covariance: Floats) -> dict[str, Floats]:
    found, root = {}, stacked.cholesky(covariance)
    for i, name in enumerate(block.names):
        found[sd_name(name)] = np.sqrt(covariance[i, i])
        for j, first in enumerate(block.names[:i]):
            left = (root[i, j : i + 1] ** 2).sum(axis=0)
            found[partial_name(first, name)] = root[i, j] / np.sqrt(left)
    return found
