"""One unknown as a function of one coordinate."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import sympy
from scipy import special

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.distributions.priors import DISTRIBUTIONS
from odecomp.language.model import Scale

#: A spread is a random effect's standard deviation, a partial is a partial correlation, and a
#: roughness is the standard deviation of an unknown function's wiggles.
Role = Literal["parameter", "noise", "spread", "partial", "adhesion", "roughness"]

#: A box lies this far inside the bounds, because a constraint such as `F < 1` is strict.
_HAIR = 1e-9
#: In e-folds, over which a softened transform comes to a halt.
_SOFT = 0.2


@dataclass(frozen=True)
class NumericPrior:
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


class Transform(NamedTuple):
    """value = offset + factor * forward(z)."""

    name: str
    forward: Callable[[Any], Any]
    inverse: Callable[[Any], Any]
    log_slope: Callable[[Any], Any]

    def __reduce__(self) -> str:
        """Each is pickled as this module's constant, and so stays itself."""
        return self.name


LINEAR = Transform("LINEAR", np.positive, np.positive, np.zeros_like)
#: Linear near 0 and logarithmic beyond, so that steps cross both zero and orders of magnitude.
ASINH = Transform("ASINH", np.sinh, np.arcsinh, lambda z: np.log(np.cosh(z)))
LOG = Transform("LOG", np.exp, np.log, np.positive)
LOGIT = Transform(
    "LOGIT", special.expit, special.logit, lambda z: -np.logaddexp(0, z) - np.logaddexp(0, -z)
)


#: Exponential above a fifth of the scale, and linear below, with a soft halt at 0. The logarithm of
#: a scale that may be 0 has a long tail, in which a sampler sticks.
SOFT_ZERO = Transform(
    "SOFT_ZERO",
    lambda z: _SOFT * np.expm1(_SOFT * np.logaddexp(0, z / _SOFT)),
    lambda x: _SOFT * np.log(np.expm1(np.log1p(x / _SOFT) / _SOFT)),
    lambda z: _SOFT * np.logaddexp(0, z / _SOFT) - np.logaddexp(0, -z / _SOFT) + np.log(_SOFT),
)


@dataclass(frozen=True)
class SoftLog:
    """A `Transform` from 1 to e^width, which is the exponential but for its softened ends.

    A ridge on which only a product is known then stays straight, where a logit would bend it.
    """

    width: float

    def forward(self, z: Any) -> Any:
        low, high = self._beyond(z)
        return np.exp(_SOFT * (np.logaddexp(0, low) - np.logaddexp(0, high)))

    def inverse(self, x: Any) -> Any:
        low, high = np.log(x) / _SOFT, (np.log(x) - self.width) / _SOFT
        return _SOFT * (low + np.log(np.expm1(-low) / np.expm1(high))) - self.width / 2

    def log_slope(self, z: Any) -> Any:
        low, high = self._beyond(z)
        return np.log(self.forward(z)) - np.logaddexp(0, -low) - np.logaddexp(0, high)

    def _beyond(self, z: Any) -> tuple[Any, Any]:
        return (z + self.width / 2) / _SOFT, (z - self.width / 2) / _SOFT


@dataclass(frozen=True)
class Coordinate:
    """An optimiser wants `boxed` coordinates: the logarithm of whatever keeps its sign, with the
    bounds as a box. A sampler wants the bounds infinitely far away, as in the log of the distance
    from one bound or the logit between two. Bounds that other unknowns set are always so.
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
    prior: NumericPrior | None = None
    #: A lower bound that only keeps the arithmetic sound, and that results do not show.
    floor: float = -np.inf
    #: The value is centre + scale * z, whatever its bounds.
    linear: bool = False
    boxed: bool = True
    #: For a sampler: the value may well be next to its lower bound, if that is its only one.
    soft: bool = False

    @property
    def bounded(self) -> bool:
        return bool(self.above or self.below or self.lower > -np.inf or self.upper < np.inf)

    @property
    def dependent(self) -> bool:
        return bool(self.above or self.below) and not self.linear

    @cached_property
    def _sides(self) -> tuple[bool, bool]:
        """The sides whose bounds the transform itself keeps."""
        if self.linear:
            return False, False
        if self.boxed and not self.dependent:
            return self.lower >= 0, self.upper <= 0
        low = max(self.lower, self.floor) > -np.inf or bool(self.above)
        return low, self.upper < np.inf or bool(self.below)

    @cached_property
    def transform(self) -> Transform | SoftLog:
        logarithmic = self.prior and self.prior.family == "loguniform"
        if logarithmic and not (self.boxed or self.linear or self.dependent):
            return SoftLog(float(np.log(self.upper / self.lower)))
        if self.soft and self._sides == (True, False):
            return SOFT_ZERO
        return LINEAR if self.linear else (ASINH, LOG, LOGIT)[sum(self._sides)]

    def placing(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """The transform's offset and factor."""
        if isinstance(self.transform, SoftLog):
            return 0.0, self.lower
        has_low, has_high = self._sides
        if not (has_low or has_high):
            return self.centre, self.scale
        low: Any = 0.0
        high: Any = 0.0
        if self.dependent or not self.boxed:
            low, high = max(self.lower, self.floor), self.upper
            for bound in evaluate(self.above, values) if self.above else ():
                low = np.maximum(low, bound)
            for bound in evaluate(self.below, values) if self.below else ():
                high = np.minimum(high, bound)
        if has_low and has_high:
            return low, np.where(high > low, high - low, np.nan)
        return (low, self.scale) if has_low else (high, -self.scale)

    @cached_property
    def box(self) -> tuple[float, float]:
        if self.dependent or not (self.boxed or self.linear):
            return -np.inf, np.inf
        low, high = sorted(self.free(x, {}) for x in (max(self.lower, self.floor), self.upper))
        hair = _HAIR * min(high - low, 1)
        return low + hair, high - hair

    def value(self, z: Floats, values: Mapping[str, Any]) -> Floats:
        offset, factor = self.placing(values)
        return offset + factor * self.transform.forward(z)

    def log_slope(self, z: Floats, values: Mapping[str, Any]) -> Any:
        """Of `value`. NaN where the bounds leave no room."""
        return np.log(np.abs(self.placing(values)[1])) + self.transform.log_slope(z)

    def free(self, x: Any, values: Mapping[str, Any]) -> Any:
        """The inverse of `value`. Not finite where no coordinate gives `x`."""
        offset, factor = self.placing(values)
        with np.errstate(all="ignore"):
            return self.transform.inverse((x - offset) / factor)
