"""Dosing records in the likelihood, against NONMEM, superposition and an ODE solver."""

import numpy as np
import pandas as pd
import pytest
from oracles import bateman, dosed, gaussian, kalman, public

import odecomp as oc

NONMEM = """
    d/dt(depot) = -ka*depot
    d/dt(central) = ka*depot - CL/V*central
    DV ~ normal(1000*central/V, s)
"""
ORAL = "dA = -ka*A; dC = ka*A - k*C"
TIGHT = {"adhesion(A)": 1e9, "adhesion(C)": 1e9}


def error_in_peaks(model, table, values):
    """The root sum of squared errors, which bounds the largest, as a share of the peak."""
    rows, peak = table.evid == 0, table.CP.max()
    f = oc.log_likelihood(model, table.assign(DV=table.CP.where(rows)))
    lost = gaussian(np.zeros(rows.sum()), 0, peak / 1e3) - f(values | {"s": peak / 1e3})
    return np.sqrt(2 * abs(lost)) / 1e3


@pytest.mark.parametrize("scenario", range(1, 30))
def test_nonmems_dosing_scenarios(shared, scenario):
    table = public(shared, "nmtests_dosing")[0].query("ID == @scenario")
    model = f"""{NONMEM}
        input LAGT, BIOAV, DUR2, RAT2
        lag(central) = LAGT; bioavailability(central) = BIOAV
        duration(central) = DUR2; rate(central) = RAT2
    """
    assert error_in_peaks(model, table, {"ka": 1.5, "CL": 1.1, "V": 20}) < 1e-3


def test_nonmems_time_varying_covariate(shared):
    table = public(shared, "nmtests_time_varying")[0].drop(columns="CL")
    model = f"{NONMEM}; input next(WT); CL = 1.1*(WT/70)^0.75"
    assert error_in_peaks(model, table, {"ka": 1.5, "V": 20}) < 1e-3


def superposed(doses, values, time):
    """C as the sum over single doses, with 400 earlier ones standing for a steady state."""
    ka, k, total = values["ka"], values["k"], 0.0
    for dose in doses[doses.time <= time].itertuples():
        oral = dose.cmt == 1
        lag, amount = (
            (values["lag1"], values["F"] * dose.amt) if oral else (values["lag2"], dose.amt)
        )
        rate = {-1: values["r"], -2: amount / values["d"]}.get(dose.rate, dose.rate)
        age = time - dose.time - lag - dose.ii * np.arange(-400 * bool(dose.ss), dose.addl + 1)
        age, total = age[age >= 0], total * (dose.ss != 1)
        for decay, share in [(k, ka / (ka - k)), (ka, ka / (k - ka))] if oral else [(k, 1)]:
            if rate:
                ended = np.maximum(age - amount / rate, 0)
                total += (
                    share * rate / decay * (np.exp(-decay * ended) - np.exp(-decay * age)).sum()
                )
            else:
                total += share * amount * np.exp(-decay * age).sum()
    return total


@pytest.mark.parametrize("seed", range(30))
def test_random_regimens(seed):
    rng = np.random.default_rng(seed)
    model = f"""{ORAL}
        lag(A) = lag1; lag(C) = lag2; bioavailability(A) = F
        rate(A) = r; rate(C) = r; duration(A) = d; duration(C) = d
    """
    ranges = {"ka": 8, "k": 0.5, "lag1": 10, "lag2": 2, "F": 1, "r": 30, "d": 25}
    values = {name: rng.uniform(0.1, 1) * high for name, high in ranges.items()}
    n, times = rng.integers(1, 6), rng.uniform(0, 60, 25)
    doses = pd.DataFrame({
        "time": np.sort(rng.uniform(0, 30, n)), "amt": rng.uniform(10, 100, n),
        "cmt": rng.integers(1, 3, n), "rate": rng.choice([0, 0, -1, -2, 7.5], n),
        "ii": rng.uniform(3, 12, n), "addl": rng.integers(3, size=n),
        "ss": rng.choice([0, 0, 1, 2], n),
    })  # fmt: skip
    mean = np.array([superposed(doses, values, time) for time in times])
    y = rng.normal(mean, 0.1)
    f = oc.log_likelihood(model, pd.concat([doses, pd.DataFrame({"time": times, "C": y})]))
    for slack in ({}, TIGHT):
        found = f(values | slack | {"sigma_C": 0.1})
        assert found == pytest.approx(gaussian(y, mean, 0.1), abs=0.02), slack


