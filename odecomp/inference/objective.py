"""Minus the log of likelihood times prior, with the derivatives that Gauss-Newton needs."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.newton import Minima, minimize
from odecomp.inference import laplace
from odecomp.inference.derivatives import (
    expand,
    hessian,
    prior_expansion,
    prior_stencil,
    stencil,
    step_for,
)
from odecomp.inference.effects import Effects
from odecomp.inference.space import Space
from odecomp.smoothing.marginal import Marginal, columns

Quadratic = tuple[Floats, Floats, Floats]

_MOST_CELLS = 30_000
_OUTER_STEP = 1e-4
_LARGEST_HESSIAN = 40


@dataclass(frozen=True)
class Objective:
    """For unknowns that all subjects share."""

    marginal: Marginal
    space: Space

    def changed(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def log_density(self, points: Floats) -> Floats:
        values, prior = self.space.evaluate(points)
        return prior + self.marginal.log_likelihood(values, len(points)).sum(axis=0)

    def values_at(self, point: Floats) -> dict[str, Any]:
        """A batch of one, with each subject's own values where there are any."""
        return self.space.evaluate(point[None])[0]

    def misfit(self, points: Floats) -> Quadratic:
        """Minus the log likelihood alone, its gradient and Fisher's information."""
        offsets = step_for(self.marginal) * stencil(self.space.size)
        chunk = max(_MOST_CELLS * 8 // (self.marginal.cells * len(offsets)), 1)
        if len(points) > chunk:
            parts = [self.misfit(points[at : at + chunk]) for at in range(0, len(points), chunk)]
            return tuple(map(np.concatenate, zip(*parts, strict=True)))  # type: ignore[return-value]
        values, _ = self.space.evaluate((points[:, None] + offsets).reshape(-1, self.space.size))
        found = expand(self.marginal, values, len(points), self.space.size)
        return found.value[0], found.gradient[0], found.information[0]

    def prior(self, points: Floats) -> Quadratic:
        offsets = prior_stencil(self.space.size)
        near = (points[:, None] + offsets).reshape(len(points) * len(offsets), self.space.size)
        return prior_expansion(self.space.evaluate(near)[1].reshape(len(points), -1))

    def __call__(self, points: Floats, _: Ints | None = None) -> Quadratic:
        value, gradient, curvature = self.misfit(points)
        prior, pull, bend = self.prior(points)
        diagonal, noise = np.einsum("pii->pi", curvature), self.space.having("noise")
        # Scoring lowers a noise scale by 40% a step at best. This reaches sqrt(RSS / n) in one.
        excess = np.nan_to_num(-2 * gradient[:, noise] / diagonal[:, noise]).clip(-0.999, 1e6)
        stretch = np.ones_like(diagonal)
        stretch[:, noise] = np.where(np.abs(excess) > 1e-6, excess / np.log1p(excess), 1)
        curvature *= np.sqrt(stretch[:, :, None] * stretch[:, None, :])
        diagonal += bend
        return value + prior, gradient + pull, curvature

    def curvature(self, point: Floats) -> Floats:
        """The prior's and Fisher's; with slack, where that is only a guide, the true curvature."""
        guide = self(point[None])[2][0]
        if not self.marginal.slack or self.space.size > _LARGEST_HESSIAN:
            return guide
        steps = np.minimum(0.2 / np.sqrt(np.diag(guide) + 1e-300), 0.05)
        found = -hessian(self.log_density, point, steps)
        scaled = found * np.outer(steps, steps)
        return found if np.isfinite(found).all() and np.linalg.eigvalsh(scaled)[0] > 0 else guide

    def minimize(
        self, starts: Floats, tolerance: float, free: Bools | None = None, **options: Any
    ) -> Minima:
        """Only the `free` coordinates move."""
        if free is None and self.space.noise_held:
            free = ~self.space.having("noise")

        def restricted(points: Floats, which: Ints) -> Quadratic:
            value, gradient, curvature = self(points, which)
            if free is None:
                return value, gradient, curvature
            return value, gradient * free, curvature * np.outer(free, free) + np.diag(~free)

        return minimize(restricted, starts, tolerance=tolerance, longest_step=2.0, **options)


@dataclass(frozen=True)
class Subjects:
    """The subjects about one point of the space."""

    conditional: laplace.Conditional
    #: (subject, effect, coordinate): the information shared between effects and coordinates.
    cross: Floats
    #: (subject, effect, coordinate): how the modes follow the coordinates.
    follow: Floats


@dataclass(frozen=True)
class PopulationObjective(Objective):
    """With each subject's effects integrated out."""

    effects: Effects
    #: Newton steps with which each subject's mode follows a difference in the coordinates.
    steps: int = 1
    #: Points that have been tried, with their subjects, from the nearest of which modes start.
    visited: list[tuple[Floats, Subjects]] = field(default_factory=list)
    hints: list[Floats] = field(default_factory=list)

    def values_at(self, point: Floats) -> dict[str, Any]:
        values = super().values_at(point)
        modes = self.subjects_at(point).conditional.mode[:, 0]
        return {**values, **self.effects.own(values, modes.T[:, :, None])}

    def curvature(self, point: Floats) -> Floats:
        return self(point[None])[2][0]

    def changed(self, **changes: Any) -> Self:
        """The subjects' modes are kept as starts, but not what was worked out from them."""
        hints = [found.conditional.mode[:, 0] for _, found in self.visited[:1]] or self.hints
        return replace(self, **changes, visited=[], hints=hints)

    def subjects_at(self, point: Floats) -> Subjects:
        if not any(np.array_equal(point, seen) for seen, _ in self.visited):
            self._expand(point)
        return next(found for seen, found in self.visited if np.array_equal(point, seen))

    def reconsider(self, point: Floats, tries: int) -> bool:
        """Look for better modes from other starts, and say whether any subject has one."""
        before = self.subjects_at(point).conditional.mode[:, 0]
        values = super().values_at(point)
        modes = laplace.best_modes(self.marginal, self.effects, values, before, tries)
        if np.abs(modes - before).max() < 0.05:
            return False
        self.visited.clear()
        self._expand(point, modes)
        return True

    def misfit(self, points: Floats) -> Quadratic:
        return tuple(map(np.array, zip(*map(self._expand, points), strict=True)))  # type: ignore[return-value]

    def _expand(self, point: Floats, start: Floats | None = None) -> tuple[float, Floats, Floats]:
        size, effects = self.space.size, self.effects
        values, _ = self.space.evaluate(point + _OUTER_STEP * np.eye(size + 1, size, -1))
        mean, prior = laplace.moments(effects, values, size + 1)
        if not np.isfinite(mean.sum() + prior.sum()):
            return np.inf, np.zeros(size), np.zeros((size, size))
        if start is None and self.visited:
            seen, known = min(self.visited, key=lambda entry: np.abs(entry[0] - point).sum())
            shift = known.follow @ (point - seen) if np.abs(point - seen).max() < 0.5 else 0
            start = known.conditional.mode[:, 0] + shift
        elif start is None and self.hints:
            start = self.hints[0]
        modes = laplace.best_modes(self.marginal, effects, columns(values, slice(1)), start)

        own, cross, shared = self._joint_information(point, modes)
        precision = np.linalg.inv(prior[0])
        covariance = np.linalg.inv(own + precision)
        d_mean, d_prior = (mean[1:] - mean[0]).T / _OUTER_STEP, (prior[1:] - prior[0]) / _OUTER_STEP
        d_pull = (precision @ d_prior @ precision @ (modes - mean[0]).T).T
        follow = covariance @ (precision @ d_mean + d_pull - cross)
        near = modes[:, None] + _OUTER_STEP * np.pad(follow, [(0, 0), (0, 0), (1, 0)]).swapaxes(
            1, 2
        )
        found = laplace.conditional(self.marginal, effects, values, near, self.steps)
        first = laplace.Conditional(*(array[:, :1].copy() for array in vars(found).values()))
        self.visited[:] = [(point.copy(), Subjects(first, cross, follow)), *self.visited[:5]]

        # The information of the model linearised in the effects, whose modes use up some noise.
        noise = self.space.having("noise")
        used = (
            np.einsum("sij,sji->", covariance, own)
            / self.marginal.evidence.measurements.weight.sum()
        )
        shared[np.ix_(noise, noise)] *= max(1 - used, 0.05)
        seen_through = precision @ covariance @ own
        coupled = d_mean.T @ (precision @ covariance @ cross).sum(axis=0)
        spreads = seen_through[:, None] @ d_prior
        information = d_mean.T @ seen_through.sum(axis=0) @ d_mean + coupled + coupled.T
        information += shared - (cross.swapaxes(1, 2) @ covariance @ cross).sum(axis=0)
        information += 0.5 * np.einsum("saij,sbji->ab", spreads, spreads, optimize=len(modes) > 50)
        total = found.value.sum(axis=0)
        gradient = (total[1:] - total[0]) / _OUTER_STEP - _OUTER_STEP / 2 * np.diag(information)
        return float(total[0]), gradient, (information + information.T) / 2

    def _joint_information(self, point: Floats, modes: Floats) -> Quadratic:
        """On the effects, between effects and coordinates, and summed on the coordinates."""
        space, q = self.space, self.effects.size
        direct = ~space.having("spread", "partial")
        direct[: len(space.names)] &= ~np.isin(space.names, self.effects.varying)
        offsets = step_for(self.marginal) * stencil(q + direct.sum())
        points = np.repeat(point[None], len(offsets), axis=0)
        points[:, direct] += offsets[:, q:]
        values, _ = space.evaluate(points)
        values |= self.effects.own(values, modes.T[:, :, None] + offsets.T[:q, None])
        found = expand(self.marginal, values, 1, offsets.shape[1], np.arange(len(modes)))
        information = np.nan_to_num(found.information[:, 0], posinf=0, neginf=0)
        cross, shared = np.zeros((len(modes), q, space.size)), np.zeros((space.size, space.size))
        cross[:, :, direct] = information[:, :q, q:]
        shared[np.ix_(direct, direct)] = information[:, q:, q:].sum(axis=0)
        return information[:, :q, :q], cross, shared
