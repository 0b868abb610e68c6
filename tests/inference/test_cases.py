"""Names, row order and repeated calls change no answer."""

import _thread
import signal
from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles import assert_least_squares, bateman, solved

import odecomp as oc
from odecomp.engines.progress import Progress

METHODS = pytest.mark.parametrize(
    "run", [oc.fit, partial(oc.sample, seed=1)], ids=["fit", "sample"]
)
ORAL = "dQ = -ka*Q; dy = ka/V*Q - ke*y; Q(0) = 20; y(0) = 0; ka > ke"
T = np.linspace(0.2, 10, 25).repeat(2)
TABLE = pd.DataFrame({"time": T, "y": np.random.default_rng(0).normal(bateman(T, 20, 2, 0.3), 0.3)})


def test_sympys_names_are_ordinary():
    def curve(beta, sigma, gamma):
        def rates(_, x):
            S, E, I = x
            return -beta * S * I / 100, beta * S * I / 100 - sigma * E, sigma * E - gamma * I

        return solved(rates, [95, 0, 5], T[::2])[1:].ravel()

    y = np.random.default_rng(1).normal(curve(3, 1, 0.4), 0.5)
    model = """
        dS = -beta*S*I/N; dE = beta*S*I/N - sigma*E; dI = sigma*E - gamma*I
        N = 100; S(0) = 95; E(0) = 0; I(0) = 5; E ~ normal(E, s); I ~ normal(I, s)
    """
    result = oc.fit(model, {"time": T[::2], "E": y[:25], "I": y[25:]})
    assert_least_squares(result, curve, y, {"beta": 3, "sigma": 1, "gamma": 0.4})


@pytest.mark.parametrize("names", ["lambda def np", "x0 out tau", "theta r task", "d lanes α"])
def test_any_name_comes_back(names):
    ka, ke, V = names.split()
    model = f"dy = {ka}/{V}*Q - {ke}*y; dQ = -{ka}*Q; Q(0) = 20; y(0) = 0; {ka} > {ke}"
    truth = {ka: 2, ke: 0.3, V: 1}
    assert_least_squares(oc.fit(model, TABLE), partial(bateman, T, 20), TABLE.y, truth)


def test_replicates_at_the_start_both_count():
    t, y = np.array([0, 0, 10, 26]), [101, 95, 52, 17]
    result = oc.fit("dy = -k*y", {"time": t, "y": y})
    assert_least_squares(result, lambda k, a: a * np.exp(-k * t), y, {"k": 0.07, "y(0)": 99})


@METHODS
def test_shuffled_rows_and_other_fits_in_between_change_nothing(run):
    table = TABLE.copy()
    first = run(ORAL, table).summary()
    run("dy = a - b*y", table)
    for again in table, table.sample(frac=1, random_state=1):
        pd.testing.assert_frame_equal(run(ORAL, again).summary(), first, check_exact=True)
    pd.testing.assert_frame_equal(table, TABLE)


@pytest.mark.parametrize("knots", [None, 101])
def test_predictions_at_both_ends_and_beyond(knots):
    result, t = oc.fit(ORAL, TABLE, knots=knots), np.array([0, 0.2, 10, 30])
    expected = bateman(t, 20, *result.summary().estimate[["ka", "ke", "V"]])
    found = result.predict(t).query("name == 'y'").estimate.to_numpy()
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("vary", ["", "vary log(V)"])
def test_ctrl_c_returns_the_draws_so_far(vary, monkeypatch):
    add, stage, seen = Progress.add, Progress.stage, []

    def staged(self, name, *rest, **options):
        seen[:] = [name]
        stage(self, name, *rest, **options)

    def interrupting(self, *arguments, **options):
        add(self, *arguments, **options)
        seen.append(None)
        if seen[0] == "sampling" and len(seen) == 6:
            _thread.interrupt_main()

    monkeypatch.setattr(Progress, "stage", staged)
    monkeypatch.setattr(Progress, "add", interrupting)
    table = TABLE.assign(id=np.arange(50) % 2) if vary else TABLE
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = oc.sample(f"{ORAL}; {vary}", table, seed=1, draws=200_000, workers=1)
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "interrupted" in result.findings[0].message
    assert result.draws["posterior"].sizes["draw"] < 200_000
    assert result.summary().estimate["ke"] == pytest.approx(0.3, abs=0.03)
