"""negbinomial(mean, size), whose variance is mean + mean^2 / size."""

from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from odecomp.arrays import Floats
from odecomp.distributions.families.counts import Counts, poisson_draws
from odecomp.distributions.families.family import Terms


class NegativeBinomial(Counts):
    name = "negbinomial"
    arguments = ("mean", "size")
    cures: ClassVar[Mapping[str, str]] = {
        "wider": "an unknown in place of the size",
        "uneven": "a size that follows the mean x, as in `negbinomial(x, r*x)`",
    }

    def cdf(self, linked: Floats, location: Floats, scale: Floats) -> Floats:
        size, count = np.minimum(scale, 1e8), np.floor(linked)
        chance = special.betainc(size, count + 1, size / (size + np.maximum(location, 0)))
        return np.where(count < 0, 0.0, chance)

    def deviation(self, location: Floats, scale: Floats) -> Floats:
        return np.sqrt(location + location**2 / scale)

    def rough_scale(self, y: Floats) -> float:
        return 10.0

    def draw(self, location: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
        mean, size = np.broadcast_arrays(np.maximum(location, 0.0), scale)
        size = np.where(size > 0, size, np.nan)
        return poisson_draws(mean * rng.standard_gamma(size) / size, rng)

    def chance(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        @inner
        def with_size(count: Any, mean: Any, size: Any) -> Any:
            size = lanes.minimum(size, 1e8)  # beyond this it is Poisson, and lgamma loses digits
            ratio = lanes.lgamma(size + count) - lanes.lgamma(size)
            return ratio - count * lanes.log(size + mean) - size * lanes.log(1.0 + mean / size)

        def terms(count: Any, mean: Any, size: Any) -> Any:
            rest = count * lanes.log(mean) - lanes.lgamma(count + 1.0)
            rise = with_size(count, mean, size * 1.0001) - with_size(count, mean, size * 0.9999)
            variance = mean + mean * mean / size
            return (
                rest + with_size(count, mean, size),
                (count - mean) / variance,
                rise / (0.0002 * size),
                1.0 / (variance + 1e-12),
                # That of a normal variable with this variance.
                0.5 * (mean / (size * (size + mean))) ** 2,
            )

        return terms
