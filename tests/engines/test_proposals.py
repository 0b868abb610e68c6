import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from odecomp.engines.mcmc.componentwise import Polygon
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.transport import TransportMap

MEANS = np.array([[0.0, 0.0], [3.0, 1.0]])
SHAPES = np.array([[[1.0, 0.8], [0.8, 1.0]], [[0.2, 0.0], [0.0, 3.0]]])
MIXTURE = Mixture(np.array([0.3, 0.7]), MEANS, SHAPES, np.array([4.0, 20.0]))
WARPED = TransportMap(
    Mixture(np.ones(1), MEANS[1:], SHAPES[:1], 20),
    Mixture(np.ones(1), MEANS[:1], SHAPES[1:] / 3, 20),
    np.array([[0.5], [-0.3]]),
    np.array([[0, 0.4], [0, 0]]),
)


def assert_marginals(points, proposal):
    grid = np.linspace(-25, 25, 801)
    plane = np.stack(np.meshgrid(grid, grid, indexing="ij"), axis=-1)
    density = np.exp(proposal.log_density(plane.reshape(-1, 2))).reshape(801, 801)
    for axis in (0, 1):
        mass = cumulative_trapezoid(np.trapezoid(density, grid, axis=1 - axis), grid, initial=0)
        assert mass[-1] == pytest.approx(1, abs=1e-3)
        assert stats.kstest(np.interp(points[:, axis], grid, mass), "uniform").pvalue > 1e-3


def test_density_equals_scipy():
    points = 5 * np.random.default_rng(0).normal(size=(50, 2))
    parts = zip(MIXTURE.weights, MEANS, SHAPES, MIXTURE.df, strict=True)
    expected = sum(weight * stats.multivariate_t(*rest).pdf(points) for weight, *rest in parts)
    assert MIXTURE.log_density(points) == pytest.approx(np.log(expected))


@pytest.mark.parametrize("proposal", [MIXTURE, WARPED])
def test_draws_follow_the_density(proposal):
    assert_marginals(proposal.draw(np.random.default_rng(0), 30_000), proposal)


@pytest.mark.parametrize("proposal", [MIXTURE, WARPED])
@pytest.mark.parametrize(("rho", "along"), [(0, -1), (-0.5, -1), (0.95, -1), (0, 0), (0.6, 1)])
def test_the_autoregressive_step_is_reversible(proposal, rho, along):
    rng = np.random.default_rng(1)
    before = proposal.draw(rng, 30_000)
    after, *logs = proposal.propose(rng, before, np.full(30_000, rho), np.full(30_000, along))
    np.testing.assert_allclose(logs, [proposal.log_density(x) for x in (before, after)], atol=1e-7)
    assert_marginals(after, proposal)
    flow = np.tanh(before[:, 0]) * np.cos(after[:, 1]) - np.tanh(after[:, 0]) * np.cos(before[:, 1])
    assert stats.ttest_1samp(flow, 0).pvalue > 1e-3


def test_em_recovers_a_mixture_from_weighted_points():
    wide = MIXTURE.scaled(2)
    points = wide.draw(np.random.default_rng(2), 40_000)
    weights = np.exp(MIXTURE.log_density(points) - wide.log_density(points))
    fitted = Mixture(np.ones(2), MEANS + 0.5, 2 * SHAPES, MIXTURE.df).refit(points, weights, 30)
    assert fitted.weights == pytest.approx(MIXTURE.weights, abs=0.02)
    assert fitted.means == pytest.approx(MEANS, abs=0.06)
    assert fitted.shapes == pytest.approx(SHAPES, abs=0.1)


def test_polygon_draws_follow_its_density():
    grid = np.linspace(-15, 15, 30_000)
    polygon = Polygon(np.array([-1, 0, 0.3, 2]), np.tile([1, 0.1, 2, 0.5], (len(grid), 1)), 0.7)
    mass = cumulative_trapezoid(np.exp(polygon.log_density(grid)), grid, initial=0)
    draws = polygon.draw(np.random.default_rng(0))
    assert stats.kstest(np.interp(draws, grid, mass / mass[-1]), "uniform").pvalue > 1e-3
