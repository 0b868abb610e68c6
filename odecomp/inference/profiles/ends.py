"""Finding where one side of a profile crosses its cut-off, by a safeguarded secant method."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import special

from odecomp.inference.parameters.coordinates import LINEAR
from odecomp.inference.profiles.paths import Side, Stop

#: In e-folds, about a thousandfold. A profile that is level so far beyond both the estimate and
#: the rough size has no end.
_FAR = 7.0
#: Along an axis, the longest first step, and the longest that may more than double the distance.
_FIRST, _LONGEST = 2.0, 6.0
#: So many steps find any end that has a meaning.
_MOST_STEPS = 25


@dataclass(frozen=True)
class Cutoff:
    """Student's t for an interval, with the degrees of freedom of a noise that is profiled too."""

    t: float
    freedom: float = np.inf

    @staticmethod
    def at(level: float, freedom: float, profiled: bool = True) -> "Cutoff":
        """`profiled` says that the freedom is that of a noise which follows the profile."""
        t = float(special.stdtrit(freedom, (1 + level) / 2))
        return Cutoff(t, freedom if profiled else np.inf)

    @property
    def rise(self) -> float:
        """With the noise at RSS / freedom, this makes the interval that of the F test."""
        if self.freedom == np.inf:
            return self.t**2 / 2
        return float(self.freedom / 2 * np.log1p(self.t**2 / self.freedom))

    def share(self, rise: float) -> float:
        """Bates and Watts's profile t as a share of the cut-off. It is linear in a linear model."""
        if self.freedom < np.inf:
            rise = self.freedom / 2 * np.expm1(min(2 * rise / self.freedom, 50))
        return float(np.sqrt(2 * max(rise, 0))) / self.t


@dataclass
class End:
    """A `Route` to an interval's end."""

    side: Side
    cutoff: Cutoff
    #: The value at which the end is expected.
    wald: float
    #: A point is near enough to interpolate from if its share of the cut-off is within this of 1.
    precision: float
    #: Only overflow can make the curves undefined on this side, so that is no end.
    overflows: bool = False
    #: The end's, once it is known. Infinite if the profile stays level, or meets a bound.
    distance: float | None = None
    inside: list[Stop] = field(default_factory=list)
    outside: Stop | None = None
    _plans: list[tuple[Stop, float]] = field(default_factory=list)
    exact_from: float = field(init=False)

    def __post_init__(self) -> None:
        self.exact_from = self.cutoff.rise

    @property
    def value(self) -> float:
        """Of an end that was not found, the best guess."""
        if self.distance is not None:
            return self.side.value(self.distance)
        if self.outside:
            return self.side.value(self.crossing())
        passed = self.inside and self.inside[-1].distance > self.side.distance(self.wald)
        return self.side.value(self.inside[-1].distance) if passed else self.wald

    @property
    def span(self) -> float:
        """As far as the end, or else as far as the profile was followed."""
        if self.distance is None or self.distance == np.inf:
            return self.inside[-1].distance
        return self.distance

    @cached_property
    def _limit(self) -> float:
        side = self.side
        return side.direction * (side.axis.box[side.direction > 0] - side.origin)

    @cached_property
    def _far(self) -> float:
        axis = self.side.axis
        sized = (
            [] if axis.transform is LINEAR else self.side.distance(np.array([-1, 1]) * axis.size)
        )
        return _FAR + float(np.nanmax([0, *sized]))

    def after(self, stop: Stop) -> tuple[Stop, float] | None:
        share = self.cutoff.share(stop.rise)
        if share > 1:
            self.outside = stop
        elif not self.inside or stop.distance > self.inside[-1].distance:
            self.inside.append(stop)
        self.distance = self._found(stop, share)
        if self.distance is not None or len(self._plans) > _MOST_STEPS:
            return None
        last = self.inside[-1]
        if self.outside:
            span = self.outside.distance - last.distance
            # A secant that keeps falling on one side is no better than bisection.
            margin = 0.02 if len(self._plans) < 3 or abs(share - 1) < 0.2 else 0.3
            aim = last.distance + span * np.clip(
                (self.crossing() - last.distance) / span, margin, 1 - margin
            )
        elif self._plans:
            aim = min(
                self.crossing(),
                3 * self._plans[-1][1],
                last.distance + max(_LONGEST, last.distance),
            )
        else:
            aim = np.fmin(self.side.distance(self.wald), _FIRST)
        # A point far beyond the end may lie in another valley.
        self._plans.append((stop if 1 < share < 1.5 else last, min(aim, self._limit)))
        return self._plans[-1]

    def crossing(self) -> float:
        """By the secant through the two points nearest the cut-off. Infinite if it is level."""
        ends = [*self.inside, self.outside][-2:] if self.outside else self.inside[-2:]
        first, second = (self.cutoff.share(stop.rise) for stop in (ends[0], ends[-1]))
        if not second > first:
            return np.inf
        span = ends[-1].distance - ends[0].distance
        return ends[0].distance + span * (1 - first) / (second - first)

    def _found(self, stop: Stop, share: float) -> float | None:
        last, near = self.inside[-1], self.precision * self.inside[-1].distance
        if not self._plans:
            return np.inf if self._limit < 1e-6 else None
        if self.outside:
            narrow = self.outside.distance - last.distance < near / 4
            return self.crossing() if narrow or abs(share - 1) < self.precision else None
        crossing = self.crossing()
        if crossing < min(last.distance + near, self._limit):
            return crossing
        # Level ground does not fall, and rises at under half the pace that it has kept so far.
        pace = (1 - share) / (crossing - last.distance)
        falling = last.rise < min(self.inside[-2:][0].rise, 0) - self.precision
        level = (
            last.distance > self._far and pace * last.distance < share / 2 + 0.01 and not falling
        )
        if level or self._limit - last.distance < near / 2:
            return np.inf
        # The penalty could not move it: the constraints, or undefined curves, allow no more.
        start, aim = self._plans[-1]
        if stop.distance - start.distance < (aim - start.distance) / 10:
            return np.inf if last.distance > self._far or self.overflows else last.distance
        return None
