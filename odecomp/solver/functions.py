"""Unknown functions as B-splines with a roughness penalty."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.errors import DataError
from odecomp.language.model import Model
from odecomp.numerics.splines import design_matrix, gauss_legendre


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

    @cached_property
    def pieces(self) -> Floats:
        """Turns coefficients into (interval * power): polynomials in s, which runs from 0 to 1."""
        if (unit := _on_unit_interval(self.knots, self.order)) is not self:
            return unit.pieces
        inverse = np.linalg.inv(np.vander(gauss_legendre(self.order)[0], increasing=True))
        by_interval = self.at(self.nodes).reshape(-1, self.order, self.size)
        return (inverse @ by_interval).reshape(-1, self.size)

    @cached_property
    def projection(self) -> Floats:
        """Turns a function's values at the nodes into the nearest spline's coefficients."""
        values = self.at(self.nodes)
        return np.linalg.solve(values.T @ values, values.T)

    @cached_property
    def shapes(self) -> Floats:
        """Columns of coefficients: the constant, the line, and then ever finer wiggles.

        The roughness of a sum of the wiggles is the sum of its squared weights, in a unit that
        gives the broadest wiggle a root mean square of 1. Roughness is the integral of the squared
        second derivative, or of second differences where the order is too low to have one.
        """
        if (unit := _on_unit_interval(self.knots, self.order)) is not self:
            return unit.shapes
        within, weights = gauss_legendre(self.order)
        if self.order > 2:
            power = np.arange(self.order)
            bend = power * (power - 1) * within[:, None] ** np.maximum(power - 2, 0)
            by_interval = self.pieces.reshape(-1, self.order, self.size)
            root = ((np.sqrt(weights)[:, None] * bend) @ by_interval).reshape(-1, self.size)
        else:
            root = np.diff(np.eye(self.size), 2, axis=0)
        values = self.at(self.nodes)
        mass = values.T @ (np.tile(weights, self.knots - 1)[:, None] * values) / (self.knots - 1)
        whiten = np.linalg.inv(np.linalg.cholesky(mass)).T
        roughness, vectors = np.linalg.eigh((root @ whiten).T @ (root @ whiten))
        wiggles = whiten @ vectors[:, 2:] * np.sqrt(roughness[2:3] / roughness[2:])
        wiggles *= np.where(wiggles[0] < 0, -1, 1)  # eigenvectors' signs vary between machines
        position = (2 * self.nodes - self.start - self.end) / (self.end - self.start)
        return np.column_stack([np.ones(self.size), self.projection @ position, wiggles])


@cache
def _on_unit_interval(knots: int, order: int) -> FunctionBasis:
    """It keeps what does not depend on the time span, from one fit to the next."""
    return FunctionBasis(0.0, 1.0, knots, order)


def function_bases(model: Model, dataset: Dataset) -> dict[str, FunctionBasis]:
    """Each unknown function's basis, over the times of all subjects."""
    start, end = float(dataset.segments.start.min()), float(dataset.segments.end.max())
    if model.functions and end <= start:
        raise DataError("an unknown function needs rows at several times", dataset.file)
    return {
        name: FunctionBasis(start, end, smooth.knots, smooth.order)
        for name, smooth in model.functions.items()
    }
