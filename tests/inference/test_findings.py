"""Each finding where it is due, none on sound fits, and errors that name their cause."""

from functools import partial

import numpy as np
import pytest
from oracles import (
    assert_posterior,
    assert_summary,
    bateman,
    codes,
    dense_marginal,
    gaussian,
    grid_posterior,
    solved,
)

import odecomp as oc

METHODS = pytest.mark.parametrize(
    "run", [oc.fit, partial(oc.sample, seed=1)], ids=["fit", "sample"]
)
ORAL = "dQ = -ka*Q; dy = ka/V*Q - ke*y; Q(0) = 20; y(0) = 0"
DECAY = "dx = -k*x; x(0) = 10"
T = np.linspace(0, 10, 100)


def decay(seed, bump=0.0):
    x = solved(lambda t, x: bump * np.exp(-2 * (t - 5) ** 2) - x / 2, [10], T)[0]
    return {"time": T, "x": np.random.default_rng(seed).normal(x, 0.1)}


def random_oral(seed):
    rng = np.random.default_rng(seed)
    ke, V = 10 ** rng.uniform(-2, 2, 2)
    t = np.geomspace(0.02, 4, 25) / ke
    mean = bateman(t, 20, ke * rng.uniform(3, 20), ke, V)
    return {"time": t, "y": rng.normal(mean, 0.04 * mean.max())}


def message(result, code):
    (finding,) = (finding for finding in result.findings if finding.code == code)
    return finding.message


@METHODS
def test_a_product_is_not_identified(run):
    result = run("dx = -a*b*x; k = a*b", decay(0))
    assert "a and b" in message(result, "not-identified")
    summary = result.summary()
    assert (summary.sd[["a", "b"]] > 0.1).all()
    assert summary.estimate["k"] == pytest.approx(0.5, abs=0.01)
    assert 0 < summary.sd["k"] < 0.01
    if run is not oc.fit:  # the two have one prior, so the ridge is symmetric
        a, b = (np.abs(result.outcome.values[name]) for name in "ab")
        assert (np.abs(np.log(a / b)) < 2).mean() == pytest.approx(0.4, abs=0.1)


@METHODS
def test_the_flip_flop_is_always_shown(run):
    results = [run(ORAL, random_oral(seed)) for seed in range(30 if run is oc.fit else 4)]
    assert [codes(result) for result in results] == [["multiple-optima"]] * len(results)
    assert message(results[0], "multiple-optima").count("ke = ") == 2


@METHODS
def test_sound_fits_have_no_findings(run):
    seeds = range(20 if run is oc.fit else 4)
    results = [run(f"{ORAL}; ka > ke", random_oral(seed)) for seed in seeds]
    results += [run(DECAY, decay(seed)) for seed in seeds]
    assert [codes(result) for result in results] == [[]] * len(results)


@METHODS
@pytest.mark.parametrize("unit", [1, 1e-6])
def test_a_missing_bump_is_a_misfit(run, unit):
    for seed in range(3):
        table = decay(seed, 0.5)
        result = run(f"dx = -k*x; x(0) = {10 * unit}", table | {"x": table["x"] * unit})
        assert codes(result) == ["ode-misfit"], seed


@METHODS
def test_the_misfit_names_its_equation(run):
    def rates(t, x):
        return -x[0] / 2, x[0] / 2 - x[1] + np.exp(-2 * (t - 5) ** 2)

    x, y = np.random.default_rng(0).normal(solved(rates, [10, 0], T), 0.1)
    result = run("dx = -k*x; dy = k*x - m*y; x(0) = 10; y(0) = 0", {"time": T, "x": x, "y": y})
    assert "equation for y:" in message(result, "ode-misfit")


@METHODS
@pytest.mark.parametrize("noise", ["lognormal(log(x), s)", "normal(x, s*x)", "poisson(x)"])
def test_a_second_phase_is_a_misfit_under_any_noise(run, noise):
    t, rng = np.linspace(0, 10, 30), np.random.default_rng(0)
    mean = 7000 * np.exp(-2 * t) + 1000 * np.exp(-t / 2)
    y = rng.poisson(mean) if noise.startswith("poisson") else rng.lognormal(np.log(mean), 0.05)
    assert codes(run(f"dx = -k*x; y ~ {noise}", {"time": t, "y": y})) == ["ode-misfit"]


@METHODS
def test_rows_that_are_all_censored_only_bound_a_rate(run):
    assert "not-identified" in codes(run(DECAY, {"time": T[3:], "x": ["<1"] * 97}))


def test_too_few_draws_have_not_converged():
    assert codes(oc.sample(DECAY, decay(0), seed=1, draws=20)) == ["not-converged"]


