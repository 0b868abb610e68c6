"""Covariances from curvatures that may be singular."""

import numpy as np

from odecomp.arrays import Floats


def inverse(curvature: Floats, ridge: float = 1e-11) -> Floats:
    """The covariance, with a vast but finite variance along directions that are flat."""
    scale = 1 / np.sqrt(np.diagonal(curvature, 0, -2, -1) + 1e-30)
    scales = scale[..., :, None] * scale[..., None, :]
    scaled = curvature * scales
    np.einsum("...ii->...i", scaled)[...] = 1 + ridge
    return np.linalg.inv(scaled) * scales
