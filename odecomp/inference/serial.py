"""Whether residuals drift, as they do at a false optimum or under a wrong equation."""

import numpy as np

from odecomp.arrays import Floats
from odecomp.smoothing.evidence import Evidence
from odecomp.smoothing.kernels.observe import BY_LOCATION, ON_LOCATION


def serial_correlations(evidence: Evidence, details: Floats) -> tuple[Floats, Floats]:
    """For each observation, the correlation of neighbouring residuals, and its standard error."""
    residuals = details[BY_LOCATION] / np.sqrt(details[ON_LOCATION])
    residuals[~np.isfinite(residuals)] = 0
    which = evidence.measurements.observation
    order = np.argsort(which, kind="stable")
    which, residuals, occasion = which[order], residuals[order], evidence.rows.occasion[order]
    neighbours = (which[1:] == which[:-1]) & (occasion[1:] == occasion[:-1])
    counts, squares = np.bincount(which), np.bincount(which, residuals**2)
    products = np.bincount(which[1:], residuals[1:] * residuals[:-1] * neighbours, len(counts))
    return products / (squares + 1e-300), 1 / np.sqrt(np.maximum(counts, 1))
