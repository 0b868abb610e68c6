"""Metropolis within Gibbs for groups that each have a normal vector of effects.

Each group's likelihood is roughly normal in its effects, so given the shared unknowns the effects
are roughly mean + root'^-1 w for a standard normal w. The walkers hold w, not the effects. When
the shared unknowns move, all effects then move with them: hardly at all where a group's data are
rich, and in full where they are sparse. This has the best of centred and non-centred updates, and
the guide's errors only cost efficiency.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats
from odecomp.engines import stacked
from odecomp.engines.mixture import Mixture

#: Degrees of freedom of the effects' proposals, whose tails must outlast those of their target.
_DF = 12.0
#: The correlations between a point and its proposal, from a fresh draw to a small step.
RHOS = np.array([0.0, 0.6, 0.85, 0.95, 0.99])


@dataclass(frozen=True)
class Hierarchy:
    """Effects are (effect, group, walker), and each array in a context ends with the walker."""

    #: points (walker, dim) -> context, log prior, and the effects' mean and covariance.
    shared: Callable[[Floats], tuple[dict[str, Any], Floats, Floats, Floats]]
    #: (context, effects) -> each group's log likelihood, as (group, walker).
    likelihood: Callable[[dict[str, Any], Floats], Floats]


@dataclass(frozen=True)
class Guide:
    """Each group's log likelihood as k (v' (pull - cross d) - v' information v / 2).

    Here d is the shared unknowns less `point`, and k = exp(sharpening @ d) follows the noise.
    """

    point: Floats
    information: Floats
    pull: Floats
    #: (effect, group, dim).
    cross: Floats
    sharpening: Floats


@dataclass(frozen=True)
class _Frame:
    """All that follows from the shared unknowns alone. Every array ends with the walker."""

    context: dict[str, Any]
    log_prior: Floats
    mean: Floats
    whiten: Floats
    root: Floats
    lifted: Floats

    def effects(self, w: Floats) -> Floats:
        return stacked.solve_upper(self.root, self.lifted + w)

    def chosen(self, other: "_Frame", take: Bools) -> "_Frame":
        context = {
            name: np.where(take, other.context[name], value) if np.ndim(value) else value
            for name, value in self.context.items()
        }
        arrays = list(zip(vars(other).values(), vars(self).values(), strict=True))[1:]
        return _Frame(context, *(np.where(take, new, old) for new, old in arrays))


class Team:
    """Walkers that advance together."""

    def __init__(self, model: Hierarchy, guide: Guide, points: Floats, rng: Generator) -> None:
        self.model, self.guide, self.rng, self.points = model, guide, rng, points
        self._frame = self._frame_at(points)
        self.w = np.zeros(self._frame.lifted.shape)
        self.effects, self._density = self._evaluate(self._frame, self.w)
        #: For each group, how local its proposals are.
        self.group_rho = np.zeros((self.w.shape[1], 1))
        self.group_accepted = np.zeros(self.w.shape[1])

    @property
    def log_density(self) -> Floats:
        return self._frame.log_prior + self._density.sum(axis=0)

    def _frame_at(self, points: Floats) -> _Frame:
        context, log_prior, mean, covariance = self.model.shared(points)
        guide, q = self.guide, len(mean)
        prior_root = stacked.cholesky(covariance)
        identity = np.repeat(np.eye(q)[:, :, None], len(points), axis=2)
        whiten = stacked.solve_lower(prior_root[:, :, None], identity)
        precision = np.einsum("kiw,kjw->ijw", whiten, whiten)
        moved = (points - guide.point).T
        sharp = np.exp(guide.sharpening @ moved)
        root = stacked.cholesky(guide.information[..., None] * sharp + precision[:, :, None])
        pull = guide.pull[..., None] - np.einsum("isd,dw->isw", guide.cross, moved)
        lifted = stacked.solve_lower(root, pull * sharp + (precision * mean).sum(axis=1)[:, None])
        groups = root.shape[2]
        volume = stacked.log_diagonal(root).sum(axis=0) + groups * stacked.log_diagonal(prior_root)
        return _Frame(context, log_prior - volume, mean, whiten, root, lifted)

    def _evaluate(self, frame: _Frame, w: Floats) -> tuple[Floats, Floats]:
        effects = frame.effects(w)
        white = np.einsum("ijw,jsw->isw", frame.whiten, effects - frame.mean[:, None])
        squares = np.einsum("isw,isw->sw", white, white)
        density = self.model.likelihood(frame.context, effects) - 0.5 * squares
        density[np.isnan(density)] = -np.inf
        return effects, density

    def move_groups(self) -> None:
        """An autoregressive step for every group at once, reversible for Student's t."""
        rng, (q, *shape) = self.rng, self.w.shape
        rho = self.group_rho * (rng.random(shape[1]) < 0.7) if self.group_rho.any() else 0.0
        squares = np.einsum("isw,isw->sw", self.w, self.w)
        variance = (1 - rho**2) * (_DF + squares) / rng.chisquare(_DF + q, shape)
        w = rho * self.w + np.sqrt(variance) * rng.standard_normal(self.w.shape)
        effects, density = self._evaluate(self._frame, w)
        odds = (_DF + q) / 2 * np.log((_DF + np.einsum("isw,isw->sw", w, w)) / (_DF + squares))
        take = density - self._density + odds > -rng.standard_exponential(shape)
        self.w, self.effects = np.where(take, w, self.w), np.where(take, effects, self.effects)
        self._density = np.where(take, density, self._density)
        self.group_accepted += take.mean(axis=1)

    def move_shared(self, mixture: Mixture, rho: Floats) -> Bools:
        points = mixture.propose(self.rng, self.points, rho)
        frame = self._frame_at(points)
        effects, density = self._evaluate(frame, self.w)
        old, new = mixture.log_density(np.concatenate([self.points, points])).reshape(2, -1)
        gain = frame.log_prior + density.sum(axis=0) - self.log_density + old - new
        take = gain > -self.rng.standard_exponential(len(points))
        self.points = np.where(take[:, None], points, self.points)
        self._frame = self._frame.chosen(frame, take)
        self.effects = np.where(take, effects, self.effects)
        self._density = np.where(take, density, self._density)
        return take

    def follow(self, guide: Guide) -> None:
        """Change the guide, keeping the effects where they are."""
        self.guide = guide
        self._frame = frame = self._frame_at(self.points)
        lower = np.tril(np.ones(frame.root.shape[:2]))[:, :, None, None]
        self.w = (
            np.einsum("jisw,jsw->isw", np.where(lower, frame.root, 0), self.effects) - frame.lifted
        )

    def reguided(self, mean: Floats, covariance: Floats) -> Guide:
        """The guide under which w, whose moments are (group, ...) as given, is standard normal."""
        centre = self.points.mean(axis=0)
        frame, guide = self._frame_at(centre[None]), self.guide
        root = np.tril(np.moveaxis(frame.root[..., 0], 2, 0))
        precision = frame.whiten[..., 0].T @ frame.whiten[..., 0]
        sizes, axes = np.linalg.eigh(root @ np.linalg.solve(covariance, root.mT) - precision)
        information = axes * np.maximum(sizes, 0)[:, None] @ axes.mT
        mode = frame.effects(mean.T[:, :, None])[..., 0].T
        pull = ((information + precision) @ mode[..., None])[..., 0] - precision @ frame.mean[:, 0]
        return replace(
            guide,
            point=centre,
            information=np.moveaxis(information, 0, 2).copy(),
            pull=pull.T.copy(),
        )
