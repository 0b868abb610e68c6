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


def lesser(first: Floats, second: Floats) -> Floats:
    """Of two informations, the smaller along each direction that is independent in both."""
    scale = np.sqrt(np.diag(first + second).clip(1e-300))
    strengths, axes = np.linalg.eigh((first + second) / np.outer(scale, scale))
    seen = strengths > 1e-12
    root, white = (
        axes[:, seen] * strengths[seen] ** p * scale[:, None] ** (2 * p) for p in (0.5, -0.5)
    )
    shares, turn = np.linalg.eigh(white.T @ first @ white)
    return root @ turn * np.minimum(shares, 1 - shares).clip(0) @ (root @ turn).T
