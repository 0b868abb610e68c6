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

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.mcmc.proposals.flow import student_step
from odecomp.numerics import stacked

#: Degrees of freedom of the effects' proposals, whose tails must outlast those of their target.
_DF = 12.0
#: Where a likelihood levels off, effects go far out, and only wide proposals bring them back.
_WIDE_SHARE, _WIDTH, _WIDE_DF = 0.1, 1.4, 3.0


@dataclass(frozen=True)
class Hierarchy:
    """Effects are (effect, group, walker), and each array in a context ends with the walker."""

    #: points (walker, dim) -> context, log prior, and the effects' mean and covariance.
    shared: Callable[[Floats], tuple[dict[str, Any], Floats, Floats, Floats]]
    #: (context, effects) -> each group's log likelihood, as (group, walker).
    likelihood: Callable[[dict[str, Any], Floats], Floats]
    #: Which shared unknowns are scales, and so set how well the others are known.
    scales: Bools
    #: Sets of shared unknowns to move on their own, when moving all at once seldom succeeds.
    blocks: tuple[Ints, ...]
    #: (rng, points, effects) -> points after an update that keeps the posterior given the effects,
    #: and changes no likelihood.
    centred: Callable[[Generator, Floats, Floats], Floats] | None = None
    #: The cost of one group's likelihood, where 1 is a small linear model with ten rows.
    work: float = 1.0


@dataclass(frozen=True)
class Guide:
    """Each group's log likelihood as k (v' (pull - cross d) - v' information v / 2).

    Here d is the `measure` of the shared unknowns less that of `point`, and k = exp(sharpening @ d)
    follows the noise.
    """

    point: Floats
    measure: Callable[[Floats], Floats]
    information: Floats
    pull: Floats
    #: (effect, group, dim).
    cross: Floats
    sharpening: Floats

    def moved(self, points: Floats) -> Floats:
        """Each point's d, as (dim, walker)."""
        return (self.measure(points) - self.measure(self.point)).T


@dataclass(frozen=True)
class Frame:
    """All that follows from the shared unknowns alone. Every array ends with the walker."""

    context: dict[str, Any]
    #: With the normalising constant of the effects' distribution.
    log_prior: Floats
    #: The log determinant of the map from w to the effects.
    log_stretch: Floats
    mean: Floats
    whiten: Floats
    root: Floats
    lifted: Floats

    @classmethod
    def at(cls, model: Hierarchy, guide: Guide, points: Floats) -> "Frame":
        context, log_prior, mean, covariance = model.shared(points)
        q, groups = guide.pull.shape
        prior_root = stacked.cholesky(covariance)
        identity = np.repeat(np.eye(q)[:, :, None], len(points), axis=2)
        whiten = stacked.solve_lower(prior_root[:, :, None], identity)
        precision = np.einsum("kiw,kjw->ijw", whiten, whiten)
        moved = guide.moved(points)
        sharp = np.exp(guide.sharpening @ moved)
        root = stacked.cholesky(_scaled_sum(guide.information, sharp, precision))
        pull = _scaled_sum(guide.pull, sharp, (precision * mean).sum(axis=1))
        if guide.cross.any():
            pull -= np.einsum("isd,dw->isw", guide.cross, moved * sharp)
        lifted = stacked.solve_lower(root, pull)
        log_prior = log_prior - groups * stacked.log_diagonal(prior_root)
        log_stretch = -stacked.log_diagonal(root).sum(axis=0)
        return cls(context, log_prior, log_stretch, mean, whiten, root, lifted)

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


def _scaled_sum(by_group: Floats, factor: Floats, by_walker: Floats) -> Floats:
    """by_group factor + by_walker. A product is far faster than broadcasting over few walkers."""
    left, right = np.ones((*by_group.shape, 2)), np.empty((*by_walker.shape[:-1], 2, len(factor)))
    left[..., 0], right[..., 0, :], right[..., 1, :] = by_group, factor, by_walker
    return left @ right


class Team:
    """Walkers that advance together."""

    def __init__(self, model: Hierarchy, guide: Guide, points: Floats, rng: Generator) -> None:
        self.model, self.guide, self.rng, self.points = model, guide, rng, points
        self._frame = Frame.at(model, guide, points)
        self.w: Floats = np.zeros(self._frame.lifted.shape)
        self.effects, self._density = self._evaluate(self._frame, self.w)
        #: For each group, how local its proposals are.
        self.group_rho = np.zeros((len(self._density), 1))

    @property
    def log_density(self) -> Floats:
        return self._frame.log_prior + self._frame.log_stretch + self._density.sum(axis=0)

    def guide_errors(self) -> Floats:
        """Each group's log likelihood less its guide's, but for terms in the shared unknowns."""
        return self._density + 0.5 * np.einsum("isw,isw->sw", self.w, self.w)

    def _evaluate(self, frame: Frame, w: Floats) -> tuple[Floats, Floats]:
        effects = frame.effects(w)
        density = self.model.likelihood(frame.context, effects) + frame.exponent(effects)
        return effects, np.fmax(density, -np.inf)

    def move_groups(self) -> None:
        """An autoregressive step for every group at once."""
        rng, shape = self.rng, self._density.shape
        rho = self.group_rho * (rng.random(shape[1]) < 0.7) if self.group_rho.any() else 0.0
        wide = rng.random(shape[1]) < _WIDE_SHARE
        width = np.where(wide, _WIDTH, 1.0)
        w, odds = student_step(rng, self.w / width, rho, np.where(wide, _WIDE_DF, _DF))
        w *= width
        effects, density = self._evaluate(self._frame, w)
        take = density - self._density + odds > -rng.standard_exponential(shape)
        self.w, self.effects = np.where(take, w, self.w), np.where(take, effects, self.effects)
        self._density = np.where(take, density, self._density)

    def move_shared(self, points: Floats, odds: Floats, held: Bools) -> Floats:
        """Try `points`, whose Hastings ratios have the logs `odds`, and return the logs of the
        whole ratios. Walkers that are `held` keep their effects, and the others their w."""
        frame, w = Frame.at(self.model, self.guide, points), self.w
        if holding := held.any():
            w = np.where(held, frame.standardised(self.effects), w)
        effects, density = self._evaluate(frame, w)
        log_stretch = np.where(held, self._frame.log_stretch, frame.log_stretch)
        gain = frame.log_prior + log_stretch + density.sum(axis=0) - self.log_density + odds
        take = gain > -self.rng.standard_exponential(len(points))
        self.points = np.where(take[:, None], points, self.points)
        self._frame = self._frame.chosen(frame, take)
        self.effects = np.where(take, effects, self.effects)
        self._density = np.where(take, density, self._density)
        self.w = np.where(take, w, self.w) if holding else w
        return gain

    def move_centred(self) -> None:
        if self.model.centred:
            self.points = self.model.centred(self.rng, self.points, self.effects)
            self.follow(self.guide)

    def follow(self, guide: Guide) -> None:
        """Change the guide, keeping the effects and their likelihoods as they are."""
        frame = Frame.at(self.model, guide, self.points)
        self._density += frame.exponent(self.effects) - self._frame.exponent(self.effects)
        self.guide, self._frame, self.w = guide, frame, frame.standardised(self.effects)
