"""Metropolis within Gibbs for groups that each have a normal vector of effects.

Each group's likelihood is roughly normal in its effects, so given the shared unknowns the effects
are roughly mean + root'^-1 w for a standard normal w. The walkers hold w, not the effects. When
the shared unknowns move, all effects then move with them: hardly at all where a group's data are
rich, and in full where they are sparse. This has the best of centred and non-centred updates, and
the guide's errors only cost efficiency.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats
from odecomp.engines.mcmc.hierarchical.guide import Expansion, Guide
from odecomp.numerics import stacked


@dataclass(frozen=True)
class Hierarchy:
    """Effects are (effect, group, walker), and each array in a context ends with the walker."""

    #: points (walker, dim) -> context, log prior, and the effects' mean and covariance.
    shared: Callable[[Floats], tuple[dict[str, Any], Floats, Floats, Floats]]
    #: (context, effects) -> each group's log likelihood, as (group, walker).
    likelihood: Callable[[dict[str, Any], Floats], Floats]
    #: The likelihoods about a point of the shared unknowns.
    expand: Callable[[Floats], Expansion]
    #: (rng, points, effects) -> points after an update that keeps the posterior given the effects,
    #: and changes no likelihood.
    centred: Callable[[Generator, Floats, Floats], Floats] | None = None
    #: About the multiplications in one walker's likelihoods.
    work: float = 1.0


@dataclass(frozen=True)
class Frame:
    """All that follows from the shared unknowns alone. Every array ends with the walker."""

    context: dict[str, Any]
    #: With the normalising constant of the effects' distribution.
    log_prior: Floats
    #: The log determinants of each group's map from w to its effects, and of `spread`.
    log_stretch: Floats
    log_volume: Floats
    mean: Floats
    #: The Cholesky factor of the effects' covariance, and its inverse.
    spread: Floats
    whiten: Floats
    root: Floats
    lifted: Floats

    @classmethod
    def at(cls, model: Hierarchy, guide: Guide, points: Floats) -> "Frame":
        context, log_prior, mean, covariance = model.shared(points)
        q, groups = len(mean), guide.groups
        prior_root = stacked.cholesky(covariance)
        identity = np.repeat(np.eye(q)[:, :, None], len(points), axis=2)
        whiten = stacked.solve_lower(prior_root[:, :, None], identity)
        precision = np.einsum("kiw,kjw->ijw", whiten, whiten)
        information, pull = guide.at(points, precision, (precision * mean).sum(axis=1))
        root = stacked.cholesky(information)
        lifted = stacked.solve_lower(root, pull)
        log_stretch, log_volume = -stacked.log_diagonal(root), stacked.log_diagonal(prior_root)
        log_prior, spread = log_prior - groups * log_volume, prior_root * np.tri(q)[..., None]
        return cls(context, log_prior, log_stretch, log_volume, mean, spread, whiten, root, lifted)

    def drawn(self, normal: Floats) -> Floats:
        """The effects whose standard scores in the population these are."""
        return self.mean[:, None] + np.einsum("ijw,jsw->isw", self.spread, normal)

    def effects(self, w: Floats) -> Floats:
        return stacked.solve_upper(self.root, self.lifted + w)

    def standardised(self, effects: Floats) -> Floats:
        return stacked.times_upper(self.root, effects) - self.lifted

    def exponent(self, effects: Floats) -> Floats:
        """That of the effects' normal distribution, as (group, walker)."""
        white = np.einsum("ijw,jsw->isw", self.whiten, effects - self.mean[:, None])
        return -0.5 * np.einsum("isw,isw->sw", white, white)

    def chosen(self, other: "Frame", take: Bools) -> "Frame":
        context = {
            name: np.where(take, other.context[name], value) if np.ndim(value) else value
            for name, value in self.context.items()
        }
        arrays = list(zip(vars(other).values(), vars(self).values(), strict=True))[1:]
        return Frame(context, *(np.where(take, new, old) for new, old in arrays))
