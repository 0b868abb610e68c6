"""What `simulate` takes and gives: values, subjects and noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import odecomp as oc
from odecomp.distributions.families import FAMILIES
from odecomp.simulation.effects import from_scale, to_scale

DECAY = "dx = -k*x; x(0) = 2; half = log(2)/k; y ~ normal(3*x, sigma)"
POPULATION = "dx = 0; x(0) = a; p = F; q = b; vary log(a), logit(F); vary b"
TYPICAL = {"a": 2, "F": 0.3, "b": -1}
SPREAD = {"sd(a)": 0.5, "sd(F)": 1, "sd(b)": 2}


def test_rows_come_back_in_their_order_with_every_column():
    result = oc.simulate(DECAY, {"k": 1}, {"id": ["b", "007", "b"], "time": [2, 1, 0]})
    assert list(result) == ["time", "id", "x", "half", "y"]
    assert result.id.tolist() == ["b", "007", "b"]
    assert_allclose(result.y, 6 * np.exp([-2, -1, 0]))
    assert_allclose(result.half, np.log(2))


def test_an_observation_replaces_the_state_of_its_name():
    result = oc.simulate("dx = 0; x(0) = 1; x ~ normal(2*x, s)", {}, [0, 0])
    assert result.to_dict("list") == {"time": [0, 0], "x": [2, 2]}


def test_a_summarys_column_serves_as_values():
    summary = pd.Series({"k": 1, "sigma": 0.1, "half": 0.7, "adhesion(x)": 1e8})
    assert oc.simulate(DECAY, summary, [1]).equals(oc.simulate(DECAY, {"k": 1}, [1]))


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (DECAY, {}, "no value is given for k"),
        (DECAY, {"K": 1}, "Did you mean 'k'"),
        (DECAY, {"k": "fast"}, "must be a finite number"),
        (DECAY, {"k": np.nan}, "must be a finite number"),
        (DECAY, {"k": 1, "x": 1}, r"called 'x\(0\)'"),
        (DECAY, {"k": 1, "x(0)": 5}, r"fixes x\(0\) at 2"),
        (DECAY, [1], "must be a dict"),
        ("dx = -x", {}, r"no value is given for x\(0\)"),
        ("dx = a(t); x(0) = 0", {}, "function of time"),
        ("dx = -x; x(0) = log(c)", {"c": -1}, r"x\(0\) is undefined"),
        ("dx = -x; x(0) = 1; y ~ normal(log(x - 2), s)", {}, "y is undefined at t = 0"),
        (POPULATION, TYPICAL, r"sd\(a\), sd\(F\), sd\(b\)"),
        (POPULATION, TYPICAL | SPREAD | {"F": 2}, "between 0 and 1"),
        (POPULATION, TYPICAL | SPREAD | {"sd(b)": -1}, "standard deviation"),
        (POPULATION, TYPICAL | SPREAD | {"corr(a,F)": 1.5}, "correlations"),
    ],
)
def test_bad_values(model, values, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.simulate(model, values, {"id": [1, 2], "time": [0, 1]})


@pytest.mark.parametrize(
    ("model", "values", "message"),
    [
        (DECAY, {"k": 1}, "no value is given for sigma"),
        (DECAY, {"k": 1, "sigma": -1}, "noise scale of y is negative"),
        ("dx = -1; x(0) = 0; n ~ poisson(x)", {}, "mean count of n is negative at t = 1"),
        ("dx = -x; x(0) = 1", {}, "sigma_x"),
    ],
)
def test_bad_noise(model, values, message):
    with pytest.raises(oc.ModelError, match=message):
        oc.simulate(model, values, [0, 1], noise=True)


def test_subjects_are_drawn_on_their_scales():
    design = {"id": np.arange(3000), "time": 0}
    result = oc.simulate(POPULATION, TYPICAL | SPREAD | {"corr(F, a)": -0.6}, design, seed=1)
    effects = np.array(
        [np.log(result.x / 2), special.logit(result.p) - special.logit(0.3), result.q + 1]
    )
    effects /= np.array([0.5, 1, 2])[:, None]
    assert_allclose(effects.mean(axis=1), 0, atol=0.07)
    assert_allclose(np.cov(effects), [[1, -0.6, 0], [-0.6, 1, 0], [0, 0, 1]], atol=0.09)


def test_plain_times_give_the_typical_subject():
    assert oc.simulate(POPULATION, TYPICAL | SPREAD, [0]).x[0] == 2
    assert oc.simulate(POPULATION, TYPICAL, [0]).x[0] == 2


def test_a_seed_fixes_subjects_and_noise_in_any_row_order():
    model, values = f"{DECAY}; vary log(k)", {"k": 1, "sd(k)": 0.3, "sigma": 0.1}
    design = pd.DataFrame({"id": [1, 1, 2, 2], "time": [0, 1, 0, 1]})
    first = oc.simulate(model, values, design, noise=True, seed=3)
    backwards = oc.simulate(model, values, design[::-1], noise=True, seed=3)
    assert first.y.tolist() == backwards.y[::-1].tolist()
    assert (first.y != oc.simulate(model, values, design, noise=True, seed=4).y).all()


def test_an_uncertain_start_is_drawn_unless_given():
    model, design = "dx = 0; x(0) ~ normal(m, 0.5)", {"id": np.arange(1000), "time": 0}
    assert (
        stats.kstest(oc.simulate(model, {"m": 4}, design, seed=1).x, "norm", (4, 0.5)).pvalue > 0.01
    )
    assert oc.simulate(model, {"x(0)": 1}, [0]).x[0] == 1


def test_without_observations_noise_goes_to_the_states_with_a_sigma():
    model = "dx = 0; dz = 0; x(0) = 1; z(0) = 1"
    result = oc.simulate(model, {"sigma_x": 0.2}, np.zeros(2000), noise=True, seed=1)
    assert_allclose(result.x.std(), 0.2, rtol=0.06)
    assert (result.z == 1).all()


@pytest.mark.parametrize(
    ("family", "reference"),
    [
        ("normal", stats.norm(3, 0.5)),
        ("lognormal", stats.lognorm(0.5, scale=np.exp(3))),
        ("poisson", stats.poisson(3)),
        ("negbinomial", stats.nbinom(0.5, 0.5 / 3.5)),
    ],
)
def test_draws_follow_their_family(family, reference):
    drawn = FAMILIES[family].draw(np.full(20_000, 3.0), np.array(0.5), np.random.default_rng(1))
    points = reference.ppf([0.1, 0.3, 0.5, 0.7, 0.9])
    assert_allclose((drawn[:, None] <= points).mean(axis=0), reference.cdf(points), atol=0.012)
    assert_allclose(
        FAMILIES[family].centre(3.0), reference.median() if family == "lognormal" else 3
    )


def test_counts_survive_extreme_means():
    drawn = FAMILIES["poisson"].draw(
        np.array([-1e-12, 1e30, np.nan]), 1.0, np.random.default_rng(1)
    )
    assert_allclose(drawn, [0, 1e30, np.nan])


@pytest.mark.parametrize(
    ("scale", "u"), [("plain", 0.2), ("log", np.log(0.2)), ("logit", -np.log(4))]
)
def test_scales(scale, u):
    assert_allclose([to_scale(scale, 0.2), from_scale(scale, u)], [u, 0.2])
