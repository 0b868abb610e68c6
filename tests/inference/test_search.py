"""The search for optima, on problems with many, each against a fit that starts at the truth."""

import _thread
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from oracles import assert_least_squares, codes, least_squares, solved
from pandas.testing import assert_frame_equal
from scipy import special

import odecomp as oc
from odecomp.data import read_data
from odecomp.engines import progress
from odecomp.engines.optimise import trust_region
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference import sample, solution
from odecomp.inference.problem import Request, pose
from odecomp.inference.search.continuation import Adhesions, Horizons
from odecomp.inference.search.scatter import Scatter
from odecomp.likelihood.adhesion import rough_slack
from odecomp.likelihood.numerics import exact_likelihood, numerics_of

WAVE = "dx = v; dv = -w^2*x; x(0) = a; v(0) = b; y ~ normal(x, s); w > 0"


def noisy(curve, sd, seed=0):
    return np.random.default_rng(seed).normal(curve, sd)


def wave(t, w, a, b):
    return a * np.cos(w * t) + b / w * np.sin(w * t)


def wave_table(rows, period, subjects=1):
    t = np.tile(np.arange(float(rows)), subjects)
    y = noisy(np.cos(2 * np.pi / period * t + 0.4), 0.1)
    return pd.DataFrame({"id": np.arange(subjects).repeat(rows), "time": t, "y": y})


def message(result, code):
    (found,) = (finding.message for finding in result.findings if finding.code == code)
    return found


@pytest.mark.parametrize("n", [0.3, 0.7])
def test_a_hill_root_of_a_state_that_starts_at_zero(n):
    t = np.linspace(0.5, 30, 60)

    def curve(top, n, K, out):
        def rates(t, x):
            C = 12.5 * (np.exp(-0.2 * t) - np.exp(-t))
            return top * C**n / (K**n + C**n) - out * x

        return solved(rates, [0], t)[0]

    model = """dA = -A; dC = A - 0.2*C; dE = top*C^n/(K^n + C^n) - out*E; y ~ normal(E, s)
        A(0) = 10; C(0) = 0; E(0) = 0; n > 0; K > 0"""
    truth = {"top": 5, "n": n, "K": 3, "out": 0.5}
    y = noisy(curve(*truth.values()), 0.01)
    assert_least_squares(oc.fit(model, {"time": t, "y": y}), curve, y, truth)


def test_a_factor_that_an_input_makes_vast():
    kelvin = np.arange(350, 601, 20.0)

    def curve(a, n):
        return 1 - (1 + (n - 1) * 10 * a * np.exp(-11000 / kelvin)) ** (1 / (1 - n))

    y = noisy(curve(2e9, 1.6), 0.01)
    table = {"id": range(len(y)), "time": [10] * len(y), "T": kelvin, "y": y}
    model = "input T; dc = -a*exp(-11000/T)*c^n; c(0) = 1; y ~ normal(1 - c, s)"
    assert_least_squares(oc.fit(model, table), curve, y, {"a": 2e9, "n": 1.6})


@pytest.mark.parametrize("bounds", ["0 < beta < 0.1", "1e-20 < beta < 1e3"])
def test_a_rate_far_below_its_upper_bound(bounds):
    t = np.arange(12.0)
    y = np.exp(0.75 * t) * np.random.default_rng(1).lognormal(0, 0.1, 12)
    model = f"dS = -beta*S*I; dI = beta*S*I - 0.2*I; S(0) = 3e10; I(0) = 1; {bounds}"
    result = oc.fit(model, {"time": t, "I": y})
    assert_least_squares(result, lambda beta: np.exp((3e10 * beta - 0.2) * t), y, {"beta": 3e-11})


def test_an_optimum_on_a_bound_is_reached_and_has_converged():
    t = np.linspace(0, 5, 30)
    y = noisy(10 * np.exp(-0.5 * t), 0.1)
    result = oc.fit("dx = -k*x; 0.01 < k < 0.4", {"time": t, "x": y})
    basis = np.exp(-0.4 * t)
    assert codes(result) in ([], ["ode-misfit"])
    assert 0.4 - 1e-8 < result.summary().estimate["k"] < 0.4
    assert result.summary().estimate["x(0)"] == pytest.approx(basis @ y / (basis @ basis), rel=1e-4)


