"""New typical values, spreads and correlations given the subjects' effects.

This needs no curve. Each `vary` statement's are drawn from their normal-inverse-Wishart posterior
under Jeffreys' prior, and accepted by the ratio of the true prior to that one.
"""

from itertools import combinations
from typing import Any

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.inference.parameters.effects import Effects
from odecomp.inference.parameters.space import Space
from odecomp.language.model import Block
from odecomp.numerics import stacked
from odecomp.parameters import partial_name, sd_name
from odecomp.simulation.effects import from_scale


class Centred:
    """`Hierarchy.centred`, for the blocks whose priors stand apart from all other unknowns."""

    def __init__(self, space: Space, effects: Effects) -> None:
        self._space, self._effects = space, effects
        bounds = [bound for c in space.coordinates for bound in (*c.above, *c.below)]
        tied = {s.name for margin in (*bounds, *space.constraints) for s in margin.free_symbols}
        self._blocks = {
            block: [space.names.index(name) for name in _names(block)]
            for block in effects.blocks
            if set(space.names) - tied >= set(_names(block)) and len(block.names) < effects.subjects
        }

    def __call__(self, rng: Generator, points: Floats, vectors: Floats) -> Floats:
        space, effects = self._space, self._effects
        values, prior = space.evaluate(points)
        tries, odds = np.repeat(points[None], len(self._blocks), axis=0), []
        for tried, (block, columns) in zip(tries, self._blocks.items(), strict=True):
            at = [effects.varying.index(name) for name in block.names]
            drawn = _drawn(rng, block, vectors[at] * effects.units[at, None, None])
            for i in columns:
                tried[:, i] = space.coordinates[i].free(drawn[space.names[i]], values)
            odds.append(
                self._log_jeffreys(block, points, values)
                - self._log_jeffreys(block, tried, values | drawn)
            )
        priors = space.evaluate(tries.reshape(-1, space.size))[1].reshape(tries.shape[:2])
        points = points.copy()
        for tried, columns, new, log_odds in zip(
            tries, self._blocks.values(), priors, odds, strict=True
        ):
            take = new - prior + log_odds > -rng.standard_exponential(len(points))
            points[:, columns] = np.where(take[:, None], tried[:, columns], points[:, columns])
        return points

    def _log_jeffreys(self, block: Block, points: Floats, values: dict[str, Any]) -> Floats:
        """Jeffreys' prior as a density over the block's coordinates."""
        coordinates = self._space.coordinates
        total: Any = sum(
            coordinates[i].log_slope(points[:, i], values) for i in self._blocks[block]
        )
        for name, scale in zip(block.names, block.scales, strict=True):
            x = values[name]
            run = 1 if scale == "plain" else x if scale == "log" else x * (1 - x)
            total = total - np.log(run * values[sd_name(name)])
        for (j, first), (_, second) in combinations(enumerate(block.names), 2):
            total = total - (j + 3) / 2 * np.log1p(-(values[partial_name(first, second)] ** 2))
        return total


def _names(block: Block) -> list[str]:
    partials = [partial_name(*pair) for pair in combinations(block.names, 2)]
    return [*block.names, *(sd_name(name) for name in block.names), *partials]


def _drawn(rng: Generator, block: Block, effects: Floats) -> dict[str, Floats]:
    """The block's values given (effect, subject, walker), by Bartlett's decomposition."""
    m, subjects, walkers = effects.shape
    mean = effects.mean(axis=1)
    apart = effects - mean[:, None]
    scatter = stacked.cholesky(np.einsum("isw,jsw->ijw", apart, apart)) * np.tri(m)[..., None]
    bartlett = rng.standard_normal((m, m, walkers))
    for j in range(m):
        bartlett[j, j] = np.sqrt(rng.chisquare(subjects - 1 - j, walkers))
    factor = stacked.solve_lower(bartlett[:, :, None], scatter.swapaxes(0, 1))
    mean += np.einsum("kiw,kw->iw", factor, rng.standard_normal((m, walkers))) / np.sqrt(subjects)
    covariance = np.einsum("kiw,kjw->ijw", factor, factor)

    drawn, root = {}, stacked.cholesky(covariance)
    for i, (name, scale) in enumerate(zip(block.names, block.scales, strict=True)):
        drawn[name], drawn[sd_name(name)] = from_scale(scale, mean[i]), np.sqrt(covariance[i, i])
        for j, first in enumerate(block.names[:i]):
            left = (root[i, j : i + 1] ** 2).sum(axis=0)
            drawn[partial_name(first, name)] = root[i, j] / np.sqrt(left)
    return drawn
