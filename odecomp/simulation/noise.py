"""The observation families' centres and random draws."""

import numpy as np

from odecomp.arrays import Floats
from odecomp.language.model import Family

# NumPy draws no Poisson count above about 9e18. Here its normal limit is exact to 1e-8.
_HUGE_COUNT = 1e16


def centre(family: Family, location: Floats) -> Floats:
    """The mean, or the median of a log-normal."""
    return np.exp(location) if family == "lognormal" else np.asarray(location, float)


def draw(family: Family, location: Floats, scale: Floats, rng: np.random.Generator) -> Floats:
    """One draw for each entry. A count whose mean has dipped below 0 is 0, and NaN stays NaN."""
    location, scale = np.broadcast_arrays(location, scale)
    if family in ("normal", "lognormal"):
        return centre(family, location + scale * rng.standard_normal(location.shape))
    mean = np.maximum(location, 0.0)
    if family == "negbinomial":
        size = np.where(scale > 0, scale, np.nan)
        mean = mean * rng.standard_gamma(size) / size
    usual = mean < _HUGE_COUNT
    counts = np.asarray(rng.poisson(np.where(usual, mean, 0.0)), float)
    if usual.all():
        return counts
    return np.where(usual, counts, np.rint(mean + np.sqrt(mean) * rng.standard_normal(mean.shape)))