@pytest.mark.parametrize("origin", [0, -50, 2020])
@pytest.mark.parametrize("bound", ["", "on > -100"])
def test_a_switch_is_sought_over_the_datas_times(origin, bound):
    u = np.arange(48) / 12

    def curve(r, on, k):
        return 10 * np.exp(-k * u) - r / k * np.expm1(-k * (u - on).clip(0))

    y = noisy(curve(10, 2.3, 1.5), 0.2)
    model = f"dx = r*(t > on) - k*x; x({origin}) = 10; {bound}"
    found = oc.fit(model, {"time": origin + u, "x": y}).summary().loc[["r", "on", "k"]]
    expected, errors, _ = least_squares(curve, y, np.array([10, 2.3, 1.5]))
    np.testing.assert_allclose(found.estimate - [0, origin, 0], expected, rtol=1e-3)
    np.testing.assert_allclose(found.sd, errors, rtol=0.02)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("width", [2, 0.2])
def test_a_pulse_at_an_unknown_time(width, seed):
    t, at = np.linspace(0, 100, 51), np.random.default_rng(seed).uniform(20, 80)

    def curve(area, at, k):
        rise = (1 + special.erf((t - at) / width - k * width / 2)) / 2
        return 10 * np.exp(-k * t) + area * np.exp(k * (at - t) + (k * width / 2) ** 2) * rise

    y = noisy(curve(4, at, 0.1), 0.2, seed)
    model = f"dx = r*exp(-((t - at)/{width})^2) - k*x; x(0) = 10"
    result = oc.fit(model, {"time": t, "x": y})
    least = np.square(y - curve(*least_squares(curve, y, np.array([4, at, 0.1]))[0])).mean()
    assert result.statistics["log_likelihood"] > -25.5 * np.log(2 * np.pi * np.e * least) - 0.1


@pytest.mark.parametrize(("rows", "period"), [(410, 4.1), (700, 6.3)])
def test_a_hundred_periods_give_the_slowest_alias_and_name_the_others(rows, period):
    table, w = wave_table(rows, period), 2 * np.pi / period
    result = oc.fit(WAVE, table)
    truth = {"w": w, "a": np.cos(0.4), "b": -w * np.sin(0.4)}
    assert_least_squares(result, lambda *p: wave(table.time, *p), table.y, truth)
    assert codes(result) == ["multiple-optima"]
    assert f"w = {2 * np.pi - w:.4g}"[:-1] in message(result, "multiple-optima")


def test_a_posterior_keeps_to_the_slowest_alias():
    result = oc.sample(WAVE, wave_table(60, 4.1), seed=1)
    assert np.abs(result.draws["posterior"]["w"] - 2 * np.pi / 4.1).max() < 0.02
    assert codes(result) == ["multiple-optima"]


@pytest.mark.parametrize("choice", [{"start": {"w": 4.7}}, {"constraint": "; 4 < w < 5"}])
def test_a_start_or_a_constraint_chooses_a_faster_alias(choice):
    result = oc.fit(WAVE + choice.pop("constraint", ""), wave_table(60, 4.1), **choice)
    assert result.summary().estimate["w"] == pytest.approx(2 * np.pi * (1 - 1 / 4.1), abs=0.01)


def test_uneven_rows_have_no_alias():
    t = np.sort(np.random.default_rng(0).uniform(0, 100, 100))
    t[0] = 0
    result = oc.fit(WAVE, {"time": t, "y": noisy(np.cos(4.75 * t), 0.1)})
    assert result.summary().estimate["w"] == pytest.approx(4.75, abs=0.01)
    assert codes(result) == []


def test_a_chaotic_record():
    t, truth = np.arange(0, 9, 0.05), {"p": 10, "r": 28, "b": 8 / 3}

    def curve(p, r, b):
        def rates(_, x):
            return [p * (x[1] - x[0]), x[0] * (r - x[2]) - x[1], x[0] * x[1] - b * x[2]]

        return solved(rates, [-8, 7, 27], t)

    y = noisy(curve(*truth.values()), 1)
    model = """dx = p*(y - x); dy = x*(r - z) - y; dz = x*y - b*z
        X ~ normal(x, s); Y ~ normal(y, s); Z ~ normal(z, s)"""
    result = oc.fit(model, {"time": t, "X": y[0], "Y": y[1], "Z": y[2]})
    at_truth = -y.size / 2 * np.log(2 * np.pi * np.e * np.square(y - curve(*truth.values())).mean())
    assert 0 < result.statistics["log_likelihood"] - at_truth < 12
    assert codes(result) == []


