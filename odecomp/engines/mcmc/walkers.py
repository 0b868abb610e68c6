"""Many Markov chains that move together, and the kernels that move them.

A series and a population differ only in their walkers. Kernels, warm-up and the run serve both.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.random import Generator

from odecomp.arrays import Bools, Floats, Ints
from odecomp.engines.mcmc.density import Density


class Walkers(ABC):
    #: As (walker, dim), and the log density at each, given whatever else the walker holds.
    points: Floats
    values: Floats
    #: The first so many follow the target. Any others only help in warm-up.
    count: int
    #: The steps in the shortest window of warm-up, and the correlation times that it lasts unless
    #: the target is easy. Long tails and thin ridges fill far more slowly than the bulk mixes.
    window, thoroughness = 16, 30
    proposed = accepted = 0

    @abstractmethod
    def offer(self, rng: Generator, points: Floats, before: Floats, after: Floats) -> Bools:
        """Accept or refuse each proposal, given the log densities of proposing the old and new."""

    def refresh(self, rng: Generator) -> None:  # noqa: B027
        """Any moves of their own, which come before each step of the kernel."""

    def warm(self, rng: Generator, on: bool, easy: bool) -> None:  # noqa: B027
        """Begin a window of warm-up, or end warm-up, which found the target `easy` or not."""

    def covered(self) -> bool:
        """Whether the last window showed no place that the proposal neglects."""
        return True

    def row(self) -> Floats:
        """What a run records of each: the point, its log density, and then anything else."""
        return np.column_stack([self.points, self.values])

    def _decide(self, rng: Generator, gains: Floats) -> Bools:
        moved = gains + rng.standard_exponential(len(gains)) > 0
        self.proposed += len(moved)
        self.accepted += int(np.count_nonzero(moved))
        return moved


@dataclass(frozen=True)
class Window:
    """What a stretch of warm-up showed."""

    #: Rows of a point, its log density and whether it follows the target, and how many independent
    #: ones they count as.
    states: Floats
    worth: float
    #: For each coordinate, the steps to an independent draw.
    times: Floats
    #: As `Walkers.covered`.
    covered: bool


W = TypeVar("W", bound=Walkers, contravariant=True)


class Kernel(ABC, Generic[W]):
    #: Evaluations for each walker in one step.
    cost = 1

    @abstractmethod
    def step(self, rng: Generator, walkers: W) -> None:
        """Move every walker in a way that preserves its target."""

    @abstractmethod
    def adapt(self, rng: Generator, window: Window) -> None: ...


class DensityWalkers(Walkers):
    def __init__(self, density: Density, points: Floats, values: Floats) -> None:
        self.density, self.points, self.values, self.count = density, points, values, len(points)

    def offer(
        self,
        rng: Generator,
        points: Floats,
        before: Floats,
        after: Floats,
        which: Ints | None = None,
    ) -> Bools:
        """To the walkers listed, or else to all."""
        which = np.arange(len(points)) if which is None else which
        values = self.density(points)
        moved = self._decide(rng, self._gains(points, before, values - self.values[which], after))
        self.points[which[moved]], self.values[which[moved]] = points[moved], values[moved]
        return moved

    def _gains(self, points: Floats, before: Floats, rises: Floats, after: Floats) -> Floats:
        return rises + before - after
