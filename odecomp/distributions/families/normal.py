"""normal(mean, sd)."""

import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from scipy import special

from odecomp.arrays import Floats
from odecomp.distributions.families.family import Family, Terms
from odecomp.distributions.priors import LOG_ROOT_2PI


class Normal(Family):
    name = "normal"
    arguments = ("mean", "sd")
    gaussian = True
    cures: ClassVar[Mapping[str, str]] = {
        "wider": "an unknown in place of the standard deviation",
        "uneven": "noise that follows the prediction x, as in `normal(x, sqrt(a^2 + (b*x)^2))`",
        "up": "`lognormal(log(x), s)`, for the prediction x",
    }

    def cdf(self, linked: Floats, location: Floats, scale: Floats) -> Floats:
        return special.ndtr((linked - location) / scale)

    def draw(self, location: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
        location, scale = np.broadcast_arrays(location, scale)
        return self.centre(location + scale * rng.standard_normal(location.shape))

    def density(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        def terms(row: Any, mean: Any, sd: Any) -> Any:
            # Proportional noise makes a zero certain where the curve is zero, as before a dose.
            certain = (sd == 0.0) * (mean == row.value)
            inverse = lanes.where(certain, 0.0, row.inverse_scale)
            z = (row.value - mean) * inverse
            squares = row.weight * z * z + row.spread * inverse * inverse
            log_width = lanes.where(certain, 0.0, row.log_scale + LOG_ROOT_2PI)
            return (
                -row.freedom * log_width - 0.5 * squares,
                row.weight * z * inverse,
                (squares - row.freedom) * inverse,
                row.weight * inverse * inverse,
                2.0 * row.freedom * inverse * inverse,
            )

        return terms

    def tail(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        def terms(row: Any, mean: Any, sd: Any) -> Any:
            """The chance is Phi(z); beyond 30 deviations, by its asymptotic series."""
            z = lanes.minimum(row.side * (row.value - mean) / sd, 30.0)
            log_height = -0.5 * z * z - LOG_ROOT_2PI
            series = (1.0 - 1.0 / (z * z) + 3.0 / (z * z * z * z)) / -z
            near = 0.5 * lanes.erfc(z * -math.sqrt(0.5))
            log_chance = lanes.where(z < -30.0, log_height + lanes.log(series), lanes.log(near))
            inverse = lanes.where(z < 30.0, 1.0 / sd, 0.0)
            hazard = lanes.where(z < -30.0, 1.0 / series, lanes.exp(log_height) / near)
            information = lanes.minimum(hazard * (hazard + z), 1.0) * inverse * inverse
            slope = hazard * inverse
            return log_chance, -row.side * slope, -z * slope, information, information * z * z

        return terms
