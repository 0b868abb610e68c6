"""Following many profiles at once, each in a slot of the trust-region optimiser.

A quantity u is held by a quadratic penalty, ((u - aim) / width)^2 / 2. Wherever that leaves u, the
optimum is exactly a point of u's profile. So u may be any function of the unknowns, and the
optimiser's first step from the last point is the path's tangent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.optimise.iteration import IDLE, RUNNING
from odecomp.engines.optimise.trust_region import Descents, settings
from odecomp.engines.target import Quadratic
from odecomp.inference.parameters.coordinates import Coordinate
from odecomp.inference.profiles.quantities import Quantities, slopes
from odecomp.inference.solution import Solution

#: A step spans so many widths of its penalty. One of two standard errors then falls 2% short.
_WIDTHS = 15.0
#: For all the steps of one slot. A curved valley may take more, but is then seldom worth them.
_MOST_ITERATIONS = 200


class Stop(NamedTuple):
    """A point of a profile."""

    #: From the estimate, along the quantity's axis.
    distance: float
    #: Of minus the log density, above the optimum's.
    rise: float
    point: Floats
    #: Minus the log density, its gradient and its curvature.
    expansion: tuple[float, Floats, Floats]


@dataclass(frozen=True)
class Side:
    """One side of one quantity's profile."""

    index: int
    axis: Coordinate
    #: The estimate's place on the axis, and the direction from it as -1 or 1.
    origin: float
    direction: int

    def distance(self, value: Any) -> Any:
        return self.direction * (self.axis.free(value, {}) - self.origin)

    def value(self, distance: float) -> float:
        """An infinite distance is the bound's."""
        if distance == np.inf:
            rising = self.direction * self.axis.placing({})[1] > 0
            return self.axis.upper if rising else self.axis.lower
        return float(self.axis.value(np.array(self.origin + self.direction * distance), {}))


class Route(Protocol):
    """The steps to take along a side."""

    side: Side
    #: A point whose rise is well under this need not be exact.
    exact_from: float

    def after(self, stop: Stop) -> tuple[Stop, float] | None:
        """Where to start the next step and the distance to aim for, until the route has ended."""


class Paths:
    """Minus the log density about an optimum, plus each route's penalty."""

    def __init__(self, solution: Solution, quantities: Quantities, tolerance: float) -> None:
        self._solution, self._quantities, self._tolerance = solution, quantities, tolerance
        (value,), (gradient,), (curvature,), work = solution.target.quadratic(solution.best[None])
        self.optimum = self.lowest = Stop(0.0, 0.0, solution.best, (value, gradient, curvature))
        #: The work of one evaluation with the optimiser's step, and of all so far.
        self.price, self.work = work + solution.space.size**3, 0.0

    def follow(self, routes: Sequence[Route], budget: float = np.inf) -> None:
        """Until all have ended, or the work has passed the budget."""
        target, count = self._solution.target, len(routes)
        self._routes, self._stops = routes, [self.optimum] * count
        self._trials, (self._aims, self._widths) = list(self._stops), np.ones((2, count))
        if (
            free := self._solution.space.free
        ) is not None:  # a noise that is held has a profile too
            free |= np.isin(np.arange(len(free)), [route.side.index for route in routes])
        self._free = free
        chosen = settings(self._tolerance, noise=target.noise)
        descents, slots = Descents(self._expand, target.box, count, chosen), np.arange(count)
        arrived: Ints = slots
        for _ in range(_MOST_ITERATIONS):
            self._depart(descents, arrived)
            running = descents.running(slots)
            over = self.work > budget or self._solution.progress.add(1, "steps")
            if over or not len(running):
                break
            descents.advance(running)
            arrived = running[[self._has_arrived(descents, slot) for slot in running]]

    def _depart(self, descents: Descents, slots: Ints) -> None:
        """A step that has no need to move the other unknowns may arrive at once."""
        while len(slots):
            going, steps = [], []
            for slot in slots:
                if self._stops[slot].rise < self.lowest.rise:
                    self.lowest = self._stops[slot]
                descents.state.status[slot] = IDLE
                if plan := self._routes[slot].after(self._stops[slot]):
                    self._stops[slot], self._aims[slot] = plan
                    going.append(slot)
                    steps.append(max(abs(plan[1] - plan[0].distance), 1e-12))
            if not going:
                return
            slots, starts = np.array(going), np.array([self._stops[slot].point for slot in going])
            self._widths[slots] = np.divide(steps, _WIDTHS)
            descents.begin(slots, starts, free=self._free)
            descents.state.radius[slots] += np.multiply(steps, 2)
            descents.advance(slots)
            slots = slots[descents.state.status[slots] > RUNNING]

    def _has_arrived(self, descents: Descents, slot: int) -> bool:
        state = descents.state
        if (state.point[slot] == self._trials[slot].point).all():
            self._stops[slot] = self._trials[slot]
        stop = self._stops[slot]
        near = abs(stop.distance - self._aims[slot]) < self._widths[slot]
        room = self._routes[slot].exact_from - stop.rise
        return bool(state.status[slot] > RUNNING or (near and state.hoped[slot] < room / 10))

    def _expand(self, points: Floats, slots: Ints) -> Quadratic:
        if np.array_equal(points, [self._stops[slot].point for slot in slots]):
            parts = zip(*(self._stops[slot].expansion for slot in slots), strict=True)
            value, gradient, curvature = map(np.array, parts)
        else:
            value, gradient, curvature, work = self._solution.target.quadratic(points)
            self.work += work + len(points) * points.shape[1] ** 3

        near = self._quantities.near(points)
        distances = np.empty(near.shape[1:])
        for at, slot in enumerate(slots):
            side, own = self._routes[slot].side, (value[at], gradient[at], curvature[at])
            distances[at] = side.distance(near[side.index, at])
            rise = value[at] - self.optimum.expansion[0]
            self._trials[slot] = Stop(distances[at, 0], rise, points[at], own)
        gap = (distances[:, 0] - self._aims[slots]) / self._widths[slots]
        normal = slopes(distances) / self._widths[slots, None]
        # A logarithm that has run off has no gradient to bring it back when the profile needs it.
        # This pull towards the rough sizes does so, and costs about the tolerance.
        length = np.hypot(points, 1)
        return Quadratic(
            value + gap**2 / 2 + self._tolerance * length.sum(axis=1),
            gradient + gap[:, None] * normal + self._tolerance * points / length,
            curvature + normal[:, :, None] * normal[:, None],
        )
