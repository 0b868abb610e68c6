import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import odecomp as oc
from odecomp.compiler.printer import evaluate
from odecomp.inference.parameters.ranges import range_of
from odecomp.results.intervals import Draws, Moves
from odecomp.results.overview import cells

LINE = "dx = b; x(0) = a; y ~ normal(x, s)"


def test_estimates_match_least_squares(line):
    summary = oc.fit(f"{LINE}; gap = a - 2*b", line).summary(0.9)
    X = np.column_stack([np.ones(12), line.time])
    beta, rss = np.linalg.lstsq(X, line.y)[:2]
    covariance = rss / 10 * np.linalg.inv(X.T @ X)
    for name, weights in {"a": [1, 0], "b": [0, 1], "gap": [1, -2]}.items():
        centre, sd = beta @ weights, np.sqrt(weights @ covariance @ weights)
        expected = [centre, sd, *stats.t.interval(0.9, 10, centre, sd)]
        np.testing.assert_allclose(summary.loc[name], expected, atol=1e-4)


def test_posterior_summary_matches_its_draws(series):
    from arviz_stats.base import array_stats

    summary = series.summary(0.8)
    assert list(summary.index) == ["k", "x0", "s", "adhesion(x)", "half"]
    half = np.log(2) / series.draws.posterior["k"].values
    expected = [half.mean(), half.std(ddof=1), *np.quantile(half, [0.1, 0.9])]
    expected += [array_stats.ess(half, method="bulk"), array_stats.rhat(half)]
    expected += [array_stats.ess(half, method="tail", prob=(0.05, 0.95))]
    np.testing.assert_allclose(summary.loc["half"], expected, rtol=1e-6)


def test_what_is_not_identified_has_all_the_range_that_bounds_leave(decay):
    model = "dx = -a*b*x; dz = a*x; z(1) = 0; y ~ normal(x, s); k = a*b; a > 0; 0 < b < 5"
    estimate = oc.fit(model, decay)
    summary = estimate.summary()
    assert summary.loc["a", ["sd", "upper"]].tolist() == [np.inf, np.inf]
    assert summary.lower["a"] == pytest.approx(summary.lower["k"] / 5, rel=0.01)
    assert summary.loc["b", ["sd", "lower", "upper"]].tolist() == [np.inf, 0, 5]
    plain = oc.fit("dx = -k*x; y ~ normal(x, s)", decay).summary()
    assert summary.sd["k"] == pytest.approx(plain.sd["k"], rel=0.03)
    upper = estimate.predict([2, 8, 30]).groupby("name").upper
    assert upper.min()["z"] == np.inf
    assert upper.max()["x"] < 6


def test_an_estimate_at_its_bound_has_a_one_sided_interval():
    moves, z = Moves(np.full(1, 0.01), np.inf), stats.norm.ppf(0.975)
    found = moves.describe(2 + np.array([1e-9, 0.003]), 0.95, (2, np.inf))
    np.testing.assert_allclose(found, [2, 0.3, 2, 2 + 0.3 * z], atol=1e-6)
    found = moves.describe(1 - np.array([0, 0.001]), 0.95, (0, 1))
    np.testing.assert_allclose(found, [1, 0.1, 1 - 0.1 * z, 1])


def test_a_bound_never_gives_a_standard_error_of_zero(line):
    row = oc.fit(f"{LINE}; b > 2", line).summary().loc["b"]
    assert row.sd > 0.05
    assert row.lower == 2


def test_a_fixed_adhesion_has_no_sd(loose):
    row = loose.summary().loc["adhesion(x)"]
    assert row.estimate == row.lower == row.upper == 4
    assert row[["sd", "ess", "r_hat"]].isna().all()
    assert "fixed" in str(loose)


def test_definitions_go_where_they_belong(population):
    assert "volume" in population.summary().index
    assert not {"ke", "amount"} & set(population.summary().index)
    subjects = population.subjects().set_index(["name", "id"])
    assert set(subjects.index.levels[0]) == {"CL", "V", "ke", "volume"}
    own = population.draws.posterior_subjects.sel(subject="$3^^$<b>")
    ke = float((own["CL"] * 59 / 70 / own["V"]).mean())
    assert subjects.estimate["ke", "$3^^$<b>"] == pytest.approx(ke, rel=1e-5)


def test_an_input_that_all_share_stays_in_the_summary(decay):
    estimate = oc.fit("input wt; dx = -k*x; y ~ normal(x, s); CL = k*wt", decay.assign(wt=70))
    assert estimate.summary().sd["CL"] == pytest.approx(70 * estimate.summary().sd["k"])
    assert estimate.subjects().empty


def test_subjects_after_fit_agree_with_the_posterior(population, population_fit):
    drawn, fitted = population.subjects(), population_fit.subjects()
    assert drawn[["id", "name"]].equals(fitted[["id", "name"]])
    assert (abs(drawn.estimate - fitted.estimate) < 0.6 * drawn.sd).all()
    assert np.median(fitted.sd / drawn.sd) == pytest.approx(1, abs=0.15)


