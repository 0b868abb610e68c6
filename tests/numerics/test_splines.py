"""Bases, quadrature and collocation against scipy and exact integrals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import basis
from scipy.sparse.csgraph import connected_components

from odecomp.numerics.collocation import radau_rule
from odecomp.numerics.elimination import coupled_groups
from odecomp.numerics.splines import design_matrix, knot_vector, local_basis, quadrature


@pytest.mark.parametrize("order", range(2, 11))
def test_values_and_slopes_equal_scipys(order):
    rng = np.random.default_rng(order)
    points = np.cumsum(rng.lognormal(0, 2, 7))
    times = rng.uniform(points[0], points[-1], 40)
    spline, first = basis(points, order), np.searchsorted(points, times) - 1
    local = local_basis(knot_vector(points, order), first, times, order)
    for derivative, found in enumerate(local):
        near = np.take_along_axis(spline(times, derivative), first[:, None] + np.arange(order), 1)
        assert_allclose(found, near, atol=1e-11)
    beyond = np.array([points[0] - 1, *points, points[-1] + 1])
    expected = spline(beyond.clip(points[0], points[-1]))
    assert_allclose(design_matrix(points, order, beyond), expected, atol=1e-13)


@pytest.mark.parametrize("count", range(1, 10))
def test_quadrature_is_exact_to_its_degree(count):
    nodes, weights = quadrature(np.array([0, 0.3]), np.array([0.3, 1]), count)
    for power in range(2 * count):
        assert (weights * nodes**power).sum() == pytest.approx(1 / (power + 1), rel=1e-12)
    nodes, weights = radau_rule(count)
    assert nodes[-1] == 1
    for power in range(2 * count - 1):
        assert weights @ nodes**power == pytest.approx(1 / (power + 1), rel=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_coupled_groups_are_strong_components_in_solving_order(seed):
    pattern = np.random.default_rng(seed).random((12, 12)) < 0.13
    groups = coupled_groups(pattern)
    count, labels = connected_components(pattern, connection="strong")
    expected = {frozenset(np.flatnonzero(labels == k)) for k in range(count)}
    assert set(map(frozenset, groups)) == expected
    position = {state: k for k, group in enumerate(groups) for state in group}
    assert all(position[used] <= position[user] for user, used in np.argwhere(pattern))
