"""The table, against sums made by hand and against theory."""

import numpy as np
import pandas as pd
import pytest

import odecomp as oc

DECAY = "dx = -k*x; x(0) = x0; y ~ normal(x, sigma); half_life = log(2)/k; u = 2*x; c = 3"
TRUTH = {"k": 0.5, "x0": 4.0, "sigma": 0.1}
TIMES = np.linspace(0, 5, 12)
FORCED = "dx = -0.1*x + a(t); x(0) = 1; y ~ normal(x, sigma)"


def study(method, replicates=20, model=DECAY, truth=TRUTH, times=TIMES, **options):
    return oc.study(model, truth, times, method, replicates, workers=1, progress=False, **options)


def collected(model, truth, times, replicates=1, **options):
    """The data sets and seeds that a method is given."""
    seen = []

    def method(model, data, seed):
        seen.append((data, seed))
        return truth

    study(method, replicates, model, truth, times, **options)
    return seen


@pytest.mark.parametrize("method", ["fit", "sample"])
def test_the_table_equals_sums_over_the_summaries(method):
    results = [
        oc.fit(DECAY, data) if method == "fit" else oc.sample(DECAY, data, seed=seed)
        for data, seed in collected(DECAY, TRUTH, TIMES, 8)
    ]
    table = study(method, 8)
    truths = TRUTH | {"half_life": np.log(2) / 0.5}
    assert list(table.index) == list(truths)
    for name, true in truths.items():
        error = np.array([result.summary().loc[name, "estimate"] for result in results]) - true
        row = table.loc[name]
        assert (row.truth, row.failed) == (pytest.approx(true), 0)
        assert row.bias == pytest.approx(100 * error.mean() / true)
        assert row.bias_se == pytest.approx(100 * error.std(ddof=1) / true / 8**0.5)
        assert row.rmse == pytest.approx(np.mean(error**2) ** 0.5)
        for level in (80, 95):
            ends = [result.summary(level / 100).loc[name] for result in results]
            hits = [end.lower <= true <= end.upper for end in ends]
            assert row[f"coverage{level}"] == pytest.approx(100 * np.mean(hits))


def test_a_normal_estimator_has_its_known_scores_and_monte_carlo_errors():
    def first_point(model, data, seed):
        return pd.DataFrame({"estimate": [data.y[0]], "sd": [0.1]}, ["x0"])

    row = study(first_point, 900).loc["x0"]
    known = {"bias": 0, "coverage80": 80, "coverage95": 95, "rmse": 0.1}
    errors = {"bias": 2.5 / 30, "coverage80": 40 / 30, "coverage95": 21.8 / 30, "rmse": 0.0707 / 30}
    for measure, value in known.items():
        assert abs(row[measure] - value) < 3.5 * errors[measure]
        assert row[f"{measure}_se"] == pytest.approx(errors[measure], rel=0.25)


def test_a_frames_own_intervals_are_used():
    ends = {"lower": 0.45, "upper": 0.7, "lower80": 0.55, "upper80": 0.65, "sd": 100}
    row = study(lambda *_: pd.DataFrame({"estimate": 0.6, **ends}, ["k"])).loc["k"]
    assert [row.bias, row.coverage80, row.coverage95] == pytest.approx([20, 0, 100])


def test_integrated_errors_of_a_known_function():
    truth = {"a": lambda t: 1 + 0 * t, "sigma": 0.1}
    row = study(lambda *_: {"a": lambda t: 1 + t}, 3, FORCED, truth, [0, 1, 2]).loc["a"]
    assert [row.ise, row.iae, row.rmse] == pytest.approx([8 / 3, 2, (4 / 3) ** 0.5], rel=1e-4)
    assert np.isnan(row.coverage95)


def test_a_fitted_function_is_scored_as_predict_gives_it():
    truth, times = {"a": np.cos, "sigma": 0.02}, np.linspace(0, 5, 40)
    ((data, _),) = collected(FORCED, truth, times)
    band = oc.fit(FORCED, data).predict(np.linspace(0, 5, 201), level=0.8).query("name == 'a'")
    true = np.cos(band.time)
    row = study("fit", 1, FORCED, truth, times).loc["a"]
    assert row.ise == pytest.approx(np.trapezoid((band.estimate - true) ** 2, band.time))
    assert row.coverage80 == pytest.approx(100 * true.between(band.lower, band.upper).mean(), abs=1)


def test_a_definition_may_use_an_input_that_never_changes():
    model = "input wt; k = CL/wt; dx = -k*x; x(0) = 4"
    table = study("fit", 3, model, {"CL": 1, "sigma_x": 0.1}, {"time": TIMES, "wt": 2})
    assert table.truth["k"] == 0.5
    assert table.bias["k"] == pytest.approx(table.bias["CL"])


def test_failures_are_counted_with_their_reasons(capsys):
    calls = iter(range(10))

    def moody(model, data, seed):
        call = next(calls)
        if call in (0, 4, 8):
            raise ArithmeticError("no luck")
        return {"k": np.nan if call == 1 else 0.6, "x0": 4.0}

    table = oc.study(DECAY, TRUTH, TIMES, moody, 10, workers=1)
    assert table.failed.to_dict() == {"k": 4, "x0": 3}
    assert table.bias["k"] == pytest.approx(20)
    reasons = {"ArithmeticError: no luck": [0, 4, 8], "no finite estimate of k": [1]}
    assert table.attrs["failures"] == reasons
    assert "3 of 10 replicates failed, first number 0: Arith" in capsys.readouterr().err


