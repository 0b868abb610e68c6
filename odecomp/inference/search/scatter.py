"""Generators of starts that scatter points: about the rough sizes, over the bounds and priors, and
around the best optima so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats
from odecomp.engines.optimise.optima import levels
from odecomp.engines.optimise.tasks import Starts
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.parameters.coordinates import ASINH, LINEAR
from odecomp.inference.parameters.scales import Scales
from odecomp.inference.parameters.space import FARTHEST, Space
from odecomp.inference.targets.series import SeriesTarget

#: A likelihood costs a few percent of a descent, so each start is the best of so many points.
TRIED = 16
#: In e-folds: how far from its rough size an unknown usually is, and how far it may well be.
USUAL, WIDE = 1.3, 3.0
#: The share of a size with no sign constraint that is tried with a minus sign.
_NEGATIVE = 0.1
_READINGS = 4


@dataclass(frozen=True)
class Scatter:
    """Random points of a space. The noise stays at its rough size, to judge all curves alike."""

    space: Space
    scales: Scales

    def by_dimensions(
        self, rng: Generator, count: int, spread: Floats | float, negative: float = _NEGATIVE
    ) -> Floats:
        """About the sizes that dimensional analysis gives, and anywhere in the data's times."""
        return self._placed(rng, spread * rng.standard_normal((count, self.space.size)), negative)

    def by_other_readings(self, rng: Generator, count: int) -> Floats:
        """The same, where the analysis may have weighed its equations otherwise."""
        moves = self.scales.other_readings(rng, self.space.names, _READINGS)
        logs = rng.uniform(0.5, WIDE, (count, 1)) * rng.standard_normal((count, self.space.size))
        logs[:, : moves.shape[1]] += moves[rng.integers(_READINGS, size=count)]
        return self._placed(rng, logs)

    def hurried(self, rng: Generator, hurry: Floats) -> Floats:
        """With the rates raised together by exp(hurry), one for each point."""
        shape = len(hurry), self.space.size
        each = hurry[:, None] * ((rng.random(shape) < 0.7) | (rng.random((len(hurry), 1)) < 0.5))
        return self._placed(rng, rng.standard_normal(shape) + each * self.tempo)

    def by_bounds(self, rng: Generator, count: int) -> Floats:
        """From each written prior, else evenly over the box, else far about the rough size."""
        space, (lower, upper) = self.space, self.space.box
        points, boxed = self.by_dimensions(rng, count, 2 * WIDE), upper - lower < FARTHEST / 2
        points[:, boxed] = rng.uniform(lower[boxed], upper[boxed], (count, boxed.sum()))
        drawn = {
            c.name: c.prior.from_normal(rng.standard_normal(count))
            for c in space.coordinates
            if c.prior and c.prior.family != "uniform"
        }
        return np.where(self.noise, self.guess, space.locate(drawn, points))

    @cached_property
    def guess(self) -> Floats:
        """The rough sizes themselves."""
        return self._placed(None, np.zeros((1, self.space.size)))[0]

    @cached_property
    def noise(self) -> Bools:
        return self.space.having("noise")

    @cached_property
    def tempo(self) -> Floats:
        """The power of 1 / time in each coordinate's units."""
        own = [self.scales.tempo.get(name, 0.0) for name in self.space.names]
        return np.pad(own, (0, self.space.size - len(own)))

    def _placed(self, rng: Generator | None, logs: Floats, negative: float = _NEGATIVE) -> Floats:
        """The points whose values are their rough sizes times exp(logs)."""
        space, scales, points = self.space, self.scales, logs * ~self.noise
        chance = rng.random(logs.shape) if rng else np.full(logs.shape, 0.5)
        for i, c in enumerate(space.coordinates):
            if c.name in scales.instants and c.transform is LINEAR:
                points[:, i] = 3 * chance[:, i] - 1.5
            elif c.transform is ASINH:
                is_start = c.name not in scales.size
                minus = 0.45 if is_start and scales.signed else negative
                size = c.size * np.exp(points[:, i] * (0.5 if is_start else 1))
                points[:, i] = c.free(np.where(chance[:, i] < minus, -size, size), {})
        for shape in space.functions:
            where, level = space.weights[shape.name], logs[:, space.weights[shape.name].start]
            points[:, where] = 0
            points[:, where.start] = level if shape.name in scales.exponent else np.exp(level / 2)
        return space.box.clip(points)


