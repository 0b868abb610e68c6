"""The residuals in `Likelihood.details`, which drift at a false optimum or a wrong equation."""

import numpy as np

from odecomp.arrays import Floats
from odecomp.likelihood.observations import Observations
from odecomp.likelihood.observe import BY_LOCATION, BY_SCALE, ON_LOCATION, SCALE


def in_noise_units(details: Floats) -> Floats:
    return details[BY_LOCATION] / np.sqrt(details[ON_LOCATION])


def row_squares(observations: Observations, details: Floats) -> Floats:
    """Under Gaussian noise, each row's sum of squares over the noise's variance."""
    return details[BY_SCALE] * details[SCALE] + observations.measurements.freedom


def serial_correlations(observations: Observations, details: Floats) -> tuple[Floats, Floats]:
    """For each observation, how well earlier residuals predict the next, and a standard error.

    An oscillation of four rows a period shows only two rows apart, and a faster one is negative.
    """
    residuals = in_noise_units(details)
    residuals[~np.isfinite(residuals)] = 0
    which = observations.measurements.observation
    order = np.argsort(which, kind="stable")
    which, residuals, segment = which[order], residuals[order], observations.rows.segment[order]
    counts, squares = np.bincount(which), np.bincount(which, residuals**2) + 1e-300

    def at(lag: int) -> Floats:
        paired = (which[lag:] == which[:-lag]) & (segment[lag:] == segment[:-lag])
        products = residuals[lag:] * residuals[:-lag] * paired
        return np.bincount(which[lag:], products, len(counts)) / squares

    # Fitting makes the residuals of short series alternate, so that counts for less.
    first, allowance = at(1), (5 + 8 * segment.max()) / np.maximum(counts, 1)
    alternating = -np.minimum(first, at(2)) - allowance
    return np.maximum(first, alternating), 1 / np.sqrt(np.maximum(counts, 1))
