"""The score test's parts against closed forms, and each misfit finding only where it is due."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from oracles import codes, solved
from scipy import linalg, stats

import odecomp as oc
from odecomp.data import read_data
from odecomp.distributions.families import FAMILIES
from odecomp.inference.checks.residuals import Projection
from odecomp.likelihood.adjoint import Adjoint
from odecomp.likelihood.numerics import Numerics, exact_likelihood

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "misfit.py"))
DECAY = "dx = -k*x; k > 0; y ~ normal(x, s)"
T = np.linspace(0, 10, 100)


def test_the_adjoint_gives_the_covariance_that_slack_would_add():
    A, t = np.array([[-1.0, 0.5], [-2.0, -0.2]]), np.linspace(0.5, 6, 12)
    model = oc.compile("dx = -a*x + z/2; dz = -2*x - z/5; x(0) = 1; z(0) = 0; y ~ normal(3*z, 1)")
    likelihood = exact_likelihood(*read_data(model, {"time": t, "y": t}), Numerics())
    values, pulls = {"a": np.ones(1)}, np.random.default_rng(0).standard_normal((len(t), 8))
    found = Adjoint.along(likelihood, values, likelihood.states(values)).energies(pulls)[0]
    for j, unit in enumerate(np.eye(2)):
        steady = linalg.solve_continuous_lyapunov(A, -np.diag(unit))
        K = np.empty((len(t), len(t)))
        for a, b in zip(*np.triu_indices(len(t)), strict=True):
            grown = linalg.expm(A * t[a])
            both = linalg.expm(A * (t[b] - t[a])) @ (steady - grown @ steady @ grown.T)
            K[a, b] = K[b, a] = 9 * both[1, 1]
        assert found[j] == pytest.approx(np.diag(pulls.T @ K @ pulls), rel=2e-3)


def test_the_projection_is_that_of_least_squares():
    rng, first = np.random.default_rng(0), np.array([0, 1, 1, 6, 13])
    slopes, own = rng.standard_normal((13, 4)), np.arange(4).repeat(np.diff(first))
    slopes[:, 3] = slopes[:, 0]
    design = np.hstack([*(slopes[:, :2] * (own == i)[:, None] for i in range(4)), slopes[:, 2:]])
    expected = np.eye(13) - design @ np.linalg.pinv(design, 1e-10)
    projection = Projection.off(slopes, 2, first)
    assert projection(np.eye(13)) == pytest.approx(expected, abs=1e-9)
    assert projection.kept == pytest.approx(np.diag(expected), abs=1e-9)


@pytest.mark.parametrize(
    ("name", "law"),
    [
        ("normal", stats.norm(3, 2)),
        ("poisson", stats.poisson(3)),
        ("negbinomial", stats.nbinom(2, 2 / 5)),
    ],
)
def test_each_familys_cdf(name, law):
    y = np.array([-1e-6, 0, 0.5, 3, 9])
    assert FAMILIES[name].cdf(y, np.full(5, 3.0), np.full(5, 2.0)) == pytest.approx(law.cdf(y))


@pytest.mark.parametrize(("design", "count"), [((1, 200), 10), ((60, 10), 3)])
def test_wrong_noise_is_not_blamed_on_the_equation(design, count):
    rows = [BENCHMARK["alarms"](noise, "none", *design, count, 0) for noise in BENCHMARK["NOISES"]]
    assert sum(row["% ode-misfit"] for row in rows) * count / 100 <= 1
    assert [row["% noise-misfit"] for row in rows[:3]] == [0, 0, 0]
    assert all(row["% noise-misfit"] > 30 for row in rows[3:]), rows


@pytest.mark.parametrize("fault", ["a compartment", "an input"])
@pytest.mark.parametrize("design", [(1, 30), (30, 15), (150, 5)])
def test_a_missing_term_is_found(fault, design):
    assert BENCHMARK["alarms"]("normal", fault, *design, 2, 0)["% ode-misfit"] == 100


@pytest.mark.parametrize(
    ("noise", "cure"),
    [("skewed", "lognormal"), ("proportional", "(b*x)^2"), ("overdispersed", "negbinomial")],
)
def test_wrong_noise_is_given_its_cure(noise, cure):
    (finding,) = oc.fit(
        *BENCHMARK["problem"](np.random.default_rng(1), noise, "none", 1, 200)
    ).findings
    assert cure in finding.message


@pytest.mark.parametrize(("rows", "slip"), [(15, 0), (40, 17), (50_000, 123)])
def test_an_outlier_is_named_as_errors_name_rows(rows, slip):
    t = np.linspace(0, 10, rows)
    y = np.random.default_rng(0).normal(10 * np.exp(-0.3 * t), 0.1).astype(object)
    y[slip] = "oops"
    with pytest.raises(oc.DataError) as error:
        oc.fit(DECAY, {"time": t, "y": y})
    y[slip] = 10 * np.exp(-0.3 * t[slip]) + 0.5 * np.sqrt(rows)
    (finding,) = oc.fit(DECAY, {"time": t, "y": y.astype(float)}).findings
    assert finding.code == "noise-misfit"
    assert f"row {error.value.row} lies" in finding.message


def test_censored_rows_and_runs_of_zeros_raise_no_alarm():
    for rng in map(np.random.default_rng, range(5)):
        y = [str(y) if y > 2 else "<2" for y in rng.normal(10 * np.exp(-0.3 * T), 0.5)]
        assert codes(oc.fit(DECAY, {"time": T, "y": y})) == []
        counts = {"time": T, "y": rng.poisson(50 * np.exp(-T))}
        assert codes(oc.fit("dx = -k*x; y ~ poisson(x)", counts)) == []


def test_a_pattern_far_below_the_stated_noise_is_no_misfit():
    table = {"time": T, "y": 10 * np.exp(-0.3 * T) + 0.01 * np.sin(T)}
    assert codes(oc.fit("dx = -k*x; y ~ normal(x, 0.5)", table)) == []
    assert codes(oc.fit(DECAY, table)) == ["ode-misfit"]


def test_a_written_noise_lets_a_few_rows_show_a_misfit():
    t = np.linspace(0, 10, 12)
    y = np.random.default_rng(0).normal(10 * np.exp(-0.3 * t) + (t > 5), 0.1)
    assert codes(oc.fit("dx = -k*x; y ~ normal(x, 0.1)", {"time": t, "y": y})) == ["ode-misfit"]


def test_a_few_counts_tell_a_missing_compartment_from_overdispersion():
    t, rng = np.linspace(0, 10, 15), np.random.default_rng(0)

    def alarms(means):
        tables = ({"time": t, "y": y} for y in rng.poisson(means))
        fits = (oc.fit("dx = -k*x; y ~ poisson(x)", table, effort=0.01) for table in tables)
        return sum("ode-misfit" in codes(fit) for fit in fits)

    assert alarms(np.tile(300 * np.exp(-0.3 * t) + 600 * np.exp(-1.5 * t), (20, 1))) >= 8
    assert alarms(300 * np.exp(-0.3 * t) * rng.gamma(5, 0.2, (20, 15))) <= 1


def test_two_wrong_equations_are_both_loosened():
    def rates(t, x):
        early, late = np.exp(-2 * (t - np.array([3, 7])) ** 2)
        return early - x[0] / 2, late + x[0] / 2 - x[1]

    x, y = np.random.default_rng(0).normal(solved(rates, [10, 0], T), 0.1)
    model = "dx = -k*x; dy = k*x - m*y; x(0) = 10; y(0) = 0"
    result = oc.sample(model, {"time": T, "x": x, "y": y}, seed=1)
    (finding,) = result.findings
    assert "equations for x and y" in finding.message
    rates = result.summary().loc[["k", "m"]]
    assert (abs(rates.estimate - [0.5, 1]) < 3 * rates.sd).all()


def test_slack_follows_a_nonlinear_cycle_beside_a_tight_equation():
    def rates(t, x):
        return x[0] * (1 - x[1] / 2) + np.sin(t / 2) ** 2 / 2, x[1] * (0.3 * x[0] - 0.8)

    x, y = np.random.default_rng(0).normal(solved(rates, [4, 1], 2 * T), 0.1)
    table = {"time": 2 * T, "x": x, "y": y}
    result = oc.fit("dx = x*(a - b*y); dy = y*(c*x - d)", table, adhesion="estimate")
    assert codes(result) == ["ode-misfit"]
    found = result.summary().estimate[["c", "d", "sigma_y"]].to_numpy()
    assert found == pytest.approx([0.3, 0.8, 0.1], rel=0.15)
