"""What the families of counts share. Their location is the mean."""

import math
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.distributions.families.family import Family, Terms

# NumPy draws no Poisson count above about 9e18. Here its normal limit is exact to 1e-8.
_HUGE_COUNT = 1e16


class Counts(Family):
    positive = True
    least_location = 0.0
    grain = 1.0

    def impossible(self, y: Floats, exact: Bools | bool) -> tuple[Bools, str]:
        broken = (y < 0) | ((y > np.floor(y)) & exact)
        return broken, "is a count, so it must be a whole number from 0, not {cell}"

    @abstractmethod
    def chance(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        """f(count, mean, scale), for a mean above 0."""

    def density(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        chance, sound = inner(self.chance(lanes, inner)), inner(_sound_mean(lanes))
        return lambda row, mean, scale: chance(row.value, sound(mean), scale)

    def tail(self, lanes: Any, inner: Callable[..., Any]) -> Terms:
        chance, sound = inner(self.chance(lanes, inner)), inner(_sound_mean(lanes))

        def terms(row: Any, mean: Any, scale: Any) -> Any:
            """Sums the counts below the limit; for a count above it, those that it cannot be."""
            below = lanes.largest(row.side) > 0.0
            total = by_mean = by_scale = lanes.full(0.0)
            mean, on_scale = sound(mean), total
            limit = lanes.largest(row.value)
            for count in range(math.ceil(limit) if below else math.floor(limit) + 1):
                one = chance(lanes.full(count), mean, scale)
                share, on_scale = lanes.exp(one[0]), one[4]
                total += share
                by_mean += share * one[1]
                by_scale += share * one[2]
            total -= not below
            by_mean /= total
            return lanes.log(row.side * total), by_mean, by_scale / total, by_mean**2, on_scale

        return terms


def _sound_mean(lanes: Any) -> Callable[[Any], Any]:
    """A mean that the solver's error has put a hair below zero is zero."""
    return lambda mean: lanes.where(mean > -1e-6, lanes.maximum(mean, 1e-300), np.nan)


def poisson_draws(mean: Floats, rng: np.random.Generator) -> Floats:
    usual = mean < _HUGE_COUNT
    counts = np.asarray(rng.poisson(np.where(usual, mean, 0.0)), float)
    if usual.all():
        return counts
    return np.where(usual, counts, np.rint(mean + np.sqrt(mean) * rng.standard_normal(mean.shape)))
