"""Populations, against the closed form of a linear mixed model and against their own priors."""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_posterior, assert_summary, bateman, codes, grid_posterior, least_squares
from scipy import optimize, stats

import odecomp as oc

T = np.array([0.0, 1, 2.5, 4])
Z = np.column_stack([T**0, T])
LINE = "dx = b; x(0) = a"


def tabled(y, t=T):
    return {"id": np.arange(len(y)).repeat(len(t)), "time": np.tile(t, len(y)), "x": y.ravel()}


def lines(subjects):
    rng = np.random.default_rng(0)
    own = rng.multivariate_normal([5, 1], [[1, 0.2], [0.2, 0.25]], subjects)
    return rng.normal(own @ Z.T, 0.4)


def mixed(y, a, b, sd_a, sd_b, corr, noise, gamma=np.inf):
    G = np.outer([sd_a, sd_b], [sd_a, sd_b]) * [[1, corr], [corr, 1]]
    V = Z @ G @ Z.T + noise**2 * np.eye(len(T)) + np.minimum.outer(T, T) / gamma
    return stats.multivariate_normal.logpdf(y, Z @ [a, b], V).sum()


NAMES = ["a", "b", "sd(a)", "sd(b)", "corr(a,b)", "sigma_x", "adhesion(x)"]


@pytest.mark.parametrize(
    "values",
    [
        (5, 1, 1, 0.5, 0.4, 0.4),
        (4, 0, 0, 2, 0, 1),
        (5, 1, 100, 1e-3, -0.99, 0.05),
        (5, 1, 1, 0.5, 0.4, 0.4, 5),
    ],
)
def test_the_likelihood_of_a_linear_mixed_model(values):
    y = lines(9)
    found = oc.log_likelihood(f"{LINE}; vary a, b", tabled(y))(
        dict(zip(NAMES, values, strict=False))
    )
    assert found == pytest.approx(mixed(y, *values), rel=1e-7, abs=1e-4)


def test_fit_maximises_that_likelihood():
    y = lines(25)
    best = optimize.minimize(
        lambda p: -mixed(y, *p), [5, 1, 1, 0.5, 0.3, 0.4], bounds=[(0, 9)] * 2 + [(0.01, 2)] * 2
        + [(-0.9, 0.9), (0.1, 1)], tol=1e-12,
    )  # fmt: skip
    h, cost = 1e-3 * np.eye(6), lambda p: -mixed(y, *best.x + p)
    hessian = [[cost(u + v) - cost(u - v) - cost(v - u) + cost(-u - v) for u in h] for v in h]
    errors = np.sqrt(np.diag(np.linalg.inv(hessian)) * 4e-6)
    result = oc.fit(f"{LINE}; vary a, b", tabled(y))
    assert_summary(result, {n: (best.x[i], errors[i]) for i, n in enumerate(NAMES[:6])}, 0.02, 0.1)
    assert result.statistics["log_likelihood"] == pytest.approx(-best.fun, abs=1e-3)


@pytest.mark.parametrize(
    ("prior", "log_prior"),
    [
        ("sd(a) ~ halfnormal(1)", lambda sd: -(sd**2) / 2),
        ("precision(a) ~ gamma(3, 2)", lambda sd: -7 * np.log(sd) - 2 / sd**2),
    ],
)
def test_a_posterior_matches_quadrature(prior, log_prior):
    y = np.random.default_rng(1).normal(np.random.default_rng(2).normal(5, 0.5, (6, 1)) + T, 1)
    means, within = (y - T).mean(axis=1), 4 * (y - T).var(axis=1).sum()

    def log_density(a, sd, noise):
        between = sum(stats.norm.logpdf(m, a, np.hypot(sd, noise / 2)) for m in means)
        priors = log_prior(sd) - (a - 4) ** 2 / 8 - noise**2 / 8
        return between - 18 * np.log(noise) - within / (2 * noise**2) + priors

    axes = {"a": (2, 8), "sd(a)": (0.02, 4), "sigma_x": (0.4, 2.5)}
    expected = grid_posterior(log_density, **{n: np.linspace(*x, 100) for n, x in axes.items()})
    model = f"dx = 1; x(0) = a; vary a; a ~ normal(4, 2); sigma_x ~ halfnormal(2); {prior}"
    assert_posterior(oc.sample(model, tabled(y), seed=1, draws=1500, adhesion="exact"), expected)


def test_data_that_say_nothing_return_the_priors():
    model = """
        dx = b + k + F; x(0) = a; x ~ normal(x, 1e4)
        a ~ normal(1, 2); b ~ student_t(9, 0, 1); k ~ gamma(4, 2); F ~ beta(2, 5)
        vary a, b; vary log(k); vary logit(F)
        precision(a, b) ~ wishart(9, [[0.5, 0.2], [0.2, 0.25]])
        precision(k) ~ gamma(6, 1); sd(F) ~ lognormal(-1, 0.3)
    """
    G = np.linalg.inv(stats.wishart.rvs(9, [[0.5, 0.2], [0.2, 0.25]], 20_000, random_state=0))
    sd_a, sd_b = np.sqrt([G[:, 0, 0], G[:, 1, 1]])
    drawn = {"sd(a)": sd_a, "sd(b)": sd_b, "corr(a,b)": G[:, 0, 1] / sd_a / sd_b}
    drawn["sd(k)"] = stats.gamma.rvs(6, size=20_000, random_state=0) ** -0.5
    laws = {"a": stats.norm(1, 2), "b": stats.t(9), "k": stats.gamma(4, scale=0.5)}
    laws |= {"F": stats.beta(2, 5), "sd(F)": stats.lognorm(0.3, scale=np.exp(-1))}
    result = oc.sample(model, tabled(lines(3)), seed=1, draws=2000, adhesion="exact")
    assert_posterior(result, {name: (x.mean(), x.std()) for name, x in (drawn | laws).items()})


