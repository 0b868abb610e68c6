"""poisson(mean)."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from odecomp.arrays import Floats
from odecomp.distributions.families.counts import Counts, poisson_draws
from odecomp.distributions.families.family import Terms


class Poisson(Counts):
    name = "poisson"
    arguments = ("mean",)
    cures = dict.fromkeys(("wider", "uneven", "up", "down"), "`negbinomial(mean, size)`")

    def cdf(self, linked: Floats, location: Floats, scale: Floats) -> Floats:
        return special.gammaincc(np.floor(linked) + 1, np.maximum(location, 1e-300))

    def deviation(self, location: Floats, scale: Floats) -> Floats:
        return np.sqrt(location)

    def draw(self, location: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
        return poisson_draws(np.maximum(np.broadcast_arrays(location, scale)[0], 0.0), rng)

    def chance(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        def terms(count: Any, mean: Any, _: Any) -> Any:
            log_chance, none = count * lanes.log(mean) - lanes.lgamma(count + 1.0), lanes.full(0.0)
            return log_chance - mean, (count - mean) / mean, none, 1.0 / (mean + 1e-12), none

        return terms
