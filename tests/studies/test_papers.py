"""The comparators against independent answers, and each reproduction at its quick setting."""

import runpy
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import curve_fit

PAPERS = Path(__file__).resolve().parents[2] / "examples" / "papers"


@pytest.fixture(autouse=True)
def _importable(monkeypatch):
    monkeypatch.syspath_prepend(PAPERS)


@pytest.fixture
def reproduce(monkeypatch, tmp_path):
    """Run a script, and return a reader of its tables."""

    def run(script, *figures):
        monkeypatch.setattr(sys, "argv", [script, "--quick", "--output", str(tmp_path)])
        runpy.run_path(str(PAPERS / script), run_name="__main__")
        for figure in figures:
            assert (tmp_path / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
        return lambda name, *index: pd.read_csv(tmp_path / f"{name}.csv", index_col=list(index))

    return run


@pytest.fixture
def bolus():
    explicit, t = import_module("explicit"), np.linspace(0, 1, 21)
    y = explicit.bolus(t, 5, 5) + np.random.default_rng(1).normal(0, 0.3, 21)
    return explicit.Explicit(explicit.bolus, {"ke": 3, "V": 3}), pd.DataFrame({"time": t, "y": y})


def test_fes_agrees_with_scipy(bolus):
    method, data = bolus
    point, covariance = curve_fit(method.formula, data.time, data.y, [5, 5])
    found = method.fes(None, data, 1)
    np.testing.assert_allclose(found["estimate"], point, 1e-5)
    np.testing.assert_allclose(found["sd"] ** 2, np.diag(covariance) * 19 / 21, 1e-3)


def test_bes_agrees_with_quadrature(bolus):
    method, data = bolus
    grid = np.linspace(2, 10, 400)
    curves = method.formula(data.time.to_numpy(), grid[:, None, None], grid[:, None])
    density = ((curves - data.y.to_numpy()) ** 2).sum(axis=2) ** -11.5
    mass = density.sum(axis=1) / density.sum()
    ends = np.interp([0.025, 0.1, 0.9, 0.975], mass.cumsum() - mass / 2, grid)
    found = method.bes(None, data, 1).loc[
        "ke", ["estimate", "lower", "lower80", "upper80", "upper"]
    ]
    np.testing.assert_allclose(found, [grid @ mass, *ends], atol=0.2 * (ends[2] - mass @ grid))


def test_the_varying_comparators_recover_coefficients_from_clean_data():
    varying, t = import_module("varying"), np.linspace(0, 1, 61)
    x = 2 * t - 4 + 5 * np.exp(-t / 2)  # solves x' = t - x/2
    np.testing.assert_allclose(varying.direct_pnls(t, x, 0.5, 3)(t), t, atol=1e-7)
    (a,) = varying.two_step(t, x, 0.5, np.ones((61, 1)))
    np.testing.assert_allclose(a(t), t, atol=1e-3)
    z, x = 2 + np.sin(6 * t), np.sin(6 * t) / 12 - np.cos(6 * t)
    a1, a2 = varying.two_step(t, x, 0.5, np.column_stack([np.ones(61), z]))
    slope = 6 + 1 / 24  # x' + x/2 = slope * (z - 2)
    np.testing.assert_allclose(np.median([a1(t), a2(t)], axis=1), [-2 * slope, slope], 0.02)


def test_jaegers_tables(reproduce):
    read = reproduce("jaeger_tables.py")
    for key in ("1", "2-41", "2-81"):
        table = read(f"jaeger-table-{key}", "method", "name")
        assert table.failed.sum() == 0
        bias = table.bias.unstack("method")
        # On the same data, the splines give what the explicit solution gives.
        for ours, explicit in (("fit", "FES"), ("FGPE", "FES"), ("BGPE", "BES")):
            np.testing.assert_allclose(bias[ours], bias[explicit], atol=0.6)


def test_jaegers_mice(reproduce):
    read = reproduce("jaeger_mice.py", "jaeger-figure-5")
    assert set(read("jaeger-mice-dic", "model").index) == {"neither", "la", "lb", "both"}
    summary = read("jaeger-table-3", 0, 1).loc["default priors"]
    for name, printed in {"la": 0.177, "lb": -2.122}.items():
        assert summary.lower[name] < printed < summary.upper[name]
    assert read("jaeger-mice-coverage", "name").failed.sum() == 0


def test_caos_simple_equation(reproduce):
    read = reproduce("cao_simple.py", "cao-figure-2", "cao-figure-3")
    differences = read("cao-figure-2", "lambda")["worst"]
    assert differences[0.01] > 100 * differences[1] > 1e4 * differences[1e8]
    ise = read("cao-figure-3", "method").ise
    assert ise["PNLS"] == pytest.approx(ise["direct PNLS"], rel=0.02)
    assert max(ise["PNLS"], ise["default fit"]) < ise["two-step"]


def test_caos_simulated_patient(reproduce):
    read = reproduce("cao_patient.py", "cao-simulated-patient")
    table = read("cao-simulated-patient", "method", "name")
    assert table.failed.sum() == 0
    assert (table.iae["default fit"] < table.iae["two-step"]).all()
