"""The global search's stopping rule, on functions whose optima are known."""

from dataclasses import dataclass

import numpy as np
import pytest

from odecomp.engines.optimise.multistart import Doubt, Rule, Search, multistart
from odecomp.engines.optimise.parallel import Runner
from odecomp.engines.optimise.tasks import Starts
from odecomp.engines.progress import Progress
from odecomp.engines.target import Box, Quadratic


@dataclass(frozen=True)
class Rastrigin:
    """A bowl with a dent of some depth at each whole point, and its least value of 0 at 0."""

    size: int
    depth: float

    @property
    def box(self):
        return Box(np.full(self.size, -5.0), np.full(self.size, 5.0))

    def log_density(self, points):
        return -self.quadratic(points).value

    def quadratic(self, points):
        value = (points**2 + self.depth * np.sin(np.pi * points) ** 2).sum(axis=1)
        gradient = 2 * points + self.depth * np.pi * np.sin(2 * np.pi * points)
        bend = 2 + 2 * self.depth * (np.pi * np.cos(np.pi * points)) ** 2
        return Quadratic(value, gradient, bend[:, None] * np.eye(self.size), 1e7 * len(points))


@dataclass(frozen=True)
class Uniform:
    size: int
    share: float
    name, weight = "anywhere", 1

    def __call__(self, rng, known, allowance):
        return Starts(rng.uniform(-5, 5, (6, self.size)))


def searched(size, depth, doubt, workers=1, budget=1e12):
    search = Search(Rastrigin(size, depth), [Uniform(size, 0), Uniform(size, 1)])
    rule, progress = Rule(lambda _: (doubt, 0), 600, 0, budget), Progress()
    return multistart(search, rule, Runner(search, workers, None, progress), progress)


def test_one_optimum_with_little_doubt_needs_only_the_opening():
    found = searched(3, 0, Doubt.LITTLE)
    assert (found.confirmed, found.starts, len(found.optima)) == (True, 6, 1)


def test_many_optima_keep_it_going_until_the_best_is_reached_again():
    found = searched(2, 20, Doubt.MUCH)
    assert found.confirmed
    assert found.starts > 600
    assert found.optima.point[0] == pytest.approx([0, 0], abs=0.01)


def test_a_search_that_runs_out_of_budget_is_unconfirmed():
    found = searched(12, 20, Doubt.MUCH, budget=3e10)
    assert found.optima.value[0] > 1
    assert not found.confirmed


def test_threads_change_nothing():
    alone, shared = (searched(3, 20, Doubt.MUCH, workers, 5e10) for workers in (1, 3))
    assert alone.starts == shared.starts
    np.testing.assert_array_equal(alone.optima.point, shared.optima.point)
