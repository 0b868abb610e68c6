"""Dosing records against NONMEM's predictions, closed forms and the matrix exponential."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import expm

import odecomp as oc

BOLUS = "dA = -k*A"
ORAL = "dA = -ka*A; dC = ka*A - k*C"
NONMEM = """
    d/dt(depot) = -ka*depot
    d/dt(central) = ka*depot - CL/V*central
    conc = 1000*central/V
"""


def records(text):
    header, *rows = (line.split() for line in text.strip().splitlines())
    return pd.DataFrame(rows, columns=header)


def test_all_of_nonmems_dosing_scenarios(shared):
    path = shared / "data/nmtests_dosing/data.csv"
    model = f"""{NONMEM}
        input LAGT, BIOAV, DUR2, RAT2
        lag(central) = LAGT; bioavailability(central) = BIOAV
        duration(central) = DUR2; rate(central) = RAT2
    """
    table = pd.read_csv(path)
    table["error"] = oc.simulate(model, {"ka": 1.5, "CL": 1.1, "V": 20}, path).conc - table.CP
    worst = table.error.abs().groupby(table.ID).max() / table.CP.groupby(table.ID).max()
    assert len(worst) == 29
    assert worst.max() < 1e-4, worst  # NONMEM printed five digits


def test_nonmems_time_varying_covariate(shared):
    path = shared / "data/nmtests_time_varying/data.csv"
    model = f"{NONMEM}; input next(WT); CL = 1.1*(WT/70)^0.75"
    result = oc.simulate(model, {"ka": 1.5, "V": 20}, path)
    assert_allclose(result.conc, pd.read_csv(path).CP, rtol=1e-4)


def random_regimen(rng):
    doses = []
    for time in np.sort(rng.uniform(0, 30, rng.integers(1, 5))):
        rate = rng.choice([0, 0, -1, -2, rng.uniform(2, 40)])
        steady = rng.choice([0, 0, 1, 2])
        ii, addl = rng.uniform(3, 12), rng.integers(3)
        doses.append((time, rng.uniform(10, 100), rng.integers(1, 3), rate, ii, addl, steady))
    return pd.DataFrame(doses, columns=["time", "amt", "cmt", "rate", "ii", "addl", "ss"])


def superposed(doses, values, time):
    """Add up every single dose, with 150 earlier ones standing for a steady state."""
    A = np.array([[-values["ka"], 0], [values["ka"], -values["k"]]])
    total = np.zeros(2)
    for dose in doses[doses.time <= time].itertuples():
        if dose.ss == 1:
            total[:] = 0
        lag, share = (values["lag1"], values["F"]) if dose.cmt == 1 else (values["lag2"], 1)
        amount = share * dose.amt
        rate = {-1: values["r"], -2: amount / values["d"]}.get(dose.rate, dose.rate)
        age = time - dose.time - lag - dose.ii * np.arange(-150 * bool(dose.ss), dose.addl + 1)
        age = age[age >= 0, None, None]
        if not len(age):
            continue
        if rate == 0:
            response = amount * expm(A * age)
        else:
            since_stop = np.maximum(age - amount / rate, 0)
            response = rate * np.linalg.inv(A) @ (expm(A * age) - expm(A * since_stop))
        total += response.sum(axis=0)[:, dose.cmt - 1]
    return total


@pytest.mark.parametrize("seed", range(16))
def test_random_regimens_match_the_matrix_exponential(seed):
    rng = np.random.default_rng(seed)
    model = f"""{ORAL}
        lag(A) = lag1; lag(C) = lag2; bioavailability(A) = F
        rate(A) = r; rate(C) = r; duration(A) = d; duration(C) = d
    """
    ranges = {"ka": 3, "k": 0.5, "lag1": 20, "lag2": 2, "F": 1, "r": 30, "d": 25}
    values = {name: rng.uniform(0.1, 1) * high for name, high in ranges.items()}
    doses, times = random_regimen(rng), rng.uniform(0, 60, 6)
    result = oc.simulate(model, values, pd.concat([pd.DataFrame({"time": times}), doses]))
    expected = np.array([superposed(doses, values, time) for time in times])
    assert_allclose(result[["A", "C"]][:6], expected, rtol=1e-6, atol=1e-6)


def test_a_sample_before_the_first_dose_is_zero():
    table = {"time": [-0.05, 0, 1], "amt": [0, 10, 0]}
    for model in (BOLUS, f"{BOLUS}; A(0) = 0"):
        assert_allclose(oc.simulate(model, {"k": 1}, table).A, [0, 10, 10 / np.e])


def test_row_order_decides_between_trough_and_peak():
    table = {"time": [0, 24, 24, 24], "amt": [10, 0, 10, 0]}
    trough = 10 * np.exp(-2.4)
    assert_allclose(oc.simulate(BOLUS, {"k": 0.1}, table).A, [10, trough, trough + 10, trough + 10])


def test_a_row_sees_an_additional_or_lagged_dose_at_its_time_despite_rounding():
    table = {"time": [0, 0.3], "amt": [1, 0], "ii": [0.1, 0], "addl": [3, 0]}
    assert oc.simulate(BOLUS, {"k": 0}, table).A[1] == 4
    lagged = oc.simulate(
        f"{BOLUS}; lag(A) = L", {"k": 0, "L": 0.2}, {"time": [0.1, 0.3], "amt": [1, 0]}
    )
    assert lagged.A.tolist() == [0, 1]


def test_overlapping_infusions_add():
    table = {"time": [0, 1, 1.5, 2, 3, 9], "amt": [4, 6, 0, 0, 0, 0], "rate": [2, 3, 0, 0, 0, 0]}
    assert_allclose(oc.simulate(BOLUS, {"k": 0}, table).A, [0, 2, 4.5, 7, 10, 10])


def test_a_reset_with_the_clock_set_back_is_a_new_segment():
    table = {"time": [0, 1, 2, 0, 1], "evid": [1, 0, 0, 4, 0], "amt": [10, 0, 0, 30, 0]}
    expected = np.array([10, 10, 10, 30, 30]) * np.exp(-np.array(table["time"]))
    assert_allclose(oc.simulate(BOLUS, {"k": 1}, table).A, expected)


def test_a_reset_restores_the_initial_values_and_cancels_pending_doses():
    table = records("""
        time evid amt rate ii addl
        0    1    100 10   4  5
        5    3    .   .    .  .
        9    0    .   .    .  .
    """)
    assert_allclose(oc.simulate(f"{BOLUS}; A(0) = 2", {"k": 1}, table).A[1:], [2, 2 * np.exp(-4)])


def test_a_constant_infusion_at_steady_state_stops_at_its_record():
    table = {"time": [0, 3], "amt": [0, 0], "rate": [6, 0], "ss": [1, 0]}
    assert_allclose(oc.simulate(BOLUS, {"k": 0.01}, table).A, [600, 600 * np.exp(-0.03)])


def test_a_steady_state_uses_its_own_records_covariates():
    table = {"time": [0, 1], "amt": [1, 0], "ii": [2, 0], "ss": [1, 0], "k": [0.5, 3]}
    peak = 1 / (1 - np.exp(-1))
    assert_allclose(oc.simulate(f"{BOLUS}; input next(k)", {}, table).A, [peak, peak * np.exp(-3)])


def test_a_state_that_only_accumulates_starts_afresh_at_steady_state():
    table = {"time": [0, 12], "amt": [5, 0], "ii": [12, 0], "ss": [1, 0]}
    assert_allclose(oc.simulate(f"{BOLUS}; dAUC = A", {"k": 0.1}, table).AUC, [0, 50])


def test_a_nonlinear_steady_state_is_the_limit_of_repeated_doses():
    x = 0.0
    for _ in range(150):
        x = solve_ivp(lambda _, a: -2 * a / (5 + a), (0, 6), [x + 9], rtol=1e-10).y[0, -1]
    table = {"time": [0, 6], "amt": [9, 0], "ii": [6, 0], "ss": [1, 0]}
    model = "dA = -Vm*A/(Km + A)"
    assert_allclose(oc.simulate(model, {"Vm": 2, "Km": 5}, table).A, [x + 9, x], rtol=1e-5)
    with pytest.raises(oc.ModelError, match="no steady state"):
        oc.simulate(model, {"Vm": 1, "Km": 5}, table)


def test_only_states_that_would_stay_at_zero_start_there():
    model = f"{BOLUS}; dR = kin*(1 - A/(1 + A)) - R"
    table = {"time": [0, 1], "amt": [1, 0]}
    with pytest.raises(oc.ModelError, match=r"no value is given for R\(0\)"):
        oc.simulate(model, {"k": 1, "kin": 2}, table)
    assert oc.simulate(model, {"k": 1, "kin": 2, "R(0)": 2}, table).R[0] == 2


def test_a_negative_lag_is_refused():
    with pytest.raises(oc.ModelError, match="lag"):
        oc.simulate(f"{BOLUS}; lag(A) = L", {"k": 1, "L": -1}, {"time": [0, 1], "amt": [1, 0]})