@pytest.mark.parametrize("adhesion", ["estimate", "bic"])
def test_a_chosen_adhesion_absorbs_a_misfit_and_costs_nothing_otherwise(adhesion):
    table = decay(0, 1.0)
    exact, loose = (oc.fit(DECAY, table, adhesion=a).summary() for a in ("exact", adhesion))
    assert exact.estimate["sigma_x"] > 0.15
    assert loose.estimate["sigma_x"] == pytest.approx(0.1, rel=0.25)
    assert loose.lower["k"] < 0.5 < loose.upper["k"]
    exact, tight = (oc.fit(DECAY, decay(0), adhesion=a).summary() for a in ("exact", adhesion))
    assert tight.estimate["k"] == pytest.approx(exact.estimate["k"], abs=0.1 * exact.sd["k"])
    assert tight.sd["k"] == pytest.approx(exact.sd["k"], rel=0.1)


def ornstein_uhlenbeck(table, k, gamma, sd):
    """The Kalman filter of the decay, for arrays of parameters."""
    x, P, total = 10, 0, 0
    for step, y in zip(np.diff(table["time"], prepend=0), table["x"], strict=True):
        keep = np.exp(-k * step)
        x, P = x * keep, P * keep**2 + (1 - keep**2) / (2 * k * gamma)
        S = P + sd**2
        total = total - 0.5 * (np.log(S) + (y - x) ** 2 / S)
        x, P = x + P / S * (y - x), P - P**2 / S
    return total


@pytest.mark.parametrize("bump", [0.5, 0.36, 0.3])
def test_both_modes_of_the_adhesion_get_their_weight(bump):
    table = decay(1, bump)

    def log_density(k, g, sd):
        return ornstein_uhlenbeck(table, k, np.exp(g), sd) + g - 1e-8 * np.exp(g) - sd**2 / 2

    expected = grid_posterior(
        log_density,
        k=np.linspace(0.35, 0.65, 150),
        g=np.linspace(0, 22, 45),
        sigma_x=np.linspace(0.05, 0.17, 30),
    )
    model = f"{DECAY}; adhesion(x) ~ gamma(1, 1e-8); sigma_x ~ halfnormal(1); k ~ uniform(0, 2)"
    result = oc.sample(model, table, seed=1, draws=1000)
    mean, sd = expected.pop("g")
    drawn = np.log(result.draws["posterior"]["adhesion(x)"].values)
    assert drawn.mean() == pytest.approx(mean, abs=0.15 * sd)
    assert_posterior(result, expected)


def test_a_fixed_adhesion_gives_the_kalman_filters_posterior():
    table = decay(2, 0.5)
    expected = grid_posterior(
        lambda k, sd: ornstein_uhlenbeck(table, k, 30, sd),
        k=np.linspace(0.35, 0.65, 100),
        sigma_x=np.linspace(0.05, 0.17, 60),
    )
    model = f"{DECAY}; adhesion(x) = 30; sigma_x ~ uniform(0, 1); k ~ uniform(0, 2)"
    assert_posterior(oc.sample(model, table, seed=1, draws=1000), expected)


def test_coarse_given_knots_give_the_papers_posterior():
    table, knots = {name: column[::4] for name, column in decay(3, 0.5).items()}, [0, 3, 6, 10]

    def log_density(k):
        return dense_marginal(
            lambda t: np.array([[-k]]), lambda t: [0], [30], knots, 4, [10], table["time"],
            np.eye(1), table["x"][:, None], 0.1,
        )  # fmt: skip

    expected = grid_posterior(np.vectorize(log_density), k=np.linspace(0.38, 0.62, 25))
    model = f"{DECAY}; x ~ normal(x, 0.1); adhesion(x) = 30; k ~ uniform(0, 2)"
    assert_posterior(oc.sample(model, table, knots=knots, order=4, seed=1), expected)
    assert_summary(oc.fit(model, table, knots=knots, order=4), expected, 0.1, 0.05)


def test_the_reported_likelihood_is_that_at_the_maximum():
    table = decay(0)
    result = oc.fit(DECAY, table)
    mean = 10 * np.exp(-result.summary().estimate["k"] * T)
    expected = gaussian(table["x"], mean, np.sqrt(np.mean((table["x"] - mean) ** 2)))
    assert result.statistics["log_likelihood"] == pytest.approx(expected, abs=0.01)


ROWS = {"time": [0, 1, 2, 3, 4], "x": [1, 3, 4, 4, 5]}
RISING = "dy = k; y(0) = 0; x ~"