def test_results_pickle(result):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result)).summary(), result.summary())


def test_undefined_draws_are_left_out():
    x = np.random.default_rng(0).normal(size=(3, 50))
    x[1, ::4] = np.nan
    expected = [np.nanmean(x, 1), np.nanstd(x, 1, ddof=1), *np.nanquantile(x, [0.05, 0.95], 1)]
    np.testing.assert_allclose(Draws().describe(x, 0.9), expected)


def test_intervals_are_symmetric_on_the_log_and_logit_scales():
    moves, z = Moves(np.ones(1), np.inf), stats.norm.ppf([0.025, 0.975])
    x = np.array([0.2, 0.3])
    np.testing.assert_allclose(moves.describe(x, 0.95, (0, np.inf))[2:], 0.2 * np.exp(z / 2))
    np.testing.assert_allclose(moves.describe(-x, 0.95, (-np.inf, 0))[2:], -0.2 * np.exp(-z / 2))
    odds = 0.25 * np.exp(z * 0.1 / 0.16)
    np.testing.assert_allclose(moves.describe(x, 0.95, (0, 1))[2:], odds / (1 + odds))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(2)/p", (0, np.inf)),
        ("p/(p + f)", (0, 1)),
        ("1 - f", (0, 1)),
        ("-p*exp(u)", (-np.inf, 0)),
        ("u^2 + 1", (1, np.inf)),
        ("1/(1 + exp(u))", (0, 1)),
        ("1/(f - 2)", (-1, -0.5)),
        ("max(u, f)", (0, np.inf)),
        ("f^p*abs(u)*(u > 1)", (0, np.inf)),
        ("log(f)", (-np.inf, 0)),
        ("1/u^3", (-np.inf, np.inf)),
        ("p - f", (-1, np.inf)),
    ],
)
def test_ranges(text, expected):
    expression = oc.compile(f"dx = -p*f*u*x*w; w = {text}").definitions["w"]
    assert range_of(expression, {"p": (0, np.inf), "f": (0, 1)}) == expected
    rng = np.random.default_rng(0)
    values = {"p": rng.lognormal(0, 2, 500), "f": rng.random(500), "u": rng.normal(0, 3, 500)}
    (found,) = evaluate([expression], values)
    assert expected[0] <= found.min() <= found.max() <= expected[1]


@pytest.mark.parametrize(
    ("numbers", "shown"),
    [
        ((8.1356, 0.4352, 7.3137, 9.0497), ["8.14", "0.44", "7.31", "9.05"]),
        ((12345.6, 234.5, 11890, 12801), ["12350", "230", "11890", "12800"]),
        ((5.5016e-7, 7.3e-9, 5.36e-7, 5.65e-7), ["5.502e-07", "7.3e-09", "5.360e-07", "5.650e-07"]),
        ((0.41603, np.inf, 0, np.inf), ["0.4160", "inf", "0", "inf"]),
    ],
)
def test_numbers_are_shown_to_the_precision_that_they_have(numbers, shown):
    assert cells(*numbers) == shown


def test_the_printed_summary_says_what_was_used_and_assumed(population, varying, records, decay):
    text = str(population)
    assert f"conc: 112 rows used ({records.cens.sum()} censored), 0 missing" in text
    assert "14 subjects, 42 doses" in text
    assert "A starts at 0" in text
    assert f"CL ~ {population.priors['CL']}" in text
    assert f"{varying.statistics['df(a)']:.1f} effective degrees of freedom" in str(varying)
    gappy = str(oc.fit("dx = -a*b*x; y ~ normal(x, s)", decay.assign(y=decay.y.mask(decay.y < 1))))
    assert f"{(decay.y < 1).sum()} missing" in gappy
    assert "is estimated, at t = 1" in gappy
    assert "not-identified: " in gappy


@pytest.mark.parametrize("level", [95, 0, 1.0, "0.9", np.nan])
def test_a_level_is_a_probability(series, level):
    with pytest.raises(oc.ModelError, match="between 0 and 1"):
        series.summary(level)


def test_a_spread_has_the_chi_square_interval_of_a_variance_component():
    t, rng = np.arange(1, 5.0), np.random.default_rng(0)
    y = rng.normal(2, 0.5, (5, 1)) * t + rng.normal(0, 0.5, (5, 4))
    data = {"id": np.arange(5).repeat(4), "time": np.tile(t, 5), "y": y.ravel()}
    model = "dx = b; x(0) = 0; y ~ normal(x, 0.5); vary b"
    row = oc.fit(model, data, estimator="foce").summary().loc["sd(b)"]
    squares = 5 * (y @ t / (t @ t)).var()
    expected = np.sqrt(squares / stats.chi2.ppf([0.975, 0.025], 4) - 0.25 / (t @ t))
    np.testing.assert_allclose([row.lower, row.upper], expected, rtol=0.01)
