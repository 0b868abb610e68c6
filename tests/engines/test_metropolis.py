import threading
import time

import numpy as np
import pytest
from engines.targets import TARGETS, funnel, log_gamma, ridge, student, tailed

from odecomp.engines import metropolis, progress
from odecomp.engines.diagnostics import bulk_ess, r_hat


def standard(x):
    return -0.5 * (x**2).sum(axis=-1)


def sample(target, **settings):
    return metropolis(
        target.log_density, target.start, covariance=target.covariance, batched=True, **settings
    )


def assert_follows(result, target):
    draws = np.concatenate(result.draws)
    exact = target.exact(np.random.default_rng(0), 50_000)
    assert result.converged
    assert np.abs((draws.mean(0) - exact.mean(0)) / exact.std(0)).max() < 0.1
    assert np.abs(draws.std(0) / exact.std(0) - 1).max() < 0.08
    for level in (0.025, 0.25, 0.75, 0.975):
        below = (draws < np.quantile(exact, level, axis=0)).mean(0)
        error = np.sqrt(level * (1 - level) / result.ess)
        assert (np.abs(below - level) < 5 * error).all()


@pytest.mark.parametrize("name", TARGETS)
def test_draws_follow_the_target(name):
    result = sample(TARGETS[name], draws=3000, seed=1)
    assert_follows(result, TARGETS[name])
    assert result.ess.min() > 4000


@pytest.mark.parametrize("proposal", ["triangular", "trapezoidal"])
@pytest.mark.parametrize("name", ["badly scaled", "log-gamma", "truncated"])
def test_componentwise_proposals_preserve_the_target(name, proposal):
    result = sample(TARGETS[name], draws=1000, seed=1, proposal=proposal)
    assert_follows(result, TARGETS[name])
    assert result.acceptance > {"triangular": 0.6, "trapezoidal": 0.75}[proposal]


@pytest.mark.parametrize(
    ("name", "border", "share"),
    [("two starts", 15, 0.2), ("one start, two modes", 2.8, 0.7), ("plateau", 6, 0.049)],
)
def test_modes_get_their_weights(name, border, share):
    result = sample(TARGETS[name], draws=2000, seed=2)
    assert (result.draws[..., 0] > border).mean() == pytest.approx(share, rel=0.15, abs=0.01)


@pytest.mark.parametrize("target", [ridge(1e-4), funnel(10, 3)])
def test_too_hard_a_target_is_reported_within_the_limit(target):
    result = sample(target, seed=1, max_evaluations=150_000)
    assert not result.converged
    assert result.evaluations < 160_000


def test_noise_scales_need_few_evaluations():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(6, 30))

    def log_density(x):
        means, logs = x[:, :6], x[:, 6:12]
        squares = 30 * (y.var(1) + (means - y.mean(1)) ** 2)
        return (-30 * logs - squares / 2 * np.exp(-2 * logs)).sum(1) + standard(x[:, 12:])

    mode = np.r_[y.mean(1), np.log(y.std(1)), np.zeros(7)]
    laplace = np.diag(np.r_[y.var(1) / 30, np.full(6, 1 / 60), np.ones(7)])
    result = metropolis(log_density, mode, covariance=laplace, batched=True, draws=1000, seed=1)
    assert result.ess.min() / result.evaluations > 0.17
    # Each mean has a Student distribution with 29 degrees of freedom.
    assert result.draws.std((0, 1))[:6] == pytest.approx(y.std(1) / np.sqrt(27), rel=0.05)


@pytest.mark.parametrize(
    ("target", "most"), [(student(3, 8), 6), (log_gamma([1, 2, 5]), 6), (tailed(0.01), 10)]
)
def test_long_tails_need_few_evaluations(target, most):
    results = [sample(target, draws=1500, seed=seed) for seed in range(5)]
    assert all(result.converged for result in results)
    assert np.median([result.evaluations / result.ess.min() for result in results]) < most


def test_a_thin_curved_tail_gets_its_mass():
    target = tailed(0.01)
    far = [(sample(target, draws=2500, seed=seed).draws[..., 0] > 8).mean() for seed in range(6)]
    exact = (target.exact(np.random.default_rng(0), 500_000)[:, 0] > 8).mean()
    assert np.mean(far) == pytest.approx(exact, rel=0.3)


@pytest.mark.parametrize("variance", [1e-10, 1e10])
def test_a_wrong_covariance_only_costs_time(variance):
    result = metropolis(standard, np.ones(3), covariance=variance * np.eye(3), batched=True, seed=1)
    assert result.converged
    assert result.draws.std((0, 1)) == pytest.approx(1, abs=0.08)


