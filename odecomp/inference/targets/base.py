"""Likelihood times prior as an `engines.target.Target`. A series and a population are siblings."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data import Dataset
from odecomp.engines.target import Box, Quadratic
from odecomp.inference.parameters.effects import Effects
from odecomp.inference.parameters.space import Space
from odecomp.language.model import Model
from odecomp.likelihood.derivatives import row_slopes
from odecomp.likelihood.likelihood import Likelihood

#: `Outcome.subject_values` and `Outcome.subject_columns`.
OwnValues = tuple[dict[str, Floats], Ints]
#: For second differences in a noise scale or an adhesion. Inner optima leave more error.
_BEND_STEPS = 0.02, 0.1


@dataclass(frozen=True)
class ModelTarget(ABC):
    """A point of the `space` holds the unknowns that all subjects share."""

    likelihood: Likelihood
    space: Space
    #: What each subject has of its own, which is integrated out.
    effects: Effects

    @property
    def model(self) -> Model:
        return self.likelihood.model

    @property
    def dataset(self) -> Dataset:
        return self.likelihood.dataset

    @property
    def box(self) -> Box:
        return self.space.box

    @property
    def smooth(self) -> bool:
        """Nothing is optimised within an evaluation, so the gradients have many digits."""
        return not (self.effects.size or self.likelihood.slack)

    @property
    def noise(self) -> float:
        """In nats: what the knots, or the inner optima, leave in the differences of its values."""
        return 0.002 if self.smooth else 0.02

    def over(self, space: Space) -> Self:
        return self._changed(space=space)

    def recast(self, space: Space, old: Floats, new: Floats) -> Self:
        """`over`, keeping what is known of a point that is `old` here and `new` there."""
        return self.over(space)

    def given(self, likelihood: Likelihood) -> Self:
        return self._changed(likelihood=likelihood)

    def _changed(self, **changes: Any) -> Self:
        return replace(self, **changes)

    @abstractmethod
    def misfit(self, points: Floats) -> Quadratic:
        """Minus the log likelihood alone, its gradient and Fisher's information."""

    @abstractmethod
    def log_density(self, points: Floats) -> Floats: ...

    @abstractmethod
    def values_at(self, point: Floats) -> dict[str, Any]:
        """A batch of one, with each subject's own values where there are any."""

    @abstractmethod
    def log_likelihood(self, point: Floats) -> float:
        """To more digits than an optimiser needs."""

    @abstractmethod
    def spending(self, freedom: float) -> Self:
        """With the noise's degrees of freedom lowered by so many, where that is the custom."""

    def reconsider(self, point: Floats) -> bool:
        """Look for likelier effects from other starts, and say whether any subject has some."""
        return False

    def within(self, point: Floats) -> Floats | None:
        """Where subjects differ, the information that does not rest on comparing them."""
        return None

    def own_values(self, point: Floats, moves: Floats, step: float) -> OwnValues:
        """The subjects' values as the point makes the `moves`, and as their own effects move by
        `step` standard errors."""
        return {}, np.empty(0, np.int64)

    def quadratic(self, points: Floats) -> Quadratic:
        misfit, noise = self.misfit(points), self._scales
        if noise.any():
            # Scoring lowers a noise scale by 40% a step at best. This secant reaches sqrt(RSS / n).
            excess = -2 * misfit.gradient / np.diagonal(misfit.curvature, 0, 1, 2)
            excess = np.minimum(np.maximum(excess, -0.999), 1e12)
            factor = np.sqrt(np.where(noise & (abs(excess) > 1e-6), excess / np.log1p(excess), 1))
            misfit = misfit._replace(
                curvature=misfit.curvature * (factor[..., None] * factor[:, None])
            )
        return misfit.plus(self.space.prior(points))

    def curvature(self, point: Floats) -> Floats:
        """Of minus the log density at an optimum, for standard errors and proposals.

        With slack, the information is only a guide for noise and adhesions.
        """
        found, spread = (
            self.quadratic(point[None]).curvature[0],
            self.space.having("noise", "adhesion"),
        )
        if not (self.likelihood.slack and spread.any()):
            return found
        step = _BEND_STEPS[bool(self.effects.size)]
        moves = step * np.eye(len(point))[spread]
        i, j = np.triu_indices(len(moves), 1)
        offsets = np.concatenate([moves, moves[i] + moves[j]])
        logs = self.log_density(point + np.concatenate([0 * moves[:1], offsets, -offsets]))
        bends = (2 * logs[0] - logs[1:].reshape(2, -1).sum(axis=0)) / step**2
        bend = np.diag(bends[: len(moves)])
        bend[i, j] = bend[j, i] = (bends[len(moves) :] - bends[i] - bends[j]) / 2
        if np.isfinite(bend).all():
            sizes, axes = np.linalg.eigh(bend)
            found *= spread[:, None] == spread
            found[np.ix_(spread, spread)] = axes * np.abs(sizes) @ axes.T
        return found

    def row_slopes(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """`derivatives.row_slopes` by each subject's own values, and then by the shared ones."""
        space, own, values = self.space, self.effects.names, self.values_at(point)
        shared = space.having("parameter")
        shared[: len(space.names)] &= ~np.isin(space.names, own)

        def near(offsets: Floats) -> dict[str, Any]:
            points = np.repeat(point[None], offsets.shape[1], axis=0)
            points[:, shared] += offsets[0, :, len(own) :]
            moved = space.values(points)
            for name, offset in zip(own, offsets[0].T, strict=False):
                value = values[name]
                size = value if (value > 0).all() else np.abs(value).max() + 1e-3
                moved[name] = value + size * offset
            return moved

        driving = np.append(np.ones(len(own), bool), self.driving[shared])
        room = np.append(np.ones(len(own)), (self.box.upper - point)[shared])
        return row_slopes(self.likelihood, near, driving, room)

    @cached_property
    def _scales(self) -> Bools:
        return self.space.having("noise")

    @cached_property
    def driving(self) -> Bools:
        """The coordinates that move the curves."""
        space, names = self.space, self.likelihood.solver.kernel.driving
        return np.array(
            [name in names for name in space.names] + [True] * (space.size - len(space.names))
        )
