"""Checks on the sampler's arguments."""

from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike

from odecomp.arrays import Floats

# Warm-up fits full covariance matrices, at a cost that grows as the fourth power of this.
MOST_DIMENSIONS = 200


def check_count(name: str, count: object) -> None:
    """Refuse anything but a positive whole number."""
    if isinstance(count, bool) or not isinstance(count, Integral) or int(count) < 1:
        raise ValueError(f"{name} must be a whole number of at least 1, not {count!r}")


def checked_starts(start: ArrayLike) -> Floats:
    """The starts as a (modes, dim) array."""
    starts = _finite("start", start)
    if starts.ndim not in (1, 2) or not starts.size:
        raise ValueError(f"start must have shape (dim,) or (modes, dim), not {starts.shape}")
    if starts.shape[-1] > MOST_DIMENSIONS:
        raise ValueError(f"start has {starts.shape[-1]} dimensions; the limit is {MOST_DIMENSIONS}")
    return np.atleast_2d(starts)


def checked_covariances(covariance: ArrayLike, modes: int, dim: int) -> Floats:
    """The covariances as a (modes, dim, dim) array."""
    matrices = _finite("covariance", covariance)
    if matrices.shape not in ((dim, dim), (modes, dim, dim)):
        raise ValueError(
            f"covariance must have shape {(dim, dim)} or {(modes, dim, dim)}, not {matrices.shape}"
        )
    matrices = np.broadcast_to(matrices, (modes, dim, dim))
    symmetric = (matrices + matrices.mT) / 2
    try:
        np.linalg.cholesky(symmetric)
    except np.linalg.LinAlgError:
        raise ValueError("covariance must be positive definite; it may be left out") from None
    sds = np.sqrt(symmetric.diagonal(axis1=1, axis2=2))
    if (np.abs(matrices - symmetric) > 1e-3 * sds[:, :, None] * sds[:, None, :]).any():
        raise ValueError("covariance must be symmetric; it may be left out")
    return symmetric


def _finite(name: str, values: ArrayLike) -> Floats:
    try:
        array = np.array(values, dtype=float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be an array of numbers") from None
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must hold only finite numbers")
    return array
