"""A trust-region method with bounds, for many starts or many small problems at once."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.optimise.iteration import (
    CONVERGED,
    FRESH,
    IDLE,
    RUNNING,
    Settings,
    State,
    iterate,
)
from odecomp.engines.optimise.subproblem import Scratch
from odecomp.engines.progress import Progress
from odecomp.engines.target import Box, Quadratic

#: expand(points, numbers): the function about a point of each of the problems with those numbers.
Expand = Callable[[Floats, Ints], Quadratic]

#: A last step shorter than this is well within the model's reach, and is taken on trust.
_TRUSTED = 0.01
#: The steps over which a start's pace is measured.
_WINDOW = 6


@dataclass(frozen=True)
class Minima:
    """One row for each start. A start where nothing is finite has the value inf."""

    point: Floats
    value: Floats
    curvature: Floats
    converged: Bools

    def __len__(self) -> int:
        return len(self.value)

    def take(self, index: Any) -> "Minima":
        return Minima(*(array[index] for array in vars(self).values()))

    @staticmethod
    def joined(parts: list["Minima"]) -> "Minima":
        return Minima(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    @staticmethod
    def none(size: int) -> "Minima":
        return Minima(
            np.empty((0, size)), np.empty(0), np.empty((0, size, size)), np.empty(0, bool)
        )


def settings(
    tolerance: float,
    *,
    tolerable: float = 0.02,
    noise: float = 0.0,
    longest: float = np.inf,
    scaled: bool = False,
) -> Settings:
    return Settings(float(tolerance), float(tolerable), float(noise), float(longest), scaled)


class Descents:
    """Starts that advance together, each in a slot that another can take over."""

    def __init__(self, expand: Expand, box: Box, slots: int, settings: Settings) -> None:
        self._expand, self._box, self._settings = expand, box, settings
        size = len(box.lower)
        point, gradient, trial, lower, upper = np.zeros((5, slots, size))
        curvature, correction = np.zeros((2, slots, size, size))
        self.state = State(
            np.full(slots, IDLE), point, np.full(slots, np.inf), gradient, curvature, correction,
            np.zeros(slots, bool), np.ones((slots, size)), np.ones(slots), trial, np.zeros(slots),
            np.zeros(slots, bool), np.zeros(slots), np.zeros(slots, np.int64), lower, upper,
        )  # fmt: skip
        self._scratch = Scratch.of(size)
        self.work = 0.0

    def begin(
        self, slots: Ints, starts: Floats, radius: float = 1.0, free: Bools | None = None
    ) -> None:
        """Only the `free` coordinates will move."""
        state, box, starts = self.state, self._box, self._box.clip(starts)
        state.point[slots] = state.trial[slots] = starts
        state.status[slots], state.value[slots], state.radius[slots] = FRESH, np.inf, radius
        state.correction[slots], state.corrected[slots] = 0, False
        state.lower[slots] = box.lower if free is None else np.where(free, box.lower, starts)
        state.upper[slots] = box.upper if free is None else np.where(free, box.upper, starts)

    def running(self, among: Ints) -> Ints:
        return among[self.state.status[among] <= RUNNING]

    def advance(self, which: Ints) -> None:
        """Evaluate the trials of these running starts, and choose their next."""
        found = self._expand(self.state.trial[which], which)
        arrays = (np.array(array, float, copy=None, order="C") for array in found[:3])
        iterate(self.state, self._settings, which, *arrays, self._scratch)
        self.work += found.work

    def minima(self, slots: Ints) -> Minima:
        state = self.state
        converged, point, trial = (
            state.status[slots] == CONVERGED,
            state.point[slots],
            state.trial[slots],
        )
        near = (np.abs(trial - point) * state.unit[slots]).max(axis=1, initial=0) < _TRUSTED
        point = np.where((converged & near)[:, None], trial, point)
        return Minima(point, state.value[slots], state.curvature[slots], converged)


def minimise(
    expand: Expand,
    starts: Floats,
    box: Box,
    settings: Settings,
    *,
    iterations: int = 200,
    radius: float = 1.0,
    free: Bools | None = None,
    behind: float = np.inf,
    progress: Progress | None = None,
) -> Minima:
    """Descend from each row of `starts`, until all have ended or `progress` is interrupted.

    A start is left where it is if, at its recent pace, it would stay over `behind` the best.
    """
    descents, slots = Descents(expand, box, len(starts), settings), np.arange(len(starts))
    descents.begin(slots, starts, radius, free)
    which: Ints = slots
    history: deque[Floats] = deque(maxlen=_WINDOW + 1)
    for left in range(iterations, -1, -1):
        descents.advance(which)
        history.append(descents.state.value.copy())
        which = descents.running(which)
        if len(history) > _WINDOW and behind < np.inf:
            pace = (history[0] - history[-1])[which] / _WINDOW
            which = which[history[-1][which] - left * pace < history[-1].min() + behind]
        if not len(which) or (progress and progress.add(1, "steps")):
            break
    return descents.minima(slots)