def test_a_start_in_a_corner():
    def log_density(x):
        return np.where((x >= 0).all(1), standard(x), -np.inf)

    result = metropolis(log_density, np.zeros(8), batched=True, seed=1)
    assert result.draws.mean((0, 1)) == pytest.approx(np.sqrt(2 / np.pi), abs=0.08)


def test_the_result_describes_its_draws():
    calls = []

    def log_density(x):
        calls.append(x.shape)
        x *= 2  # the engine's own points must be safe from this
        return standard(x)

    result = metropolis(log_density, [1.0, 2.0], seed=1)
    assert set(calls) == {(2,)}
    assert result.evaluations == len(calls)
    assert result.converged and not result.interrupted
    assert result.log_density == pytest.approx(standard(2 * result.draws))
    assert result.ess == pytest.approx(bulk_ess(result.draws))
    assert result.r_hat == pytest.approx(r_hat(result.draws))
    assert result.ess.min() >= 400 and result.r_hat.max() <= 1.01


@pytest.mark.parametrize(("chains", "draws"), [(1, 1), (7, 33), (3, 1001), (200, 1)])
def test_exactly_the_draws_asked_for(chains, draws):
    result = metropolis(standard, [0.0], chains=chains, draws=draws, batched=True, seed=1)
    assert result.draws.shape == (chains, draws, 1)
    assert result.converged == (draws > 1000)


@pytest.mark.parametrize("name", ["mild funnel", "one start, two modes"])
def test_a_seed_gives_the_same_draws_with_any_workers(name):
    target, threads = TARGETS[name], set()

    def slow(x):
        threads.add(threading.get_ident())
        time.sleep(1e-5 * len(x))
        return target.log_density(x)

    shared = metropolis(slow, target.start, batched=True, draws=100, seed=5, workers=3)
    assert len(threads) > 1
    assert np.array_equal(shared.draws, sample(target, draws=100, seed=5).draws)
    assert not np.array_equal(shared.draws, sample(target, draws=100, seed=6).draws)


def interrupted_after(evaluations):
    def log_density(x):
        nonlocal evaluations
        evaluations -= len(x)
        if evaluations < 0:
            raise KeyboardInterrupt
        return standard(x)

    return metropolis(log_density, [0.0], draws=10_000, batched=True, seed=1)


def test_ctrl_c_returns_the_draws_so_far():
    result = interrupted_after(10_000)
    assert result.interrupted
    assert 100 < result.draws.shape[1] < 2500
    assert result.draws.std() == pytest.approx(1, abs=0.08)
    with pytest.raises(KeyboardInterrupt):
        interrupted_after(100)


def test_progress_appears_only_in_long_runs(capsys, monkeypatch):
    for quiet, wanted, shown in [(1e9, True, False), (-1, False, False), (-1, True, True)]:
        monkeypatch.setattr(progress, "_QUIET_SECONDS", quiet)
        metropolis(standard, [0.0], batched=True, progress=wanted)
        out, err = capsys.readouterr()
        assert not out
        assert ("warm-up" in err and "sampling" in err) == bool(err) == shown


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"draws": 0}, "draws must be a whole number"),
        ({"chains": 2.5}, "chains must be a whole number"),
        ({"workers": -1}, "workers must be a whole number"),
        ({"proposal": "square"}, "mixture, triangular, trapezoidal"),
        ({"start": []}, "start must have shape"),
        ({"start": [np.nan, 0]}, "finite numbers"),
        ({"start": "here"}, "array of numbers"),
        ({"start": np.zeros(1000)}, "the limit is"),
        ({"covariance": np.eye(3)}, "covariance must have shape"),
        ({"covariance": [[1, 2], [2, 1]]}, "positive definite"),
        ({"covariance": [[1, 0.5], [0, 1]]}, "symmetric"),
        ({"log_density": lambda x: np.nan}, "not finite at the start"),
        ({"log_density": lambda x: None}, "one number for one point"),
        ({"log_density": lambda x: x}, "one number for one point"),
        ({"log_density": np.sum, "batched": True}, "an array of shape"),
        ({"log_density": lambda x: 0 * x[:, 0], "batched": True}, "does not fall off"),
        ({"log_density": lambda x: -np.inf if x.any() else 0.0}, "almost nowhere"),
    ],
)
def test_bad_arguments(change, message):
    with pytest.raises(ValueError, match=message):
        metropolis(**{"log_density": standard, "start": [0.0, 0.0], "seed": 1} | change)
