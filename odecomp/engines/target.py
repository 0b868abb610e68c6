"""What the engines know of a problem."""

import operator
from typing import NamedTuple, Protocol

import numpy as np

from odecomp.arrays import Floats


class Quadratic(NamedTuple):
    """A function about each of some points. Every array begins with the point."""

    value: Floats
    gradient: Floats
    #: Any positive semi-definite stand-in for the Hessian, such as Fisher's information.
    curvature: Floats
    #: What they cost together, by a count that is the same on every machine.
    work: float = 0.0

    def plus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic._make(map(operator.add, self, other))

    @staticmethod
    def joined(parts: list["Quadratic"]) -> "Quadratic":
        if len(parts) == 1:
            return parts[0]
        *arrays, work = zip(*parts, strict=True)
        return Quadratic._make([*map(np.concatenate, arrays), sum(work)])


class Box(NamedTuple):
    """The bounds of each coordinate, which may be infinite."""

    lower: Floats
    upper: Floats

    @staticmethod
    def everywhere(size: int) -> "Box":
        return Box(np.full(size, -np.inf), np.full(size, np.inf))

    def clip(self, points: Floats) -> Floats:
        return np.minimum(np.maximum(points, self.lower), self.upper)


class Target(Protocol):
    """A log density, up to a constant, over (count, size) batches of points in a box.

    A change of 1 in a coordinate should be a large step, as it is in a logarithm.
    """

    @property
    def box(self) -> Box: ...

    def log_density(self, points: Floats) -> Floats:
        """As (count,), and -inf where it is undefined."""

    def quadratic(self, points: Floats) -> Quadratic:
        """Of minus the log density."""


class Improper(ValueError):
    """A density has no integral."""


class Undefined(ValueError):
    """A density is not finite where a sampler must start."""