def test_rising_adhesions_serve_many_states_and_subjects(monkeypatch):
    """An oscillator that drives a chain of 12, in two subjects, with no help from the horizons."""
    monkeypatch.setattr(Horizons, "grown", lambda _, starts, *rest: starts)
    chain = "; ".join(f"dz{i} = {f'z{i - 1}' if i else 'x'} - z{i}; z{i}(0) = 0" for i in range(12))
    model = f"dx = v; dv = -w^2*x; x(0) = 1; v(0) = 0; w > 0; y ~ normal(x, s); {chain}"
    t = np.tile(np.linspace(0, 40, 90), 2)
    table = {"id": np.arange(2).repeat(90), "time": t, "y": noisy(np.cos(1.1 * t), 0.1)}
    problem = pose(*read_data(oc.compile(model), table), Request(False, "exact"))
    target, scatter = problem.pooled, Scatter(problem.pooled.space, problem.scales)
    generate = Adhesions(target, scatter, Horizons(target, scatter))
    with np.errstate(all="ignore"):
        starts = generate(np.random.default_rng(0), Minima.none(2), np.inf).points
    assert np.abs(target.space.values(starts)["w"] - 1.1).min() < 0.01


def test_a_poor_start_with_several_subjects_is_searched_beyond():
    model = "du = a*u - u*v; dv = u*v - c*v; u(0) = 2; v(0) = 0.5; a > 0; c > 0"
    t = np.linspace(0, 30, 60)
    u, v = solved(lambda _, x: [x[0] * (1.2 - x[1]), x[1] * (x[0] - 0.8)], [2, 0.5], t)
    table = {"id": np.arange(2).repeat(60), "time": np.tile(t, 2)}
    table |= {"u": noisy(np.tile(u, 2), 0.1), "v": noisy(np.tile(v, 2), 0.1, 1)}
    found = oc.fit(model, table, start={"a": 5, "c": 0.1}).summary().estimate
    assert found[["a", "c"]].tolist() == pytest.approx([1.2, 0.8], rel=0.02)


def rugged():
    """A forced state whose few, uneven rows leave an optimum at almost any two frequencies."""
    t = np.sort(np.random.default_rng(3).uniform(0, 300, 25))
    return "dx = a*sin(w*t) + b*cos(u*t) - x; x(0) = 0; 0.1 < w < 1; 0.1 < u < 1", {
        "time": t,
        "x": noisy(np.zeros(25), 1),
    }


def test_a_search_that_ends_unconfirmed_says_so_and_blames_no_data():
    result = oc.fit(*rugged(), effort=0.002)
    assert "effort=" in message(result, "uncertain-optimum")
    for finding in result.findings:
        assert finding.code == "uncertain-optimum" or finding.message.startswith("This may only")


def test_more_effort_searches_for_longer_and_never_does_worse(caplog):
    caplog.set_level("DEBUG", "odecomp.engines.optimise.multistart")
    found, lines = [], []
    for effort in (0.002, 0.05):
        found.append(oc.fit(*rugged(), effort=effort).statistics["log_likelihood"])
        lines.append(len(caplog.records))
    assert lines[1] > 3 * lines[0]
    assert found[1] >= found[0]


def test_threads_and_executors_change_nothing():
    alone = oc.fit(*rugged(), effort=0.02, workers=1)
    with ThreadPoolExecutor(3) as threads:
        others = [oc.fit(*rugged(), effort=0.02, **way) for way in ({}, {"executor": threads})]
    for other in others:
        assert_frame_equal(other.summary(), alone.summary(), check_exact=True)
        assert other.findings == alone.findings


def test_a_dask_cluster_changes_nothing():
    distributed = pytest.importorskip("distributed")
    alone, table = oc.fit(*rugged(), effort=0.02, workers=1), wave_table(30, 9, 2)
    with (
        distributed.LocalCluster(n_workers=1, dashboard_address=None, host="127.0.0.1") as cluster,
        distributed.Client(cluster) as client,
    ):
        shared = oc.fit(*rugged(), effort=0.02, executor=client.get_executor())
        each = oc.fit(WAVE, table, separately=True, executor=client)
    assert_frame_equal(shared.summary(), alone.summary(), check_exact=True)
    assert_frame_equal(each[1].summary(), oc.fit(WAVE, table[table.id == 1]).summary())