def test_a_method_that_always_fails_still_has_a_table():
    table = study(lambda *_: 1 / 0, 7)
    assert table.failed.to_dict() == dict.fromkeys([*TRUTH, "half_life", "x(0)"], 7)
    assert table.rmse.isna().all()


def test_findings_are_flagged_and_scored():
    truth = {"a": 1, "b": 0.5, "sigma_x": 0.1}
    table = study("fit", 3, "dx = -a*b*x; x(0) = 4; k = a*b", truth)
    assert table.attrs["findings"] == {"not-identified": 3}
    assert (table.flagged["k"], table.failed["k"]) == (3, 0)
    assert table.rmse["k"] < 0.05


def test_data_sets_depend_on_the_seed_and_number_alone():
    few, many, other = (
        collected(DECAY, TRUTH, TIMES, n, seed=s) for n, s in [(2, 1), (4, 1), (2, 2)]
    )
    assert list(few[0][0]) == ["time", "y"]
    assert few[1][0].equals(many[1][0])
    assert len({data.y[0] for data, _ in many + other}) == 6
    assert len({seed for _, seed in many + other}) == 6


@pytest.mark.parametrize("vary", ["", "vary log(k)"])
def test_records_keep_their_doses_inputs_and_plan(vary):
    model = f"input wt; dx = -k*x; x ~ lognormal(log(x/wt), s); z ~ normal(2*x, s); {vary}"
    design = {
        "Who": ["b", "b", "b", "a", "a", "a"],
        "TIME": [0, 1, 2, 0, 1, 2],
        "AMT": [8, 0, 0, 4, 0, 0],
        "EVID": [1, 0, 0, 1, 0, 0],
        "DVID": [None, "x", "z", None, "z", "x"],
        "DV": [None, 9, "<9", None, 9, None],
        "wt": [2, 2, 2, 1, 1, 1],
    }
    truth = {"k": np.log(2), "s": 1e-9} | ({"sd(k)": 0} if vary else {})
    ((data, _),) = collected(model, truth, design, columns={"id": "Who"})
    assert list(data) == ["id", "time", "evid", "amt", "wt", "x", "z"]
    np.testing.assert_allclose(data.x, [np.nan, 2, np.nan, np.nan, np.nan, np.nan], 1e-6)
    np.testing.assert_allclose(data.z, [np.nan, np.nan, 4, np.nan, 4, np.nan], 1e-6)


@pytest.mark.parametrize(
    ("random", "truth", "sd"),
    [("x(0) ~ normal(4, 0.5)", {}, 0.5), ("x(0) = b; vary b", {"b": 4, "sd(b)": 2}, 2)],
)
def test_subjects_and_uncertain_starts_are_drawn_afresh(random, truth, sd):
    design = {"id": [1, 1, 2, 2], "time": [0, 1, 0, 1]}
    seen = collected(f"dx = -k*x; {random}", {"k": 1, "sigma_x": 1e-6, **truth}, design, 100)
    assert np.std([data.x[0] for data, _ in seen]) == pytest.approx(sd, rel=0.25)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "dx = -k*"}, "line 1"),
        ({"truth": TRUTH | {"K": 1}}, "Did you mean 'k'"),
        ({"truth": {"k": 1, "x0": 1}}, "no value is given for sigma"),
        ({"truth": TRUTH | {"sigma": -1}}, "negative"),
        ({"truth": [1, 2]}, "must be a dict"),
        ({"model": "dx = -k*x; x(0) = 1", "truth": {"k": 1}}, "sigma_x"),
        ({"times": [0, np.nan]}, "time is missing"),
        ({"times": [1]}, "too few observations"),
        ({"method": "Fit"}, "method must be"),
        ({"method": lambda data: 1}, r"must take \(model, data, seed\)"),
        ({"method": lambda *_: None}, "none of the names k"),
        ({"method": lambda *_: pd.DataFrame({"mean": [1]}, ["k"])}, "no column 'estimate'"),
        ({"method": lambda *_: {"k": [1, 2]}}, "k must be one number"),
        ({"draws": 100}, "no option 'draws'"),
        ({"adhesion": "loose"}, "adhesion must be"),
        ({"knots": [0, 1]}, "the knots run from"),
        ({"replicates": 0}, "replicates must be"),
        ({"replicates": 10**9}, "1,000,000"),
        ({"seed": -1}, "seed must be"),
        ({"workers": 0}, "workers must be"),
        ({"executor": "threads"}, "concurrent.futures.Executor"),
    ],
)
def test_bad_input_is_refused_without_running_the_study(changes, message):
    call = {"model": DECAY, "truth": TRUTH, "times": TIMES, "method": "fit", "replicates": 10**6}
    with pytest.raises((oc.ModelError, oc.DataError), match=message):
        oc.study(**call | {"progress": False} | changes)