def test_four_boluses_match_the_matrix_exponential_and_a_kalman_filter():
    at, t = [0.0, 6.0, 12.0, 18.0], np.linspace(0.3, 24, 30)
    mean = sum(bateman(t - time, 10, 2, 0.2) for time in at)
    y = np.random.default_rng(0).normal(mean, 0.2)
    table = pd.concat([pd.DataFrame({"time": at, "amt": 10}), pd.DataFrame({"time": t, "C": y})])
    f, values = oc.log_likelihood(ORAL, table), {"ka": 2, "k": 0.2, "sigma_C": 0.2}
    assert f(values) == pytest.approx(gaussian(y, mean, 0.2), abs=5e-4)
    expected = kalman(
        [[-2, 0], [2, -0.2]], [0, 0], [100, 100], [0, 0], t, np.array([[0, 1]]), y[:, None], 0.2,
        boluses=dict.fromkeys(at, (10, 0)),
    )  # fmt: skip
    assert f(values | dict.fromkeys(TIGHT, 100)) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("knots", [None, 61])
def test_the_likelihood_follows_a_moving_lag(knots):
    t = np.linspace(0.1, 12, 40)
    y = np.random.default_rng(1).normal(bateman(t - 0.7, 10, 2, 0.2), 0.2)
    table = pd.concat([pd.DataFrame({"time": [0], "amt": 10}), pd.DataFrame({"time": t, "C": y})])
    f = oc.log_likelihood(f"{ORAL}; lag(A) = tlag", table, knots=knots)
    for lag in [0, *np.linspace(0.55, 0.85, 7), t[2], 13]:
        expected = gaussian(y, bateman(t - lag, 10, 2, 0.2), 0.2)
        found = f({"ka": 2, "k": 0.2, "tlag": lag, "sigma_C": 0.2})
        assert found == pytest.approx(expected, abs=0.02), lag


def steady_table(t, **columns):
    dose = pd.DataFrame({"time": [0], "amt": 10, "ii": 12, "ss": 1})
    return pd.concat([dose, pd.DataFrame({"time": t, **columns})])


@pytest.mark.parametrize("Vm", [3, 1])
def test_a_nonlinear_steady_state_is_the_limit_of_repeated_doses(Vm):
    def rates(_, x):
        return -2 * x[0], 2 * x[0] - Vm * x[1] / (2 + x[1])

    t = np.linspace(0.5, 20, 15)
    mean = dosed(rates, [0, 0], dict.fromkeys(12.0 * np.arange(-90, 1), (10, 0)), t)[1]
    y = np.random.default_rng(2).normal(mean, 0.05)
    f = oc.log_likelihood("dA = -2*A; dC = 2*A - Vm*C/(2 + C)", steady_table(t, C=y))
    assert f({"Vm": Vm, "sigma_C": 0.05}) == pytest.approx(gaussian(y, mean, 0.05), abs=0.02)
    assert f({"Vm": 0.5, "sigma_C": 0.05}) < -1e6  # elimination cannot keep up with the doses


@pytest.mark.parametrize("k", [0.3, 1e-4])
def test_an_accumulator_starts_afresh_at_steady_state(k):
    t, peak, rng = np.linspace(0.5, 12, 10), 10 / -np.expm1(-12 * k), np.random.default_rng(3)
    mean = np.array([peak * np.exp(-k * t), -peak * np.expm1(-k * t)])
    y = rng.normal(mean, 0.05)
    f = oc.log_likelihood("dC = -k*C; dU = k*C", steady_table(t, C=y[0], U=y[1]))
    found = f({"k": k, "sigma_C": 0.05, "sigma_U": 0.05})
    assert found == pytest.approx(gaussian(y, mean, 0.05), abs=0.02)


TROUGH = 10 * np.exp(-2.4)


@pytest.mark.parametrize("slack", [{}, {"adhesion(A)": 1e12}])
@pytest.mark.parametrize(
    "table",
    [
        pytest.param(
            {"time": [-0.05, 0, 10], "amt": [0, 10, 0], "A": [0, None, 10 / np.e]},
            id="a sample before the dose",
        ),
        pytest.param(
            {"time": [0, 24, 24, 24], "amt": [10, 0, 10, 0],
             "A": [None, TROUGH, None, TROUGH + 10]},
            id="trough and peak",
        ),
        pytest.param(
            {"time": [0, 1, 2], "amt": [10, 10, 0], "rate": [2, 2, 0],
             "A": [None, None, 20 * (2 - np.exp(-0.2) - np.exp(-0.1))]},
            id="overlapping infusions",
        ),
        pytest.param(
            {"time": [0, 24, 0, 10], "amt": [10, 0, 5, 0], "evid": [1, 0, 4, 0],
             "A": [None, TROUGH, None, 5 / np.e]},
            id="a clock set back",
        ),
    ],
)  # fmt: skip
def test_rows_are_read_on_the_right_side_of_each_dose(table, slack):
    count = sum(value is not None for value in table["A"])
    found = oc.log_likelihood("dA = -k*A", table)({"k": 0.1, "sigma_A": 0.01} | slack)
    assert found == pytest.approx(gaussian(np.zeros(count), 0, 0.01), abs=1e-3)
