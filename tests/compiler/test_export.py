import ast
import os
import runpy
import subprocess
import sys
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.linalg import solveh_banded
from scipy.optimize import brentq

import odecomp as oc
from odecomp.compiler.export import export_source

ORAL = "dQa = -ka*Qa; dCe = ka/V*Qa - ke*Ce + inflow"
KNOTS = np.array([0, 0.1, 0.35, 0.6, 1.1, 1.5, 2])
EVERYTHING = """
input u, hold(v), next(w), unused
dx = a(t)*u - k*x*y + v*(t > lag) + (sex == "f")
dy = w*x - b(t)*y^2 + sin(t) + max(0, x - 1)
a(t) ~ smooth(knots=4, order=3); b(t) ~ smooth(knots=3, order=2)
"""
AWKWARD = (
    'dI = lambda*def - np*I + theta*out*(work == \'")\\ #\') # """ \u202e\\N{x}\t \n'
    "dα = -l*α*k.12*k_12 + O*D*float/common0 + I^gamma*value3*速度\n"
    f"# ruff: noqa: coding: ascii {'é' * 200}\n"
    f"dz = {' + '.join(f'p{i}*exp(-q{i}*t)' for i in range(12))} + {'long' * 40}"
)


def load(path):
    spec = spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


@pytest.fixture
def interpreted(tmp_path, monkeypatch):
    """Exports and loads a model without compiling it, which also has numpy check every index."""
    paths = (tmp_path / f"kernel{i}.py" for i in range(100))

    def export_and_load(model, **settings):
        path = oc.export(model, next(paths), **settings)
        with monkeypatch.context() as patch:
            patch.setattr("numba.njit", lambda function=None, **_: function or (lambda f: f))
            return load(path)

    return export_and_load


def spline(points, order, coefficients):
    return BSpline(np.pad(points, order - 1, "edge"), coefficients, order - 1)


def defining_integral(A, b, gamma, order, breaks=()):
    """R, r and l by dense quadrature of scipy's B-splines. A and b are functions of time."""
    basis = spline(KNOTS, order, np.eye(len(KNOTS) + order - 2))
    edges, (nodes, weights) = np.union1d(KNOTS, breaks), np.polynomial.legendre.leggauss(20)
    R = r = l = 0
    for left, width in zip(edges, np.diff(edges), strict=False):
        for t, weight in zip(left + width * (nodes + 1) / 2, width * weights / 2, strict=True):
            L = np.kron(np.eye(len(gamma)), basis(t, 1)) - np.kron(A(t), basis(t))
            scale = weight * gamma
            R, r, l = R + L.T * scale @ L, r - L.T * scale @ b(t), l + scale @ b(t) ** 2
    return R, r, l


def assert_same(found, expected):
    """About a curve, r and l are differences of terms as large as R, and share its rounding."""
    expected = [part.toarray() if hasattr(part, "toarray") else part for part in expected]
    least = 1e-3 * np.abs(expected[0]).max()
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=0, atol=1e-11 * max(np.abs(other).max(), least))


@pytest.mark.parametrize("seed", range(8))
def test_random_affine_systems_match_the_defining_integral(seed, interpreted):
    rng = np.random.default_rng(seed)
    d, order = rng.integers(1, 6), int(rng.integers(2, 8))
    table = rng.normal(size=(d, d + 1)) * (rng.random((d, d + 1)) < 0.5)
    values = {f"p{j}_{k}": value for (j, k), value in np.ndenumerate(table) if value}
    factors = [*(f"x{k}" for k in range(d)), "1"]
    text = "\n".join(
        f"x{j}' = 0" + "".join(f" + p{j}_{k}*{factors[k]}" for k in np.flatnonzero(table[j]))
        for j in range(d)
    )
    kernel, gamma = interpreted(text, knots=KNOTS, order=order), rng.uniform(0.5, 9, d)
    found = kernel.penalty(np.array([values[name] for name in kernel.PARAMETERS]), gamma)
    A, b = table[:, :d], table[:, d]
    assert_same(found, defining_integral(lambda t: A, lambda t: b, gamma, order))


