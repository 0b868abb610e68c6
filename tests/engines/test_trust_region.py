"""The local optimiser, against closed forms and scipy."""

import numpy as np
import pytest
from scipy import optimize

from odecomp.engines.optimise.trust_region import minimise, settings
from odecomp.engines.target import Box, Quadratic


def squares(matrix, target):
    def expand(points, _):
        residuals = points @ matrix.T - target
        curvature = np.repeat((matrix.T @ matrix)[None], len(points), axis=0)
        return Quadratic((residuals**2).sum(axis=1) / 2, residuals @ matrix, curvature)

    return expand


@pytest.mark.parametrize("seed", range(30))
def test_bounded_least_squares_equal_scipys(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.integers(1, 12))
    matrix = rng.normal(size=(size + 5, size)) * 10.0 ** rng.uniform(-1, 2, size)
    target = 20 * rng.normal(size=size + 5)
    lower = np.where(rng.random(size) < 0.7, -rng.random(size), -np.inf)
    upper = np.where(rng.random(size) < 0.7, rng.random(size), np.inf)
    expected = optimize.lsq_linear(matrix, target, (lower, upper), "bvls", tol=1e-14)
    starts = 3 * rng.normal(size=(3, size))
    found = minimise(squares(matrix, target), starts, Box(lower, upper), settings(1e-10))
    assert found.converged.all()
    assert ((lower <= found.point) & (found.point <= upper)).all()
    np.testing.assert_allclose(found.point, np.tile(expected.x, (3, 1)), atol=1e-4)


def test_coordinates_that_are_not_free_stay():
    matrix, target = np.array([[1.0, 1], [0, 1]]), np.array([3.0, 1])
    start, free = np.array([[0.0, 5]]), np.array([True, False])
    found = minimise(squares(matrix, target), start, Box.everywhere(2), settings(1e-9), free=free)
    assert found.point[0] == pytest.approx([-2, 5])


def test_curvatures_that_differ_by_twenty_orders():
    expand = squares(np.array([[1e10, 1e-1], [0, 1]]), np.array([1e10, 7]))
    found = minimise(expand, np.zeros((1, 2)), Box.everywhere(2), settings(1e-8))
    assert found.point[0] == pytest.approx([1, 7])


def test_secants_cure_a_curvature_that_is_too_stiff():
    hessian = np.array([[400.0, 390], [390, 400]])

    def expand(points, _):
        stiff = np.repeat(np.diag([800.0, 800])[None], len(points), axis=0)
        return Quadratic((points @ hessian * points).sum(axis=1) / 2, points @ hessian, stiff)

    # Steps by the stand-in alone would shrink the slow direction by 1/80 each.
    starts = np.array([[3.0, -2], [-1, 4]])
    found = minimise(expand, starts, Box.everywhere(2), settings(1e-6), iterations=30)
    assert found.converged.all()
    np.testing.assert_allclose(found.point, 0, atol=0.01)


def test_a_wall_is_not_an_optimum_and_an_undefined_start_is_inf():
    def expand(points, _):
        value = np.where(points[:, 0] > 1, 50 * points[:, 0] ** 2, np.nan)
        return Quadratic(value, 100 * points, np.full((len(points), 1, 1), 100.0))

    found = minimise(expand, np.array([[3.0], [0.0]]), Box.everywhere(1), settings(1e-6))
    assert not found.converged.any()
    assert found.point[0, 0] == pytest.approx(1, abs=1e-3)
    assert found.value[1] == np.inf
