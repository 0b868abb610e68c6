"""Unknown functions as B-splines with a roughness penalty."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, wraps

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.errors import DataError
from odecomp.language.model import Model
from odecomp.numerics.splines import design_matrix, gauss_legendre


def _shared_by_spans(compute: Callable[["FunctionBasis"], Floats]) -> cached_property[Floats]:
    """A property that does not depend on the time span, computed once on the unit interval."""

    @wraps(compute)
    def shared(basis: "FunctionBasis") -> Floats:
        unit = _on_unit_interval(basis.knots, basis.order)
        return compute(unit) if basis is unit else getattr(unit, compute.__name__)

    return cached_property(shared)


@dataclass(frozen=True)
class FunctionBasis:
    """Equally spaced breakpoints from `start` to `end`. Beyond them a function stays level."""

    start: float
    end: float
    knots: int
    order: int

    @cached_property
    def points(self) -> Floats:
        return np.linspace(self.start, self.end, self.knots)

    @property
    def size(self) -> int:
        return self.knots + self.order - 2

    def at(self, times: Floats) -> Floats:
        return design_matrix(self.points, self.order, times)

    @cached_property
    def nodes(self) -> Floats:
        """`order` times in each interval."""
        within = gauss_legendre(self.order)[0]
        return (self.points[:-1, None] + np.diff(self.points)[:, None] * within).ravel()

    @_shared_by_spans
    def pieces(self) -> Floats:
        """Turns coefficients into (interval * power): polynomials in s, which runs from 0 to 1."""
        inverse = np.linalg.inv(np.vander(gauss_legendre(self.order)[0], increasing=True))
        by_interval = self.at(self.nodes).reshape(-1, self.order, self.size)
        return (inverse @ by_interval).reshape(-1, self.size)

    @_shared_by_spans
    def projection(self) -> Floats:
        """Turns a function's values at the nodes into the nearest spline's coefficients."""
        values = self.at(self.nodes)
        return np.linalg.solve(values.T @ values, values.T)

    @_shared_by_spans
    def shapes(self) -> Floats:
        """Columns of coefficients: the constant, the line, and then ever finer wiggles.

        The roughness of a sum of the wiggles is the sum of its squared weights, in a unit that
        gives the broadest wiggle a root mean square of 1. Roughness is the integral of the squared
        second derivative, or of second differences where the order is too low to have one.
        """
        within, weights = gauss_legendre(self.order)
        if self.order > 2:
            power = np.arange(self.order)
            bend = power * (power - 1) * within[:, None] ** np.maximum(power - 2, 0)
            by_interval = self.pieces.reshape(-1, self.order, self.size)
            root = ((np.sqrt(weights)[:, None] * bend) @ by_interval).reshape(-1, self.size)
        else:
            root = np.diff(np.eye(self.size), 2, axis=0)
        whiten = np.linalg.inv(np.linalg.cholesky(self._mass)).T
        roughness, vectors = np.linalg.eigh((root @ whiten).T @ (root @ whiten))
        wiggles = whiten @ vectors[:, 2:] * np.sqrt(roughness[2:3] / roughness[2:])
        wiggles *= np.where(wiggles[0] < 0, -1, 1)  # eigenvectors' signs vary between machines
        position = (2 * self.nodes - self.start - self.end) / (self.end - self.start)
        return np.column_stack([np.ones(self.size), self.projection @ position, wiggles])

    @_shared_by_spans
    def sizes(self) -> Floats:
        """The shapes' root mean squares. The shapes are orthogonal over the span."""
        return np.sqrt((self.shapes * (self._mass @ self.shapes)).sum(axis=0))

    @_shared_by_spans
    def _mass(self) -> Floats:
        """The B-splines' mean products."""
        values, weights = self.at(self.nodes), gauss_legendre(self.order)[1]
        return values.T @ (np.tile(weights, self.knots - 1)[:, None] * values) / (self.knots - 1)

    def doubled(self) -> "FunctionBasis":
        return replace(self, knots=2 * self.knots - 1)

    def holding(self, coarser: "FunctionBasis") -> Floats:
        """Turns coefficients in a basis that this one contains into its own."""
        return _holding(self.knots, coarser.knots, self.order)

    def weights_of(self, coarser: "FunctionBasis") -> Floats:
        """The shapes of a basis that this one contains, as columns of weights for its own."""
        products = self.shapes.T @ self._mass @ (self.holding(coarser) @ coarser.shapes)
        return products / self.sizes[:, None] ** 2

    @_shared_by_spans
    def bends(self) -> Floats:
        """(wiggle, 1, place): weights of functions that each bend at one place, in the order of
        time. They are orthonormal, so a sum of them has the same roughness."""
        slopes = np.diff(self.shapes[:, 2:], axis=0) / np.diff(self.shapes[:, 1:2], axis=0)
        places, _, wiggles = np.linalg.svd(np.diff(slopes, axis=0))
        return (places @ wiggles).T[:, None]

    @_shared_by_spans
    def waves(self) -> Floats:
        """(wiggle, 2, frequency): weights of cosines and sines that are about as rough as each
        other, half a cycle apart, up to that of one cycle in two intervals."""
        halves = np.linspace(1, self.knots - 1, self.knots - 1)
        phases = np.pi * self.nodes[:, None] * halves
        weights = np.linalg.solve(self.shapes, self.projection)[2:]
        return np.stack([weights @ f(phases) * 3 / (1 + halves**2) for f in (np.cos, np.sin)], 1)


@cache
def _on_unit_interval(knots: int, order: int) -> FunctionBasis:
    """It keeps what does not depend on the time span, from one fit to the next."""
    return FunctionBasis(0.0, 1.0, knots, order)


@cache
def _holding(knots: int, fewer: int, order: int) -> Floats:
    fine = _on_unit_interval(knots, order)
    return fine.projection @ _on_unit_interval(fewer, order).at(fine.nodes)


def function_bases(model: Model, dataset: Dataset) -> dict[str, FunctionBasis]:
    """Each unknown function's basis, over the times of all subjects."""
    start, end = float(dataset.segments.start.min()), float(dataset.segments.end.max())
    if model.functions and end <= start:
        raise DataError("an unknown function needs rows at several times", dataset.file)
    return {
        name: FunctionBasis(start, end, smooth.knots, smooth.order)
        for name, smooth in model.functions.items()
    }