@METHODS
@pytest.mark.parametrize(
    ("model", "table", "error", "text"),
    [
        ("dx = k*log(x); x(0) = -1", ROWS, oc.ModelError, "equation for x"),
        ("dx = log(x); x(0) = -1", ROWS, oc.ModelError, "equation for x"),
        ("dx = k*x^2; x(0) = 1; k > 2", ROWS, oc.ModelError, "x blows up"),
        ("dx = k; x(0) = sqrt(-k); k > 0", ROWS, oc.ModelError, "initial value of x"),
        (f"{RISING} normal(y, s*y)", ROWS, oc.DataError, r"prediction is 0.*rows \d"),
        (f"{RISING} lognormal(log(y), s)", ROWS, oc.DataError, r"prediction is 0.*rows \d"),
        (f"{RISING} poisson(y)", ROWS, oc.DataError, r"rows \d"),
        (f"{RISING} lognormal(log(y), s)", {"time": [1, 2], "x": [0, 1]}, oc.DataError, "row"),
        (f"{RISING} poisson(y)", {"time": [1, 2], "x": [-1, 1]}, oc.DataError, "row"),
        (f"{RISING} poisson(y)", {"time": [1, 2], "x": [1.5, 1]}, oc.DataError, "row"),
        ("dx = -k*x; vary log(k)", ROWS, oc.DataError, "subject"),
        ("dx = -k*x; vary log(k)", ROWS | {"id": [7] * 5}, oc.DataError, "subject"),
        ("dx = -k*x; x ~ normal(x, s); k > s; s > k", ROWS, oc.ModelError, "k"),
        ("dx = 1; x(0) = 0; x ~ normal(x, 1)", ROWS, oc.ModelError, "nothing to estimate"),
        ("dx = a(t)", {"time": [1] * 6, "x": [1, 2] * 3}, oc.DataError, "several times"),
    ],
)
def test_errors_name_their_cause(run, model, table, error, text):
    with pytest.raises(error, match=text):
        run(model, table)


@pytest.mark.parametrize(
    ("run", "options", "text"),
    [
        (oc.fit, {"start": {"K": 1}}, "not an unknown"),
        (oc.fit, {"start": {"k": "fast"}}, "number"),
        (oc.fit, {"start": {"sigma_x": -1}}, "outside its bounds"),
        (oc.fit, {"smoothing": "aic"}, "'reml' or 'gcv'"),
        (oc.fit, {"separately": True}, "`id` column"),
        (oc.fit, {"knots": 10**9}, "200,000"),
        (oc.sample, {"adhesion": "bic"}, "'estimate' or 'exact'"),
        (oc.sample, {"draws": 0}, "draws"),
        (oc.sample, {"draws": 10**9}, "limits"),
        (oc.sample, {"seed": -1}, "seed"),
    ],
)
def test_bad_options(run, options, text):
    with pytest.raises((oc.ModelError, oc.DataError), match=text):
        run(DECAY, ROWS, **options)


def test_too_few_observations():
    with pytest.raises(oc.DataError, match=r"too few observations: 2.*ka"):
        oc.fit(ORAL, {"time": [1, 2], "y": [3, 2]})


@METHODS
@pytest.mark.parametrize("unit", [1e-9, 1])
@pytest.mark.parametrize("seed", range(2, 5))
def test_a_hill_exponent_that_runs_off_to_overflow_is_not_identified(run, seed, unit):
    t, rng = np.linspace(1, 30, 30), np.random.default_rng(seed)
    off = 10 * np.log(4)  # when C passes K, and production stops at once
    E = -np.expm1(-0.2 * np.minimum(t, off)) * np.exp(-0.2 * np.maximum(t - off, 0))
    model = f"""dC = -0.1*C; C(0) = {4 * unit}; dE = 0.2*C^n/(K^n + C^n) - kout*E; E(0) = 0
               y ~ normal(E, s); K > 0; n > 0"""
    result = run(model, {"time": t, "y": rng.normal(E, 0.02)})
    summary = result.summary()
    assert {"ode-misfit", "multiple-optima"}.isdisjoint(codes(result))
    assert any("not determine n:" in finding.message for finding in result.findings)
    assert summary.estimate["K"] == pytest.approx(unit, rel=0.1)
    assert summary.estimate["n"] > 8
    assert np.isfinite(summary.sd["kout"])


@pytest.mark.parametrize("turns", [0.22, 0.27, 0.4])
def test_a_sparsely_sampled_oscillation_is_not_left_in_the_residuals(turns):
    t, w = np.arange(1.0, 61), 2 * np.pi * turns
    x = solved(lambda _, x: [w * x[1], -w * x[0] - 0.02 * x[1]], [1, 0.3], t)[0]
    table = {"time": t, "x": np.random.default_rng(0).normal(x, 0.02)}
    result = oc.fit("dx = w*y; dy = -w*x - c*y; x(0) = 1; y(0) = 0.3; c > 0; w > 0", table)
    assert result.summary().estimate["w"] == pytest.approx(w, rel=0.002)
