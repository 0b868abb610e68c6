"""What every part of the program may ask of an observation's family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np

from odecomp.arrays import Bools, Floats

#: A function on lanes that returns a log density, its derivatives by the location and by the scale,
#: and Fisher's information on each of the two.
Terms = Callable[..., tuple[Any, Any, Any, Any, Any]]


class Family(ABC):
    """A distribution with a *location*, which follows the curves, and a positive *scale*."""

    name: ClassVar[str]
    #: As the language names them. With only one, the scale is 1.
    arguments: ClassVar[tuple[str, ...]]
    #: `link(y)` is normal, with the location for its mean and the scale for its deviation.
    gaussian: ClassVar[bool] = False
    #: `link` is the logarithm.
    logarithmic: ClassVar[bool] = False
    #: No measurement lies below 0.
    positive: ClassVar[bool] = False
    #: The least location that has a meaning.
    least_location: ClassVar[float] = -np.inf
    #: The gap between the values that a measurement can have.
    grain: ClassVar[float] = 0.0
    #: What to try if the noise is "wider", "uneven", or skewed "up" or "down".
    cures: ClassVar[Mapping[str, str]] = {}

    def link(self, y: Floats) -> Floats:
        """Measurements in the location's units."""
        return y

    def log_slope(self, y: Floats) -> Floats:
        """The log of the derivative of `link`."""
        return np.zeros(len(y))

    def centre(self, location: Floats) -> Floats:
        """What a prediction shows: the inverse of `link`."""
        return np.asarray(location, float)

    def deviation(self, location: Floats, scale: Floats) -> Floats:
        """The standard deviation of `link(y)`."""
        return scale

    def rough_scale(self, y: Floats) -> float:
        """A scale with which to judge curves that do not yet fit these measurements."""
        linked = self.link(y)
        return 0.3 * float(linked.std() or np.abs(linked).max() or 1)

    def impossible(self, y: Floats, exact: Bools | bool) -> tuple[Bools, str]:
        """The values that it cannot produce, and why, as in "conc {why}" with `{cell}` to fill."""
        return np.zeros(len(y), bool), ""

    @abstractmethod
    def draw(self, location: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
        """One measurement for each entry of the two arrays, which broadcast. NaN stays NaN."""

    @abstractmethod
    def cdf(self, linked: Floats, location: Floats, scale: Floats) -> Floats:
        """The chance that `link(y)` is at most `linked`."""

    # The two densities are compiled once, and linked to each model's kernel. They are handed
    # `numerics.lanes` and `numerics.jit.inner`, so that reading a model need not import numba.

    @abstractmethod
    def density(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        """f(row, location, scale), where `row` is a `compiler.densities.Row`."""

    @abstractmethod
    def tail(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        """The same for a censored row: the chance of lying beyond its value, on its side."""
