"""The log density of one measurement, and its score and information."""

import math
from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.numerics import lanes
from odecomp.numerics.jit import inner

#: A log-normal measurement is NORMAL in its logarithm.
NORMAL, POISSON, NEGBINOMIAL = 0, 1, 2

LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


class Measurements(NamedTuple):
    """A row stands for `weight` measurements with mean `value` and `spread` about it."""

    observation: Ints
    family: Ints
    censored: Ints
    value: Floats
    weight: Floats
    #: What the log of the scale is multiplied by: `weight`, less the share that a fit used up.
    freedom: Floats
    #: A sum of squares.
    spread: Floats
    #: Terms of the log density that no parameter changes.
    constant: Floats


class Terms(NamedTuple):
    """The log density, its derivatives by location and scale, and the information on each."""

    log_density: Any
    by_location: Any
    by_scale: Any
    on_location: Any
    on_scale: Any


@inner
def terms(rows: Any, i: int, location: Any, scale: Any, log_scale: Any) -> Any:
    y, family, side = rows.value[i], rows.family[i], rows.censored[i]
    if family != NORMAL:
        return _count(y, family, side, location, scale)
    if side != 0:
        return _censored(side * (y - location) / scale, side, scale)
    # Proportional noise makes a zero certain where the curve is zero, as before the first dose.
    certain = (scale == 0.0) * (location == y)
    inverse = lanes.where(certain, 0.0, 1.0 / scale)
    weight, z = rows.weight[i], (y - location) * inverse
    squares = weight * z * z + rows.spread[i] * inverse * inverse
    log_scale = lanes.where(certain, 0.0, log_scale + LOG_ROOT_2PI)
    information = weight * inverse * inverse
    return Terms(
        rows.constant[i] - rows.freedom[i] * log_scale - 0.5 * squares,
        weight * z * inverse,
        (squares - rows.freedom[i]) * inverse,
        information,
        2.0 * rows.freedom[i] * inverse * inverse,
    )


@inner
def _censored(z: Any, side: int, scale: Any) -> Any:
    """The chance Phi(z) of lying beyond the limit; far in the tail, by its asymptotic series."""
    z = lanes.minimum(z, 30.0)
    log_height = -0.5 * z * z - LOG_ROOT_2PI
    series = (1.0 - 1.0 / (z * z) + 3.0 / (z * z * z * z)) / -z
    near = 0.5 * lanes.erfc(z * -math.sqrt(0.5))
    log_chance = lanes.where(z < -30.0, log_height + lanes.log(series), lanes.log(near))
    inverse = lanes.where(z < 30.0, 1.0 / scale, 0.0)
    hazard = lanes.where(z < -30.0, 1.0 / series, lanes.exp(log_height) / near)
    information = lanes.minimum(hazard * (hazard + z), 1.0) * inverse * inverse
    slope = hazard * inverse
    return Terms(log_chance, -side * slope, -z * slope, information, information * z * z)


@inner
def _count(y: float, family: int, side: int, mean: Any, size: Any) -> Any:
    # A mean that a spline's error has put a hair below zero is zero.
    mean = lanes.where(mean > -1e-6, lanes.maximum(mean, 1e-300), np.nan)
    low, high = (y, y) if side == 0 else (0.0, y - 1.0 if side > 0 else y)
    chance = by_mean = by_size = log_chance = lanes.full(0.0)
    variance = mean if family == POISSON else mean + mean * mean / size
    for k in range(int(low), int(high) + 1):
        log_chance = k * lanes.log(mean) - lanes.lgamma(k + 1.0)
        size_score = lanes.full(0.0)
        if family == POISSON:
            log_chance -= mean
        else:
            log_chance += _size_terms(k, mean, size)
            rise = _size_terms(k, mean, size * 1.0001) - _size_terms(k, mean, size * 0.9999)
            size_score = rise / (0.0002 * size)
        share = lanes.exp(log_chance) if side != 0 else lanes.full(1.0)
        chance += share
        by_mean += share * (k - mean) / variance
        by_size += share * size_score
    if side != 0:
        chance = chance if side > 0 else chance - 1.0
        log_chance = lanes.log(side * chance)
    # The size's information is that of a normal variable with this variance.
    on_size = 0.5 * (mean / (size * (size + mean))) ** 2
    by_mean, by_size = by_mean / chance, by_size / chance
    on_mean = 1.0 / (variance + 1e-12) if side == 0 else by_mean * by_mean
    return Terms(log_chance, by_mean, by_size, on_mean, on_size)


@inner
def _size_terms(k: int, mean: Any, size: Any) -> Any:
    size = lanes.minimum(size, 1e8)  # beyond this it is Poisson, and lgamma loses its digits
    ratio = lanes.lgamma(size + k) - lanes.lgamma(size)
    return ratio - k * lanes.log(size + mean) - size * lanes.log(1.0 + mean / size)
