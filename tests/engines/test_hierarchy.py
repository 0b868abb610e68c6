"""The population sampler, against a linear mixed model whose posterior is integrated on a grid.

Group i has n rows around its effect, which is normal(mu, sd); the noise is sigma. The unknowns
are mu, log sd and log sigma.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np
import pytest
from scipy import special, stats

from odecomp.engines.mcmc.chains import Plan
from odecomp.engines.mcmc.crank_nicolson import CrankNicolson
from odecomp.engines.mcmc.hierarchical.gibbs import Hierarchy
from odecomp.engines.mcmc.hierarchical.guide import Expansion, Guide, guide_among
from odecomp.engines.mcmc.hierarchical.sampler import sample_hierarchy
from odecomp.engines.mcmc.hierarchical.walkers import GroupWalkers
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.numerics import stacked


def half_normal(log_sd):
    return log_sd - np.exp(2 * log_sd) / 2


def spike_and_slab(log_sd):
    return np.logaddexp(stats.norm.logpdf(log_sd, -9, 0.5), stats.norm.logpdf(log_sd, -0.5, 0.5))


@dataclass
class Mixed:
    groups: int
    rows: int
    sd: float
    spread_prior: object = half_normal

    def __post_init__(self):
        rng = np.random.default_rng(3)
        y = rng.normal(rng.normal(1, self.sd, (self.groups, 1)), 1, (self.groups, self.rows))
        self.means, self.squares = y.mean(axis=1), self.rows * y.var(axis=1)

    def prior(self, mu, log_sd, log_sigma):
        return -(mu**2) / 50 + self.spread_prior(log_sd) - log_sigma**2 / 2

    def shared(self, points):
        mu, log_sd, log_sigma = points.T
        covariance = np.exp(2 * log_sd)[None, None]
        return {"sigma": np.exp(log_sigma)}, self.prior(*points.T), mu[None], covariance

    def likelihood(self, context, effects):
        squares = self.squares[:, None] + self.rows * (effects[0] - self.means[:, None]) ** 2
        return -squares / (2 * context["sigma"] ** 2) - self.rows * np.log(context["sigma"])

    @cached_property
    def grid(self):
        """Points and their posterior probabilities, with the effects integrated by hand."""
        n, reach = self.groups, 9 / np.sqrt(self.groups)
        log_sds = np.linspace(-12, 2, 141) if n < 100 else np.linspace(-reach, reach, 61)
        axes = self.means.mean() + np.linspace(-reach, reach, 61), log_sds
        mu, log_sd, log_sigma = np.meshgrid(*axes, np.linspace(-reach, reach, 121) / 2)
        variance = np.exp(2 * log_sd) + np.exp(2 * log_sigma) / self.rows
        logs = self.prior(mu, log_sd, log_sigma) - n * (self.rows - 1) * log_sigma
        logs -= self.squares.sum() / 2 * np.exp(-2 * log_sigma) + n / 2 * np.log(variance)
        logs -= n * (self.means.var() + (self.means.mean() - mu) ** 2) / (2 * variance)
        return np.stack([mu, log_sd, log_sigma]).reshape(3, -1).T, special.softmax(logs).ravel()

    @property
    def model(self):
        return Hierarchy(self.shared, self.likelihood, lambda _: self.guide, work=300 * self.groups)

    @property
    def guide(self):
        information = np.full((1, 1, self.groups), float(self.rows))
        pull, cross = self.rows * self.means[None], np.zeros((1, self.groups, 3))
        point = np.array([self.means.mean(), 0, 0])
        return Expansion(point, np.positive, information, pull, cross, np.array([0, 0, -2.0]))

    @property
    def mixture(self):
        return Mixture(np.ones(1), self.guide.point[None], np.eye(3)[None] / self.groups, 15.0)

    def sample(self, model=None, guide=None, mixture=None, seed=1, draws=3000, chains=4, workers=1):
        model = replace(model or self.model, expand=lambda _: guide or self.guide)
        parts = model, mixture or self.mixture
        seed, plan = np.random.SeedSequence(seed), Plan(chains, draws)
        run = sample_hierarchy(*parts, plan, seed=seed, workers=workers, progress=False)
        return replace(run, values=run.values[..., :-1])

    def assert_matches(self, draws):
        points, weights = self.grid
        mean = weights @ points
        sd = np.sqrt(weights @ (points - mean) ** 2)
        np.testing.assert_allclose((draws.mean(axis=0) - mean) / sd, 0, atol=0.08)
        np.testing.assert_allclose(draws.std(axis=0) / sd, 1, atol=0.08)


@pytest.mark.parametrize(
    ("groups", "rows", "sd"),
    [(12, 30, 1.0), (20, 2, 0.7), (10, 3, 0.0), (400, 4, 1.0)],
    ids=["rich", "sparse", "no spread", "many"],
)
def test_draws_follow_the_posterior_and_mix_well(groups, rows, sd):
    case = Mixed(groups, rows, sd)
    run = case.sample()
    assert run.converged
    assert run.ess.min() > 2500
    case.assert_matches(run.values.reshape(-1, 3))

    points, weights = case.grid
    own = special.expit(2 * (points[:, 1] - points[:, 2]) + np.log(rows))
    expected = weights @ own * case.means + weights @ ((1 - own) * points[:, 0])
    effects = run.extras.reshape(-1, groups)
    assert np.abs((effects.mean(axis=0) - expected) / effects.std(axis=0)).max() < 0.15


def test_a_bad_guide_costs_only_time():
    case = Mixed(20, 4, 1.0)
    run = case.sample(guide=replace(case.guide, pull=case.guide.pull / 2, sharpening=np.zeros(3)))
    assert run.converged
    case.assert_matches(run.values.reshape(-1, 3))


@pytest.mark.parametrize("length", [1, 0.4])
def test_the_moves_keep_the_posterior_under_a_wrong_guide(length):
    case, rng = Mixed(8, 4, 1.0), np.random.default_rng(0)
    points, weights = case.grid
    guide = replace(
        case.guide,
        information=case.guide.information * 2,
        pull=case.guide.pull * 1.8,
        point=np.ones(3),
    )
    walkers = GroupWalkers(
        case.model, Guide([guide, case.guide], np.eye(3)), rng.choice(points, 6000, p=weights)
    )
    kernel, walkers._lengths[:] = CrankNicolson(case.mixture), length
    for step in range(100):
        walkers.refresh(rng)
        if step >= 40:  # the effects must first follow their distribution
            kernel.step(rng, walkers)
    assert walkers.accepted > 0.05 * walkers.proposed
    case.assert_matches(walkers.points)
    _, log_sd, log_sigma = walkers.points.T
    precisions = np.exp(-2 * log_sd), case.rows * np.exp(-2 * log_sigma)
    mean = (precisions[0] * walkers.points[:, 0] + precisions[1] * case.means[:, None]) / sum(
        precisions
    )
    assert ((walkers.effects[0] - mean) ** 2 * sum(precisions)).mean() == pytest.approx(1, abs=0.03)


def test_two_distant_modes_get_their_masses():
    case = Mixed(10, 3, 0.3, spike_and_slab)
    centres = case.guide.point + np.array([[0, -0.5, 0], [0, -9, 0]])
    run = case.sample(mixture=Mixture(np.ones(2), centres, np.array([np.eye(3) / 8] * 2), 15.0))
    points, weights = case.grid
    spike = weights @ (points[:, 1] < -5)
    assert 0.1 < spike < 0.9
    assert run.converged
    assert (run.values[..., 1] < -5).mean() == pytest.approx(spike, abs=0.03)


def test_a_start_many_sds_from_the_centre_is_left():
    case = Mixed(400, 4, 1.0)
    far = Mixture(np.ones(1), case.guide.point[None] + 0.3, np.eye(3)[None] / 600, 15.0)
    run = case.sample(mixture=far, draws=1000)
    assert run.converged
    case.assert_matches(run.values.reshape(-1, 3))


def test_a_guide_follows_an_information_that_changes_across_the_posterior():
    def expand(point):
        information, still = np.full((1, 1, 1), 10 + 3 * point[0]), np.zeros((1, 1, 2))
        return Expansion(point, np.positive, information, information[0], still, np.zeros(2))

    guide = guide_among(expand, np.random.default_rng(0).normal(size=(3000, 2)))
    points = np.array([[-2.0, 0], [0, 0], [2, 0]])
    information, pull = guide.at(points, np.ones((1, 1, 3)), np.zeros((1, 3)))
    assert information.ravel() == pytest.approx([5, 11, 17], abs=2.5)
    assert pull.ravel() == pytest.approx(information.ravel() - 1)
    assert guide_among(lambda point: expand(np.nan * point), points) is None


def test_a_group_with_two_modes_visits_each_in_proportion():
    case, rng = Mixed(1, 1, 1.0), np.random.default_rng(0)

    def likelihood(_, effects):
        return np.logaddexp(*(stats.norm.logpdf(effects[0], centre, 0.1) for centre in (0, 1)))

    guide = replace(case.guide, information=np.full((1, 1, 1), 100.0), pull=np.zeros((1, 1)))
    model = replace(case.model, likelihood=likelihood)
    walkers = GroupWalkers(
        model, Guide([replace(guide, point=np.zeros(3))], np.eye(3)), np.zeros((4000, 3))
    )
    for _ in range(200):
        walkers.refresh(rng)
    assert (walkers.effects > 0.5).mean() == pytest.approx(special.expit(-0.5 / 1.01), abs=0.025)


@pytest.mark.parametrize(("draws", "chains"), [(1, 1), (7, 3), (101, 5)])
def test_shapes_are_exact_and_threads_change_no_draw(draws, chains):
    case = Mixed(120, 3, 1.0)
    one, two = (case.sample(draws=draws, chains=chains, workers=workers) for workers in (1, 2))
    assert one.values.shape == (chains, draws, 3)
    np.testing.assert_array_equal(one.values, two.values)
    np.testing.assert_array_equal(one.extras, two.extras)


def test_few_set_draws_are_thinned_until_they_converge():
    case = Mixed(20, 2, 0.7)
    run = case.sample(guide=replace(case.guide, pull=case.guide.pull / 2), draws=500)
    assert run.converged
    assert run.values.shape == (4, 500, 3)


def test_ctrl_c_returns_the_draws_so_far():
    case, calls = Mixed(12, 5, 1.0), count()

    def likelihood(context, effects):
        if next(calls) == 200:
            raise KeyboardInterrupt
        return case.likelihood(context, effects)

    run = case.sample(replace(case.model, likelihood=likelihood), draws=100_000)
    assert run.interrupted
    assert 0 < run.values.shape[1] < 100_000


def test_a_run_that_cannot_mix_stops_at_the_limit():
    case, calls = Mixed(12, 5, 1.0), count()

    def rough(context, effects):
        next(calls)
        return case.likelihood(context, effects) + 20 * np.sin(1e6 * effects[0])

    run = case.sample(replace(case.model, likelihood=rough, work=1e15), draws=None)
    assert not run.converged
    assert next(calls) < 5500


def test_stacked_algebra_agrees_with_numpy():
    rng = np.random.default_rng(0)
    factors, vectors = rng.standard_normal((6, 4, 7)), rng.standard_normal((4, 6))
    matrices = factors @ factors.mT
    root, lower = stacked.cholesky(matrices.T), np.linalg.cholesky(matrices)
    solved = stacked.solve_upper(root, stacked.solve_lower(root, vectors))
    np.testing.assert_allclose((matrices @ solved.T[..., None])[..., 0], vectors.T)
    np.testing.assert_allclose(
        stacked.times_upper(root, vectors), np.einsum("sji,js->is", lower, vectors)
    )
    np.testing.assert_allclose(2 * stacked.log_diagonal(root), np.linalg.slogdet(matrices)[1])