@pytest.mark.parametrize(
    "text",
    [
        ORAL,
        "dx = -k*exp(-t)*x + sin(w*t); dy = x*t - y",
        "dV = c*(V - V^3/3 + R); dR = -(V - a + b*R)/c",
        "dC = -C^n/(K^n + C^n)",
    ],
)
def test_the_export_matches_the_runtime_penalty(text, interpreted):
    rng, model = np.random.default_rng(1), oc.compile(text)
    kernel = interpreted(model, knots=KNOTS)
    theta, gamma = (rng.uniform(1, 2, len(names)) for names in (model.parameters, model.states))
    curve = [rng.uniform(0.5, 2, kernel.D * kernel.SIZE)] * (model.kind == "nonlinear")
    values = dict(zip(kernel.PARAMETERS, theta, strict=True))
    expected = oc.penalty(model, knots=KNOTS)(values, gamma, *curve)
    assert_same(kernel.penalty(theta, gamma, *curve), expected)


def test_inputs_functions_switches_and_a_curve_when_compiled(tmp_path):
    kernel = load(oc.export(EVERYTHING, tmp_path / "kernel.py", knots=KNOTS, order=4))
    assert (kernel.INPUTS, kernel.FUNCTIONS) == (("u", "v", "w", 'sex == "f"'), ("a", "b"))
    rng, k, lag, gamma = np.random.default_rng(2), 0.7, 0.83, np.array([2.0, 3.0])
    times = np.array([0.2, 0.9, 1.7])
    inputs = np.column_stack([times, rng.normal(size=(3, 3)), [0, 1, 1]])
    functions = rng.normal(size=8)
    curve = np.concatenate([np.linspace(0.2, 2, 9), rng.normal(size=9)])
    a, b = spline(np.linspace(0, 2, 4), 3, functions[:5]), spline([0, 1, 2], 2, functions[5:])
    x, y = (spline(KNOTS, 4, half) for half in curve.reshape(2, 9))

    def A(t):
        w = inputs[min(np.searchsorted(times, t), 2), 3]
        return np.array([[-k * y(t), -k * x(t)], [w + (x(t) > 1), -2 * b(t) * y(t)]])

    def offset(t):
        *_, v, _, female = inputs[max(np.searchsorted(times, t) - 1, 0)]
        forcing = a(t) * np.interp(t, times, inputs[:, 1]) + v * (t > lag) + female
        return np.array([forcing + k * x(t) * y(t), b(t) * y(t) ** 2 + np.sin(t) - (x(t) > 1)])

    breaks = [*times, lag, 2 / 3, 1, 4 / 3, brentq(lambda t: x(t) - 1, 0, 2, xtol=1e-15)]
    found = kernel.penalty(np.array([k, lag]), gamma, inputs, functions, curve)
    assert_same(found, defining_integral(A, offset, gamma, 4, breaks))


@pytest.mark.parametrize(
    ("pulse", "length"),
    [("(0.7 < t < 0.7001)", 1e-4), ("(abs(t - 0.8) < 0.001)", 0.002), ("(sin(4*pi*t) > 0)", 1)],
)
def test_a_pulse_between_knots_counts_in_full(pulse, length, interpreted):
    l = interpreted(f"dx = {pulse}", knots=KNOTS).penalty(np.empty(0), np.ones(1))[2]
    assert l == pytest.approx(length, rel=1e-10)


def test_the_band_is_in_lapacks_lower_form(interpreted):
    kernel, theta, gamma = interpreted(ORAL, knots=KNOTS), np.array([8, 1, 2, 3]), np.array([1, 5])
    R, r, l = kernel.penalty(theta, gamma)
    band, mixed, work = (np.full_like(array, np.nan) for array in kernel.workspace())
    assert kernel.penalty_banded(theta, gamma, band, mixed, work) == l
    band[0] += 1
    solution = solveh_banded(band, mixed, lower=True).reshape(-1, 2).T.ravel()
    np.testing.assert_allclose(solution, np.linalg.solve(R + np.eye(len(r)), r), atol=1e-10)


def test_arguments_of_the_wrong_size_are_refused(interpreted):
    kernel = interpreted(EVERYTHING, knots=KNOTS)
    good = [np.ones(2), np.ones(2), np.ones((2, 5)), np.ones(8), np.ones(20), *kernel.workspace()]
    for i, name in enumerate(["theta", "gamma", "inputs", "functions", "curve", *["shapes"] * 3]):
        with pytest.raises(ValueError, match=name):
            kernel.penalty_banded(*good[:i], good[i][..., :-1], *good[i + 1 :])
    with pytest.raises(ValueError, match="rising order"):
        kernel.penalty(*good[:2], np.outer([2, 1], np.ones(5)), *good[3:5])


