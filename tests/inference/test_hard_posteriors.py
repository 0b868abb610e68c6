"""Posteriors that the independence sampler cannot draw, against grids and quadrature."""

import numpy as np
import pytest
from scipy import optimize, special, stats

import odecomp as oc
from odecomp.inference.parameters.coordinates import SOFT_ZERO, SoftLog

QUIET = {"seed": 1, "workers": 1, "progress": False}


@pytest.mark.parametrize("transform", [SOFT_ZERO, SoftLog(12.0)])
def test_softened_transforms_have_their_inverses_and_slopes(transform):
    z = np.linspace(-7, 7, 29) if isinstance(transform, SoftLog) else np.linspace(-3, 9, 25)
    np.testing.assert_allclose(transform.inverse(transform.forward(z)), z, atol=1e-7)
    slopes = (transform.forward(z + 1e-5) - transform.forward(z - 1e-5)) / 2e-5
    np.testing.assert_allclose(np.exp(transform.log_slope(z)), slopes, rtol=1e-5)


def test_forty_skewed_parameters():
    t, rng, grid = np.array([0.5, 1, 2, 4, 8]), np.random.default_rng(3), np.linspace(-5, 5, 300)
    a, b = np.exp(grid + 0.5)[:, None, None], np.exp(grid - 1.5)[:, None]
    rows = rng.normal(5 * -np.expm1(-0.3 * t), 0.6, (20, len(t)))
    model = "\n".join(
        f"dx{i} = a{i} - b{i}*x{i}; x{i}(0) = 0; y{i} ~ normal(x{i}, 0.6)\n"
        f"a{i} ~ lognormal(0.5, 1); b{i} ~ lognormal(-1.5, 1)"
        for i in range(len(rows))
    )
    data = {"time": t} | {f"y{i}": y for i, y in enumerate(rows)}
    result = oc.sample(model, data, **QUIET)
    assert result.converged
    summary, levels = result.summary(), []
    for i, y in enumerate(rows):
        logs = stats.norm.logpdf(y, a / b * -np.expm1(-b * t), 0.6).sum(axis=2)
        mass = special.softmax(logs - (grid[:, None] ** 2 + grid**2) / 2)
        for name, values, own in (("a", a, mass.sum(axis=1)), ("b", b, mass.sum(axis=0))):
            ends = summary.loc[f"{name}{i}", ["lower", "upper"]]
            levels.append(np.interp(ends, values.ravel(), own.cumsum() - own / 2))
    np.testing.assert_allclose(np.mean(levels, axis=0), [0.025, 0.975], atol=0.005)
    np.testing.assert_allclose(levels, np.tile([0.025, 0.975], (40, 1)), atol=0.022)


def test_a_large_sparse_population_with_proportional_noise():
    rng, subjects = np.random.default_rng(5), 300
    t = np.sort(rng.uniform(0.3, 8, (subjects, 2)))
    mean = 10 * np.exp(-rng.lognormal(np.log(0.3), 0.5, (subjects, 1)) * t)
    y, z = rng.normal(mean, 0.25 * mean), np.linspace(-5, 5, 301)

    def misfit(logs):
        k, x0, s, sd = np.exp(logs)
        curves = x0 * np.exp(-k * np.exp(sd * z)[:, None, None] * t) + 1e-100
        each = stats.norm.logpdf(y, curves, s * curves).sum(axis=2) - z[:, None] ** 2 / 2
        return -special.logsumexp(each, axis=0).sum()

    best = optimize.minimize(misfit, np.log([0.3, 10, 0.25, 0.5]), tol=1e-3).x
    steps = 0.01 * np.eye(4)
    bend = [[misfit(best + u + v) - misfit(best + u - v) for u in steps] for v in steps]
    bend += np.array([[misfit(best - u - v) - misfit(best - u + v) for u in steps] for v in steps])
    sds = np.exp(best) * np.sqrt(np.diag(np.linalg.inv(bend / 4e-4)))

    data = {"id": np.arange(subjects).repeat(2), "time": t.ravel(), "y": y.ravel()}
    result = oc.sample("dx = -k*x; x(0) = x0; y ~ normal(x, s*x); vary log(k)", data, **QUIET)
    summary = result.summary().loc[["k", "x0", "s", "sd(k)"]]
    assert not result.findings
    np.testing.assert_allclose((summary.estimate - np.exp(best)) / sds, 0, atol=0.35)
    np.testing.assert_allclose(summary.sd, sds, rtol=0.12)


def test_each_oscillator_keeps_its_own_period():
    rng, t = np.random.default_rng(4), np.sort(np.random.default_rng(0).uniform(0, 38, 40))
    w = rng.lognormal(0, 0.1, 10)
    y = rng.normal(np.cos(w[:, None] * t), 0.5)
    data = {"id": np.arange(10).repeat(len(t)), "time": np.tile(t, 10), "y": y.ravel()}
    model = "dx = v; dv = -w^2*x; x(0) = 1; v(0) = 0; y ~ normal(x, s); vary log(w); w > 0"
    result = oc.sample(model, data, **QUIET)
    own = result.subjects().query("name == 'w'")
    assert result.converged
    assert own.sd.max() < 0.01
    assert (np.abs(own.estimate - w) < 4 * own.sd).all()


@pytest.mark.parametrize("name", ["Boehm", "Bruno"])
def test_published_models_converge_about_their_optima(shared, name):
    folder = shared / "published" / name
    arguments = folder / "model.ode", folder / "data.csv"
    point, result = oc.fit(*arguments, progress=False).summary(), oc.sample(*arguments, **QUIET)
    assert result.converged
    known = point.index[point.sd < 0.2 * point.estimate]
    summary = result.summary().loc[known]
    assert len(known) >= 4
    assert point.estimate[known].between(summary.lower, summary.upper).all()
