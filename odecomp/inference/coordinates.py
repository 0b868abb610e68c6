"""One unknown as a function of a coordinate that runs over all real numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import sympy
from scipy import special

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.distributions import DISTRIBUTIONS
from odecomp.language.model import Scale

#: A spread is a random effect's standard deviation, a partial is a partial correlation, and a
#: roughness is the standard deviation of an unknown function's wiggles.
Role = Literal["parameter", "noise", "spread", "partial", "adhesion", "roughness"]


@dataclass(frozen=True)
class Belief:
    """A prior with numbers for arguments."""

    family: str
    arguments: tuple[float, ...]
    written: bool = False
    #: It is a prior on 1 / value^2.
    on_precision: bool = False
    #: A population's median has its likeliest value on its `vary` scale, as it is estimated there.
    scale: Scale = "plain"

    def log_density(self, x: Floats, jacobian: bool) -> Floats:
        density = DISTRIBUTIONS[self.family].log_density
        if self.on_precision:
            return density(x**-2.0, *self.arguments) + (np.log(2 / x**3) if jacobian else 0)
        if jacobian or self.scale == "plain" or self.family == "flat":
            return density(x, *self.arguments)
        return density(x, *self.arguments) + np.log(x if self.scale == "log" else x * (1 - x))

    def from_normal(self, z: Any) -> Any:
        """NaN for an improper prior."""
        quantile = DISTRIBUTIONS[self.family].from_normal
        x = quantile(z, *self.arguments) if quantile else np.nan * z
        return x**-0.5 if self.on_precision else x

    def __str__(self) -> str:
        arguments = ", ".join(f"{x:.12g}" if self.written else f"{x:.3g}" for x in self.arguments)
        text = f"{self.family}({arguments})" if arguments else self.family
        return text if self.written else f"{text} (default)"


@dataclass(frozen=True)
class Coordinate:
    """With no bounds the value is centre + scale * sinh(z), so that steps cross both zero and
    orders of magnitude. With one it is bound +- scale * exp(z), and with two it is logistic.
    """

    name: str
    role: Role
    #: A rough size for the value, from the data.
    size: float
    scale: float
    centre: float = 0.0
    lower: float = -np.inf
    upper: float = np.inf
    #: Further bounds, in terms of earlier coordinates.
    above: tuple[sympy.Expr, ...] = ()
    below: tuple[sympy.Expr, ...] = ()
    prior: Belief | None = None
    #: Bounds that only keep the arithmetic sound, and that results do not show.
    floor: float = -np.inf
    ceiling: float = np.inf
    #: The value is centre + scale * z, whatever its bounds.
    linear: bool = False

    @property
    def bounded(self) -> bool:
        return bool(self.above or self.below or self.lower > -np.inf or self.upper < np.inf)

    @cached_property
    def _fixed_limits(self) -> tuple[Any, Any]:
        low, high = max(self.lower, self.floor), min(self.upper, self.ceiling)
        return low if low > -np.inf else None, high if high < np.inf else None

    def limits(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """None for a side with no bound."""
        low, high = self._fixed_limits
        for bound in evaluate(self.above, values) if self.above else ():
            low = bound if low is None else np.maximum(low, bound)
        for bound in evaluate(self.below, values) if self.below else ():
            high = bound if high is None else np.minimum(high, bound)
        return low, high

    def value(self, z: Floats, values: Mapping[str, Any]) -> Floats:
        if self.linear:
            return self.centre + self.scale * z
        low, high = self.limits(values)
        if low is None and high is None:
            return self.centre + self.scale * np.sinh(z)
        if low is None or high is None:
            gap = self.scale * np.exp(z)
            return high - gap if low is None else low + gap
        return low + (high - low) * special.expit(z)

    def log_slope(self, z: Floats, values: Mapping[str, Any]) -> Any:
        """Of `value`. NaN where the bounds leave no room."""
        if self.linear:
            return np.log(abs(self.scale))
        low, high = self.limits(values)
        if low is None and high is None:
            return np.log(self.scale * np.cosh(z))
        if low is None or high is None:
            return z + np.log(self.scale)
        return np.log((high - low) * special.expit(z) * special.expit(-z))

    def free(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The inverse of `value`. Not finite outside the bounds."""
        if self.linear:
            return (x - self.centre) / self.scale
        low, high = self.limits(values)
        if low is None and high is None:
            return np.arcsinh((x - self.centre) / self.scale)
        if low is None or high is None:
            return np.log((high - x if low is None else x - low) / self.scale)
        return special.logit((x - low) / (high - low))