@pytest.mark.parametrize("workers", [1, 2])
def test_ctrl_c_returns_the_best_so_far(workers, monkeypatch, capsys):
    add, starts = progress.Progress.add, []

    def interrupting(self, count, unit, *rest):
        starts.append(count * (unit == "starts"))
        if sum(starts) > 60 and not self.interrupted:
            _thread.interrupt_main()
        return add(self, count, unit, *rest)

    monkeypatch.setattr(progress.Progress, "add", interrupting)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = oc.fit(*rugged(), effort=1000, workers=workers)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)
    assert "interrupted" in message(result, "not-converged")
    assert np.isfinite(result.statistics["log_likelihood"])
    assert sum(starts) < 120
    assert "searching" in capsys.readouterr().err


def test_a_failed_optimiser_is_reported_beside_what_is_not_identified(monkeypatch):
    def failing(*arguments, **options):
        found = trust_region.minimise(*arguments, **options)
        found.converged[:] = False
        return found

    monkeypatch.setattr(solution, "minimise", failing)
    t = np.linspace(0, 5, 30)
    result = oc.fit("dx = -a*b*x", {"time": t, "x": noisy(10 * np.exp(-t), 0.1)})
    assert codes(result) == ["not-converged", "not-identified"]
    assert not result.converged


def test_a_stray_error_is_not_blamed_on_the_priors(monkeypatch):
    def broken(*_, **__):
        raise ValueError("a fault of the program")

    monkeypatch.setattr(sample, "metropolis", broken)
    with pytest.raises(ValueError, match="a fault of the program") as caught:
        oc.sample(WAVE, wave_table(30, 9))
    assert not isinstance(caught.value, oc.ModelError)


@pytest.mark.parametrize(
    "option", [{"start": [1, 2]}, {"executor": 2}, {"effort": 0}, {"effort": "a"}, {"workers": 0}]
)
def test_a_bad_option_of_the_search_is_named(option):
    with pytest.raises(oc.ModelError, match=next(iter(option))):
        oc.fit(WAVE, wave_table(30, 9), **option)


def test_a_ratio_raised_to_an_unknown_power_is_found_in_any_units():
    model = "dc = -v*(c/K)^n; db = v*(c/K)^n - v*b/K; c(0) = 14000; b(0) = 0; v > 0; K > 0"
    truth, times = {"v": 1e8, "K": 16000, "n": 1.8}, np.linspace(1e-5, 1e-3, 60)

    def rates(t, x):
        flow = 1e8 * (x[0] / 16000) ** 1.8
        return [-flow, flow - 1e8 / 16000 * x[1]]

    c, b = np.random.default_rng(0).lognormal(np.log(solved(rates, [14000, 0], times)), 0.02)
    model += "; c ~ lognormal(log(c), s); b ~ lognormal(log(b), s)"
    found = oc.fit(model, {"time": times, "c": c, "b": b}).summary().estimate
    assert dict(found[list(truth)]) == pytest.approx(truth, rel=0.1)


def test_splines_that_are_undefined_from_the_start_stay_where_they_were():
    """Or the search would go on from whatever its scratch memory held, and never repeat itself."""
    model = oc.compile("dx = -k*sqrt(x); x(0) = 1; adhesion(x) = 1")
    table = {"time": np.arange(1.0, 9), "x": np.linspace(0.9, 0.2, 8)}
    values = {"k": 0.1, "sigma_x": 0.1, "adhesion(x)": 1.0}
    numerics = numerics_of(*(read := read_data(model, table, None)), None, None)
    loose = rough_slack(exact_likelihood(*read, numerics), values)
    start = np.full((loose.slack.mesh.first[-1], 1), -5.0)
    found = loose.evaluate(values | {"sigma_x": np.nan}, 1, start=start)
    np.testing.assert_array_equal(found.profile.coefficients, start)


def test_a_window_between_two_rows_is_not_identified_even_at_their_times():
    """The rows show only what it added. A low row before it holds its start at that row's time."""
    t = np.arange(0.0, 12)
    x = np.exp(-0.3 * t) + (t > 5) * 0.5 * np.exp(-0.3 * (t - 6))
    model = "dx = r*(t > at)*(t < at + w) - k*x; x(0) = 1; w > 0; r > 0"
    y = x + 0.01 * (-1) ** t
    result = oc.fit(model, {"time": t, "x": y}, start={"at": 5, "w": 0.5, "r": 1, "k": 0.3})
    assert "not-identified" in codes(result)
