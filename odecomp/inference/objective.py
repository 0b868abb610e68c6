"""Minus the log of likelihood times prior, with the derivatives that Gauss-Newton needs."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.newton import Minima, Secants, minimize
from odecomp.inference.derivatives import (
    expand,
    hessian,
    prior_expansion,
    prior_stencil,
    stencil,
    step_for,
)
from odecomp.inference.space import Space
from odecomp.smoothing.marginal import Marginal, columns

Quadratic = tuple[Floats, Floats, Floats]

_MOST_CELLS = 30_000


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
        return self.expansions(points)[0]

    def expansions(self, points: Floats) -> tuple[Quadratic, Quadratic]:
        """`misfit` and `prior`, from one pass through the space."""
        size, count = self.space.size, len(points)
        if not count:
            return (np.empty(0), points, np.empty((0, size, size))), (np.empty(0), points, points)
        offsets = step_for(self.marginal) * stencil(size)
        chunk = max(_MOST_CELLS * 8 // (self.marginal.cells * len(offsets)), 1)
        if count > chunk:
            parts = [self.misfit(points[at : at + chunk]) for at in range(0, count, chunk)]
            value, gradient, information = map(np.concatenate, zip(*parts, strict=True))
            return (value, gradient, information), self.prior(points)
        near = [(points[:, None] + o).reshape(-1, size) for o in (offsets, prior_stencil(size))]
        values, prior = self.space.evaluate(np.concatenate(near))
        found = expand(self.marginal, columns(values, slice(len(near[0]))), count, size)
        misfit = found.value[0], found.gradient[0], found.information[0]
        return misfit, prior_expansion(prior[len(near[0]) :].reshape(count, -1))

    def prior(self, points: Floats) -> Quadratic:
        offsets = prior_stencil(self.space.size)
        near = (points[:, None] + offsets).reshape(len(points) * len(offsets), self.space.size)
        return prior_expansion(self.space.evaluate(near)[1].reshape(len(points), -1))

    def __call__(self, points: Floats, _: Ints | None = None) -> Quadratic:
        (value, gradient, curvature), (prior, pull, bend) = self.expansions(points)
        diagonal, noise = np.einsum("pii->pi", curvature), self.space.having("noise")
        # Scoring lowers a noise scale by 40% a step at best. This reaches sqrt(RSS / n) in one.
        excess = np.minimum(np.maximum(-2 * gradient / diagonal, -0.999), 1e6)
        stretch = np.where(noise & (np.abs(excess) > 1e-6), excess / np.log1p(excess), 1)
        curvature *= np.sqrt(stretch[:, :, None] * stretch[:, None, :])
        diagonal += bend
        return value + prior, gradient + pull, curvature

    def curvature(self, point: Floats) -> Floats:
        """The prior's and Fisher's. With slack, that is only a guide for noise and adhesions."""
        found, spread = self(point[None])[2][0], self.space.having("noise", "adhesion")
        if not (self.marginal.slack and spread.any()):
            return found

        def log_density(parts: Floats) -> Floats:
            points = np.repeat(point[None], len(parts), axis=0)
            points[:, spread] = parts
            return self.log_density(points)

        bend = -hessian(log_density, point[spread], np.full(spread.sum(), 0.02))
        if np.isfinite(bend).all():
            # Away from an optimum it can bend the wrong way, but its size says how far to step.
            sizes, axes = np.linalg.eigh(bend)
            found *= spread[:, None] == spread
            found[np.ix_(spread, spread)] = axes * np.abs(sizes) @ axes.T
        return found

    def minimize(
        self,
        starts: Floats,
        tolerance: float,
        free: Bools | None = None,
        thorough: bool = False,
        secants: bool = False,
        **options: Any,
    ) -> Minima:
        """Only the `free` coordinates move. Steps follow `curvature` if `thorough`, and
        are corrected by the earlier ones with `secants`."""
        if free is None and self.space.noise_held:
            free = ~self.space.having("noise")

        def restricted(points: Floats, which: Ints) -> Quadratic:
            value, gradient, curvature = self(points, which)
            if thorough:
                curvature = np.array([self.curvature(point) for point in points])
            if free is None:
                return value, gradient, curvature
            return value, gradient * free, curvature * np.outer(free, free) + np.diag(~free)

        options.setdefault("longest_step", 2.0)
        chosen = Secants(restricted) if secants else restricted
        return minimize(chosen, starts, tolerance=tolerance, **options)