def screened(target: SeriesTarget, points: Floats, count: int) -> Starts:
    """The likeliest few."""
    # Alike points go in one group of lanes, so that few groups must wait for a fast one.
    points = points[np.argsort(np.abs(points).max(axis=1, initial=0), kind="stable")]
    density, work = target.log_density_and_work(points)
    best = np.argsort(-density, kind="stable")[:count]
    return Starts(points[best], work)


@dataclass(frozen=True)
class Scattering:
    target: SeriesTarget
    scatter: Scatter
    count: int


@dataclass(frozen=True)
class Given(Scattering):
    """The user's start. What it leaves out comes from the rough sizes."""

    start: Mapping[str, float]
    weight: int
    name, share = "the given start", 0.0

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        space, points = self.scatter.space, self.scatter.guess[None]
        if all(c.name in self.start or c.role == "noise" for c in space.coordinates):
            return Starts(space.locate(self.start, points))
        points = np.concatenate([points, self.scatter.by_dimensions(rng, TRIED - 1, USUAL)])
        return screened(self.target, space.locate(self.start, points), 1)


@dataclass(frozen=True)
class Opening(Scattering):
    """The rough sizes, with the signs that the equations suggest, and the priors if any are
    written. That is enough for a textbook problem."""

    name, weight, share = "the rough sizes", 1, 0.0

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        scatter = self.scatter
        points = scatter.by_dimensions(rng, TRIED * self.count, USUAL, negative=0.0)
        points[0] = scatter.guess
        if any(coordinate.prior for coordinate in scatter.space.coordinates):
            points[1::2] = scatter.by_bounds(rng, len(points) // 2)
        return screened(self.target, points, self.count)


@dataclass(frozen=True)
class Dimensional(Scattering):
    name, weight, share = "dimensional analysis", 1, 2.0

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        scatter, count, half = self.scatter, TRIED * self.count, self.count // 2
        # Each kind is screened on its own, or the one with the tamest curves would take all.
        kinds = (
            scatter.by_other_readings(rng, count // 2),
            scatter.hurried(rng, rng.uniform(0, scatter.scales.pace + 1, count)),
        )
        first, second = (screened(self.target, points, half) for points in kinds)
        return Starts(np.vstack([first.points, second.points]), first.work + second.work)


@dataclass(frozen=True)
class Bounds(Scattering):
    name, weight, share = "the bounds and priors", 1, 0.5

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        return screened(self.target, self.scatter.by_bounds(rng, TRIED * self.count), self.count)


@dataclass(frozen=True)
class Hopping(Scattering):
    """Basin hopping: one of the best optima, jittered, with a few coordinates drawn afresh.

    A false optimum mostly has a process switched off or made instant, so the coordinates that are
    at a bound or have no effect are the likeliest to be drawn again.
    """

    name, weight, share = "the best optima", 0, 3.0

    def __call__(self, rng: Generator, known: Minima, allowance: float) -> Starts:
        scatter, (lower, upper), count = self.scatter, self.target.box, self.count
        if not len(known):
            return Starts(known.point)
        level = levels(known.value)
        odds = np.exp(-level / 3) / np.bincount(level)[level]
        parents = known.take(rng.choice(len(known), count, p=odds / odds.sum()))
        points, shape = parents.point, parents.point.shape
        idle = (
            (points <= lower) | (points >= upper) | (np.diagonal(parents.curvature, 0, 1, 2) < 0.1)
        )
        afresh = rng.random(shape) < np.where(idle, 0.5, 0.15)
        wide, bounded = scatter.by_dimensions(rng, count, WIDE), scatter.by_bounds(rng, count)
        fresh = np.where(rng.random((count, 1)) < 0.5, wide, bounded)
        jitter = np.exp(rng.uniform(-3.5, 0, (count, 1))) * rng.standard_normal(shape)
        moved = np.where(scatter.noise, points, np.where(afresh, fresh, points + jitter))
        return Starts(self.target.box.clip(moved))