def test_uncertain_starts_of_each_subject():
    y = lines(6)
    model = "dx = b; x(0) ~ normal(5, 0.7); x ~ normal(x, 0.9); b ~ flat"
    found = oc.log_likelihood(model, tabled(y))({"b": 1.1})
    assert found == pytest.approx(mixed(y, 5, 1.1, 0.7, 0, 0, 0.9), abs=1e-5)
    expected = grid_posterior(
        np.vectorize(lambda b: mixed(y, 5, b, 0.7, 0, 0, 0.9)), b=np.linspace(0, 2, 100)
    )
    assert_summary(oc.fit(model, tabled(y)), expected, 0.01, 0.01)
    assert_posterior(oc.sample(model, tabled(y), seed=1, adhesion="exact"), expected)


def test_estimated_starts_of_each_subject():
    t, rng = np.linspace(0, 5, 8), np.random.default_rng(3)
    starts = np.array([3.0, 10, 40, 7, 22])
    y = rng.normal(np.outer(starts, np.exp(-t / 2)), 0.3)
    values, errors, _ = least_squares(
        lambda k, *x0: np.outer(x0, np.exp(-k * t)).ravel(), y.ravel(), np.append(0.5, starts)
    )
    for result in oc.fit("dx = -k*x", tabled(y, t)), oc.sample("dx = -k*x", tabled(y, t), seed=1):
        assert_summary(result, {"k": (values[0], errors[0])}, 0.15, 0.12)
        own = result.subjects().query("name == 'x(0)'")
        assert own.estimate.to_numpy() == pytest.approx(values[1:], abs=0.2 * errors[1])
        assert own.sd.to_numpy() == pytest.approx(errors[1:], rel=0.15)
        assert codes(result) == []


def test_a_function_shared_by_subjects():
    t, rng = np.linspace(0, 1, 21), np.random.default_rng(4)
    x = rng.normal(5, 1, (10, 1)) + np.sin(2 * np.pi * t) / (2 * np.pi)
    model, table = "dx = a(t); x(0) = x0; vary x0", tabled(rng.normal(x, 0.02), t)
    for result in oc.fit(model, table), oc.sample(model, table, seed=1):
        a, truth = result.predict(t, "typical").query("name == 'a'"), np.cos(2 * np.pi * t)
        assert np.mean((a.estimate - truth) ** 2) < 0.01
        assert np.mean((a.lower < truth) & (truth < a.upper)) > 0.8
        assert codes(result) == []


@pytest.mark.parametrize("samples", [2, 9])
def test_a_varying_lag_and_sparse_data_keep_their_variation(samples):
    rng, n = np.random.default_rng(5), 120 // samples + 10
    t = np.sort(rng.uniform(0.2, 3.3, (n, samples)) ** 2)
    k, lag = rng.lognormal(np.log([0.2, 0.6]), [0.3, 0.25], (n, 2)).T[..., None]
    y = rng.normal(bateman(t - lag, 10, 2, k), 0.2)
    rows = pd.DataFrame({"id": np.arange(n).repeat(samples), "time": t.ravel(), "C": y.ravel()})
    table = pd.concat([pd.DataFrame({"id": range(n), "time": 0, "amt": 10}), rows])
    model = "dA = -2*A; dC = 2*A - k*C; lag(A) = tlag; vary log(k); vary log(tlag)"
    truth = {"k": 0.2, "tlag": 0.6, "sd(k)": 0.3, "sd(tlag)": 0.25, "sigma_C": 0.2}
    for result in oc.fit(model, table), oc.sample(model, table, seed=1):
        summary = result.summary(0.998).loc[list(truth)]
        assert pd.Series(truth).between(summary.lower, summary.upper).all(), summary
        assert summary.estimate["sd(k)"] == pytest.approx(0.3, abs=0.12)
        assert codes(result) == []


@pytest.mark.parametrize("model", [f"{LINE}; vary a, b", f"{LINE}; adhesion(x) = 5"])
def test_a_seed_gives_the_same_draws_with_any_workers(model):
    one, three = (oc.sample(model, tabled(lines(40)), seed=3, draws=100, workers=w) for w in (1, 3))
    pd.testing.assert_frame_equal(one.summary(), three.summary(), check_exact=True)


@pytest.mark.parametrize("method", [oc.fit, oc.sample])
@pytest.mark.parametrize(("second_phase", "expected"), [(0, []), (4, ["ode-misfit"])])
def test_a_phase_that_every_subject_has_is_a_misfit(method, second_phase, expected):
    rng, t, count = np.random.default_rng(0), np.linspace(0, 8, 17), 12
    k = rng.lognormal(np.log(0.9), 0.2, (count, 1))
    y = rng.normal((10 - second_phase) * np.exp(-k * t) + second_phase * np.exp(-0.15 * t), 0.1)
    table = {"id": np.arange(count).repeat(len(t)), "time": np.tile(t, count), "x": y.ravel()}
    options = {"seed": 1} if method is oc.sample else {}
    result = method("dx = -k*x; x(0) = 10; vary log(k)", table, **options)
    assert [finding.code for finding in result.findings] == expected
