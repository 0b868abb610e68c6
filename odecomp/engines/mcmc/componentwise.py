"""Componentwise proposals built from parallel chains, after Cai, Meyer and Perron.

This follows the outline in Jaeger and Lambert, sections 3.2.3 and 3.2.4. One coordinate is updated
at a time, after a rotation by the Cholesky factor of the covariance seen in warm-up. Its proposal
is piecewise linear between knots taken from other walkers, with exponential tails.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Floats
from odecomp.engines.mcmc.density import Density
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.walkers import DensityWalkers, Kernel, Window

_QUANTILES = np.array([0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99])


@dataclass(frozen=True)
class Polygon:
    """Unnormalised densities, one for each row of `heights`, that share their `knots`."""

    knots: Floats
    heights: Floats
    tail: float  # the mean of each exponential tail

    def draw(self, rng: Generator) -> Floats:
        """One draw from each density, as a mixture of right triangles and the two tails."""
        # Knot i has one piece to its left, number 2i, and one to its right.
        gaps = np.diff(self.knots).repeat(2)
        areas = self.heights.repeat(2, axis=1) * np.r_[self.tail, gaps / 2, self.tail]
        totals = areas.cumsum(axis=1)
        choice, uniform = rng.random((2, len(areas)))
        piece = (totals[:, :-1] < choice[:, None] * totals[:, -1:]).sum(axis=1)
        outer = (piece == 0) | (piece == len(gaps) + 1)
        inner_distance = np.r_[0, gaps, 0][piece] * (1 - np.sqrt(uniform))
        distance = np.where(outer, -self.tail * np.log1p(-uniform), inner_distance)
        return self.knots[piece // 2] + np.where(piece % 2, distance, -distance)

    def log_density(self, places: Floats) -> Floats:
        """The log of each density at its own place."""
        position = np.interp(places, self.knots, np.arange(len(self.knots)))
        hats = np.maximum(1 - np.abs(position[:, None] - np.arange(len(self.knots))), 0)
        beyond = np.abs(places - places.clip(self.knots[0], self.knots[-1]))
        return np.log((hats * self.heights).sum(axis=1)) - beyond / self.tail


class Componentwise(Kernel[DensityWalkers]):
    """Each half of the walkers moves in turn, on knots from the other half, which stands still.

    Triangular proposals give every knot the same mass. Trapezoidal ones take their heights from
    the target, which costs an evaluation at each knot and is accepted more often.
    """

    def __init__(self, mixture: Mixture, trapezoidal: bool) -> None:
        self._trapezoidal = trapezoidal
        self._rotation = Mixture(np.ones(1), mixture.means[:1], mixture.shapes[:1], 100)
        self.cost = mixture.dim * (1 + trapezoidal * len(_QUANTILES))

    def adapt(self, rng: Generator, window: Window) -> None:
        states = window.states
        self._rotation = self._rotation.refit(states[:, :-2], np.ones(len(states)), 2, window.worth)

    def step(self, rng: Generator, walkers: DensityWalkers) -> None:
        halves = np.array_split(rng.permutation(len(walkers.points)), 2)
        root, inverse = self._rotation.roots[0], self._rotation.inverse_roots[0]
        for axis, projection in zip(root.T, inverse, strict=True):
            for moving, resting in (halves, halves[::-1]):
                places = np.einsum("nd,d->n", walkers.points - self._rotation.means, projection)
                points, old = walkers.points[moving], places[moving]
                polygon = self._polygon(walkers.density, points, old, axis, places[resting])
                new = polygon.draw(rng)
                before, after = polygon.log_density(old), polygon.log_density(new)
                walkers.offer(rng, points + (new - old)[:, None] * axis, before, after, moving)

    def _polygon(
        self, density: Density, points: Floats, places: Floats, axis: Floats, others: Floats
    ) -> Polygon:
        """Proposals along `axis`. They do not depend on where on that line each walker is."""
        # The small fan keeps knots apart when walkers coincide.
        knots = np.quantile(others, _QUANTILES) + 0.01 * (_QUANTILES - 0.5)
        tail = (knots[-1] - knots[0]) / 6
        gaps = np.diff(knots)
        widths = np.r_[tail, gaps / 2] + np.r_[gaps / 2, tail]
        heights = np.tile(widths.min() / widths, (len(points), 1))
        if self._trapezoidal:
            nodes = points[:, None] + (knots - places[:, None])[:, :, None] * axis
            values = density(nodes.reshape(-1, len(axis))).reshape(heights.shape)
            peaks = np.nan_to_num(values.max(axis=1, keepdims=True))
            # Some height stays everywhere, since knots may fall outside the support.
            heights = np.exp(values - peaks) + 0.01 * heights
        return Polygon(knots, heights, tail)