def test_it_runs_alone_inside_jitted_code_and_allocates_nothing(tmp_path):
    oc.export(ORAL, tmp_path / "kernel.py", knots=KNOTS)
    script = """
import sys
sys.modules.update(odecomp=None, sympy=None, lark=None)
import numba, numpy as np, kernel
from numba.core.runtime import rtsys

@numba.njit
def dense(theta, gamma):
    return kernel.penalty(theta, gamma)[2]

@numba.njit
def sum_of(times, theta, gamma, band, r, work):
    total = 0.0
    for _ in range(times):
        total += kernel.penalty_banded(theta, gamma, band, r, work)
    return total

arguments = np.array([8.0, 1, 2, 3]), np.ones(2), *kernel.workspace()
counts = []
for times in (1, 1, 100):
    before = rtsys.get_allocation_stats().alloc
    total = sum_of(times, *arguments)
    counts.append(rtsys.get_allocation_stats().alloc - before)
print(dense(*arguments[:2]), total, counts[2] - counts[1])
"""
    environment = os.environ | {"NUMBA_NRT_STATS": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert result.stdout.split() == [b"18.0", b"1800.0", b"0"], result.stderr.decode()


def test_no_name_or_comment_reaches_the_code(interpreted):
    model, kernel = oc.compile(AWKWARD), interpreted(AWKWARD, knots=3, order=2)
    assert (model.text, model.states) == (kernel.MODEL, kernel.STATES)
    assert model.parameters == kernel.PARAMETERS
    rng = np.random.default_rng(3)
    theta, curve = rng.uniform(1, 2, len(model.parameters)), rng.uniform(1, 2, 9)
    values = dict(zip((*model.parameters, *model.inputs), (*theta, 1.0), strict=True))
    expected = oc.penalty(model, knots=3, order=2)(values, np.ones(3), curve)
    assert_same(kernel.penalty(theta, np.ones(3), np.array([[0.0, 1.0]]), curve), expected)


def test_exports_pass_ruff_and_import_only_numpy_and_numba(tmp_path):
    texts = [ORAL, EVERYTHING, AWKWARD, "dx = 0", "dx = t", "input hold(u); dx = u"]
    for i, text in enumerate(texts):
        source = oc.export(text, tmp_path / f"kernel{i}.py", knots=50).read_text("utf-8")
        imports = [
            n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)
        ]
        assert list(map(ast.unparse, imports)) == ["import numpy as np", "from numba import njit"]
    rules = ["--select", "B,C4,E,F,I,PIE,RET,RUF,SIM,UP,W", "--ignore", "RUF001"]
    for command in (["check", *rules], ["format", "--diff"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", tmp_path]
        result = subprocess.run(ruff, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr


def test_the_same_input_gives_the_same_bytes(tmp_path):
    script = "import sys, odecomp; odecomp.export(sys.argv[1], sys.argv[2], knots=5)"
    text = EVERYTHING + "dz = " + "+".join(f"exp(x*p{i}*y)/(q{i} + z*y)" for i in range(15))
    for seed in "12":
        command = [sys.executable, "-c", script, text, tmp_path / seed]
        subprocess.run(command, env=os.environ | {"PYTHONHASHSEED": seed}, check=True)
        assert (tmp_path / seed).read_bytes() == export_source(text, 5).encode()


@pytest.mark.parametrize(
    "settings", [{"knots": [0, 1, 1]}, {"knots": 10**9}, {"knots": 5, "order": 1}]
)
def test_a_refused_export_leaves_the_old_file(settings, tmp_path):
    path = tmp_path / "kernel.py"
    path.write_text("old")
    with pytest.raises(oc.ModelError):
        oc.export(ORAL, path, **settings)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_the_example_recovers_the_rates_that_made_its_data():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "exported_kernel.py"))
    rates = np.exp(example["chains"].draws).reshape(-1, 2)
    assert (np.abs(rates.mean(0) - [8, 2]) < 3 * rates.std(0)).all()
    assert (rates.std(0) < [0.5, 0.1]).all()
