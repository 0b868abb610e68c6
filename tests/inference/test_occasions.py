"""Between-occasion variation, and fixed medians and spreads, against linear mixed models."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import odecomp as oc

# x is the integral of a slope that differs between subjects and between their occasions.
LINE = "dx = a; x(0) = 0; y ~ normal(x + c, s)\n"
NESTED = LINE + "vary a; vary a by OCC"
TRUTH = {"a": 2.0, "c": 1.0, "s": 0.3, "sd(a)": 0.5, "sd(a|OCC)": 0.4}


def exposure(rows, restart):
    """(row, occasion): for how long each occasion's slope has acted, and the labels."""
    labels = np.array(rows.OCC.unique())
    if restart:
        return rows.time.to_numpy()[:, None] * (rows.OCC.to_numpy()[:, None] == labels), labels
    begins = rows.groupby("OCC", sort=False).time.min().to_numpy()
    return (rows.time.to_numpy()[:, None] - begins).clip(0, np.diff(begins, append=99)), labels


def covariance(z, values):
    between = values.get("sd(a)", 0) ** 2 + values.get("sd(a|OCC)", 0) ** 2 * np.eye(z.shape[1])
    return z @ between @ z.T + values["s"] ** 2 * np.eye(len(z))


def trial(restart=False, subjects=30):
    """Subjects have one to three occasions, under labels that they do not share."""
    rng, parts = np.random.default_rng(4), []
    for i in range(subjects):
        labels = rng.permutation(["spring", "summer", "autumn", "winter"])[: 3 - i % 3]
        time = np.arange(3.0 * len(labels))
        rows = pd.DataFrame(
            {"id": i, "OCC": labels.repeat(3), "time": time % 3 if restart else time}
        )
        z = exposure(rows, restart)[0]
        parts.append(rows.assign(y=rng.multivariate_normal(1 + 2 * z.sum(1), covariance(z, TRUTH))))
    return pd.concat(parts, ignore_index=True)


def closed_form(data, restart=False):
    subjects = [(exposure(r, restart)[0], r.y.to_numpy()) for _, r in data.groupby("id")]

    def log_likelihood(values):
        total = 0
        for z, y in subjects:
            v, r = covariance(z, values), y - values["c"] - values["a"] * z.sum(1)
            total -= (np.linalg.slogdet(2 * np.pi * v)[1] + r @ np.linalg.solve(v, r)) / 2
        return total

    return log_likelihood


def posterior_of_slopes(rows, values):
    """The mean and covariance of a subject's slope on each of its occasions."""
    z = exposure(rows, False)[0]
    prior = values["sd(a)"] ** 2 + values["sd(a|OCC)"] ** 2 * np.eye(z.shape[1])
    gain = prior @ z.T @ np.linalg.inv(covariance(z, values))
    residual = rows.y.to_numpy() - values["c"] - values["a"] * z.sum(1)
    return values["a"] + gain @ residual, prior - gain @ z @ prior


@pytest.fixture(scope="module")
def fitted():
    return oc.fit(NESTED + "\ntwice = 2*a", trial(), adhesion="exact")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("column", ["OCC", "Visit"])
def test_the_log_likelihood_is_that_of_nested_effects(restart, column):
    data = trial(restart)
    f = oc.log_likelihood(NESTED.replace("OCC", column), data.rename(columns={"OCC": column}))
    values = {name.replace("OCC", column): x for name, x in TRUTH.items()}
    assert f(values) == pytest.approx(closed_form(data, restart)(TRUTH), abs=1e-4)


@pytest.mark.parametrize(
    ("statements", "fixed"),
    [
        ("vary a; vary a by OCC", {}),
        ("vary a by OCC", {}),
        ("vary a; vary a by OCC; sd(a|OCC) = 0.2; a = 1.9", {"sd(a|OCC)": 0.2, "a": 1.9}),
        ("vary a; vary a by OCC; sd(a) = 0", {"sd(a)": 0}),
        ("vary a; sd(a) = 0.3", {"sd(a)": 0.3}),
        ("vary a; a = 2; c = 1", {"a": 2}),
        ("vary a; a = 2; c = 1; s = 0.6", {"a": 2}),
        ("vary a; sd(a) = 0; a = 2", {"a": 2, "sd(a)": 0}),
    ],
)
def test_fit_finds_the_maximum_likelihood(statements, fixed):
    data = trial()
    result = oc.fit(LINE + statements, data, adhesion="exact")
    summary, exact = result.summary(), closed_form(data)
    free = [name for name in summary.index if name not in fixed]
    known = {"c": 1, "s": 0.6} | fixed
    best = optimize.minimize(
        lambda x: -exact(known | dict(zip(free, x, strict=True))), [TRUTH[name] for name in free]
    )
    assert result.statistics["log_likelihood"] == pytest.approx(-best.fun, abs=2e-3)
    assert summary.estimate[free].to_numpy() == pytest.approx(np.abs(best.x), rel=0.02)
    assert summary.estimate[list(fixed)].to_dict() == fixed
    assert str(result).count("fixed") == len(fixed)
    assert result.converged


def test_blocks_are_correlated_within_an_occasion_and_may_have_a_fixed_spread():
    data, total = trial(restart=True), 0
    model = LINE + "vary a, c by OCC; sd(c|OCC) = 0.7"
    joint = np.array([[0.4**2, -0.5 * 0.4 * 0.7], [-0.5 * 0.4 * 0.7, 0.7**2]])
    for _, rows in data.groupby(["id", "OCC"]):
        z = np.column_stack([rows.time, np.ones(3)])
        total += stats.multivariate_normal(z @ [2, 1], z @ joint @ z.T + 0.09 * np.eye(3)).logpdf(
            rows.y
        )
    values = {"a": 2, "c": 1, "s": 0.3, "sd(a|OCC)": 0.4, "corr(a|OCC,c|OCC)": -0.5}
    f = oc.log_likelihood(model, data)
    assert f(values) == pytest.approx(total, abs=1e-4)
    result = oc.fit(model, data, adhesion="exact")
    assert result.statistics["log_likelihood"] == pytest.approx(
        f(result.summary().estimate), abs=0.01
    )
    with pytest.raises(oc.ModelError, match=r"fixes sd\(c\|OCC\) at 0.7"):
        f(values | {"sd(c|OCC)": 1})


@pytest.mark.parametrize(("scale", "link"), [("log", "log(p)"), ("logit", "log(p/(1 - p))")])
def test_effects_add_on_their_scale(scale, link):
    model = LINE + f"a = {link} + 3; vary {scale}(p); vary {scale}(p) by OCC"
    median = np.exp(-1) if scale == "log" else 1 / (1 + np.e)
    values = {"p": median, "c": 1, "s": 0.3, "sd(p)": 0.5, "sd(p|OCC)": 0.4}
    expected = closed_form(trial())(TRUTH)
    assert oc.log_likelihood(model, trial())(values) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("statements", "name", "prior"),
    [
        ("a = 2; sd(a) = 0.5; sd(a|OCC) ~ halfnormal(0.3)", "sd(a|OCC)", stats.halfnorm(0, 0.3)),
        ("a = 2; sd(a|OCC) = 0.4; sd(a) ~ halfnormal(1)", "sd(a)", stats.halfnorm(0, 1)),
        ("sd(a) = 0.5; sd(a|OCC) = 0.4; a ~ normal(1.5, 0.3)", "a", stats.norm(1.5, 0.3)),
    ],
)
def test_sample_agrees_with_quadrature(statements, name, prior):
    data, grid = trial(), np.linspace(0.01, 3, 300)
    result = oc.sample(f"{NESTED}; c = 1; s = 0.3; {statements}", data, seed=1, adhesion="exact")
    exact = closed_form(data)
    density = np.exp([exact(TRUTH | {name: x}) - exact(TRUTH) for x in grid]) * prior.pdf(grid)
    mean = np.average(grid, weights=density)
    sd = np.sqrt(np.average((grid - mean) ** 2, weights=density))
    row = result.summary().loc[name]
    assert row.estimate == pytest.approx(mean, abs=0.2 * sd)
    assert row.sd == pytest.approx(sd, rel=0.15)
    assert not result.findings


def test_subjects_lists_each_occasion_under_its_label(fitted):
    table, values = fitted.subjects().set_index(["id", "name"]), fitted.summary().estimate
    for label, rows in trial().groupby("id"):
        names = [f"a[OCC={occasion}]" for occasion in rows.OCC.unique()]
        slopes = posterior_of_slopes(rows, values)[0]
        own = table.loc[label].estimate
        assert own[names].to_numpy() == pytest.approx(slopes, abs=1e-3)
        assert own[f"twice{names[0][1:]}"] == pytest.approx(2 * slopes[0], abs=2e-3)
        assert len(own) == 2 + 2 * len(names)
    assert values["twice"] == 2 * values["a"]


def test_a_fitted_subject_keeps_its_occasions_and_draws_further_ones(fitted):
    rows, values = trial().query("id == 0"), fitted.summary().estimate
    slopes = posterior_of_slopes(rows, values)[0]
    own = fitted.predict([1, 4, 7], subject=0).query("name == 'twice'")
    assert own.estimate.to_numpy() == pytest.approx(2 * slopes, abs=2e-3)

    regimen = {"time": range(5), "OCC": [rows.OCC.iloc[-1], "w", "x", "y", rows.OCC.iloc[0]]}
    found = fitted.predict(regimen, subject=0).query("name == 'twice'")
    usual = fitted.subjects().query("id == 0 and name == 'twice'").iloc[0]
    expected = [2 * slopes[-1], *[usual.estimate] * 3, 2 * slopes[0]]
    assert found.estimate.to_numpy() == pytest.approx(expected, abs=2e-3)
    sd = np.hypot(usual.sd, 2 * values["sd(a|OCC)"])
    assert (found.upper - found.lower).iloc[1] == pytest.approx(2 * 1.96 * sd, rel=0.15)


def test_new_subjects_have_both_kinds_of_variation(fitted):
    summary, regimen = fitted.summary(), {"time": range(7), "OCC": range(7)}
    values = summary.estimate
    typical = fitted.predict(regimen, subject="typical").query("name == 'x'")
    assert typical.estimate.to_numpy() == pytest.approx(values["a"] * np.arange(7))
    for table, occasions in ((regimen, 6), ({"time": [6]}, 36)):
        new = fitted.predict(table, subject="new").query("name == 'x'").iloc[-1]
        variance = 36 * (values["sd(a)"] ** 2 + summary.sd["a"] ** 2)
        sd = np.sqrt(variance + occasions * values["sd(a|OCC)"] ** 2)
        assert new.upper - new.lower == pytest.approx(2 * 1.96 * sd, rel=0.12)


@pytest.mark.parametrize("method", [oc.fit, oc.sample])
def test_a_result_is_saved_drawn_and_reported(method, tmp_path):
    data = trial(restart=True)
    result = method(
        NESTED + "; sd(a) = 0.5",
        data,
        adhesion="exact",
        **{"seed": 1} if method is oc.sample else {},
    )
    result.save(tmp_path / "result.nc")
    loaded = oc.load(tmp_path / "result.nc")
    assert str(loaded) == str(result)
    assert loaded.subjects().equals(result.subjects())
    assert loaded.model.parameters == ("a", "c", "s")
    for subject in (None, "typical", "new"):
        for times in ([0.5, 2], {"time": [0, 1], "OCC": ["spring", "other"]}):
            assert loaded.predict(times, subject).equals(result.predict(times, subject))
    loaded.report(tmp_path / "report.html")
    assert "sd(a|OCC)" in (tmp_path / "report.html").read_text()


def test_simulated_occasions_carry_doses_over():
    model = "dx = -k*x; rate_ = k; k = 0.3; vary log(k); vary log(k) by OCC; sd(k) = 0.2"
    course = pd.DataFrame({"time": [0, 2, 2, 5], "amt": [10, 0, 10, 0], "OCC": [1, 1, 2, 2]})
    design = pd.concat([course.assign(id=i) for i in range(300)])
    found = oc.simulate(model, {"sd(k|OCC)": 0.4}, design, seed=1)
    first, second = found.rate_.to_numpy().reshape(-1, 4)[:, [1, 3]].T
    expected = (10 * np.exp(-2 * first) + 10) * np.exp(-3 * second)
    assert found.x.to_numpy()[3::4] == pytest.approx(expected, rel=1e-5, abs=1e-7)
    logs = np.log([first, second])
    assert logs.mean() == pytest.approx(np.log(0.3), abs=0.06)
    assert np.cov(logs) == pytest.approx(0.04 + 0.16 * np.eye(2), abs=0.04)
    assert oc.simulate(model, {}, {"time": [0, 1], "amt": [1, 0]}).x[1] == pytest.approx(
        np.exp(-0.3)
    )
    with pytest.raises(oc.ModelError, match=r"no value is given for sd\(k\|OCC\)"):
        oc.simulate(model, {}, design)


def test_a_study_scores_the_spread_between_occasions():
    model, design = NESTED + "; sd(a) = 0.5", trial().drop(columns="y")
    study = oc.study(
        model, TRUTH, design, method="fit", replicates=3, seed=1, workers=1, adhesion="exact"
    )
    assert set(study.index) == {"a", "c", "s", "sd(a|OCC)"}


def test_the_column_may_be_an_input_too():
    data = trial().assign(OCC=lambda rows: rows.time // 3)
    f = oc.log_likelihood("input hold(OCC)\n" + NESTED.replace("+ c", "+ c + OCC"), data)
    assert f(TRUTH) == pytest.approx(closed_form(data.assign(y=data.y - data.OCC))(TRUTH), abs=1e-4)


def test_one_series_may_have_occasions():
    data = trial().query("id == 0")
    values = {name: x for name, x in TRUTH.items() if name != "sd(a)"}
    model, series = LINE + "vary a by OCC", data.drop(columns="id")
    result = oc.fit(model, series, adhesion="exact")
    assert oc.log_likelihood(model, series)(values) == pytest.approx(closed_form(data)(values))
    expected = closed_form(data)(result.summary().estimate)
    assert result.statistics["log_likelihood"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop(columns="OCC"), "no column 'OCC' for the occasions"),
        (lambda data: data.assign(OCC=1), "every subject has only one occasion"),
        (lambda data: data.assign(OCC=data.id), "every subject has only one occasion"),
        (lambda data: data.assign(OCC=np.nan), "missing on all of the rows"),
    ],
)
def test_bad_columns_of_occasions(change, message):
    with pytest.raises(oc.DataError, match=message):
        oc.fit(NESTED, change(trial()))


def test_the_share_of_a_dose_and_the_start_may_differ_between_occasions():
    model = (
        "dx = 0*x; x(0) = b; bioavailability(x) = F; y ~ normal(x, s); vary F by OCC; vary b by arm"
    )
    course = {"time": [0, 1, 2, 3] * 2, "amt": [2, 0, 3, 0] * 2, "y": [None, 3.1, None, 5.2] * 2}
    data = pd.DataFrame(course | {"arm": [1] * 4 + [2] * 4, "OCC": [1, 1, 2, 2, 3, 3, 4, 4]})
    values = {"b": 1, "F": 0.9, "s": 0.3, "sd(F|OCC)": 0.1, "sd(b|arm)": 0.5}
    z = np.array([[2, 0], [2, 3]])
    one = stats.multivariate_normal(1 + 0.9 * z.sum(1), 0.01 * z @ z.T + 0.25 + 0.09 * np.eye(2))
    f = oc.log_likelihood(model, data, columns={"occasion": "arm"})
    assert f(values) == pytest.approx(2 * one.logpdf([3.1, 5.2]), abs=1e-4)


def test_an_occasion_may_end_at_its_last_row():
    model = "input next(OCC); dx = a; x(0) = 0; slope = a; vary a by OCC"
    design = {"time": [0, 1, 3], "OCC": [1, 1, 2]}
    found = oc.simulate(model, {"a": 1, "sd(a|OCC)": 1}, design, seed=1)
    assert found.x[2] == pytest.approx(found.slope[1] + 2 * found.slope[2])


def test_sample_agrees_with_quadrature_on_a_block_of_occasions():
    data = trial(restart=True, subjects=6)
    priors = "sd(a|OCC) ~ halfnormal(1); sd(c|OCC) ~ halfnormal(1); a = 2; c = 1; s = 0.3"
    result = oc.sample(LINE + f"vary a, c by OCC; {priors}", data, seed=1, adhesion="exact")
    middles = (np.arange(40) + 0.5) / 40
    a, c, r = (x.ravel() for x in np.meshgrid(2 * middles, middles, 2 * middles - 1))
    z = np.array([[0, 1], [1, 1], [2, 1]])
    v = z @ np.array([[a * a, r * a * c], [r * a * c, c * c]]).T @ z.T + 0.09 * np.eye(3)
    apart = data.y.to_numpy().reshape(-1, 3) - z @ [2, 1]
    misfit = len(apart) * np.linalg.slogdet(v)[1] + (np.linalg.inv(v) * (apart.T @ apart)).sum(
        (1, 2)
    )
    density = np.exp(-(misfit - misfit.min() + a * a + c * c) / 2) * (1 - r * r)
    summary = result.summary()
    for name, x in {"sd(a|OCC)": a, "sd(c|OCC)": c, "corr(a|OCC,c|OCC)": r}.items():
        mean = np.average(x, weights=density)
        sd = np.sqrt(np.average((x - mean) ** 2, weights=density))
        assert summary.estimate[name] == pytest.approx(mean, abs=0.2 * sd)
        assert summary.sd[name] == pytest.approx(sd, rel=0.15)


def test_the_occasions_of_one_series_give_the_interval_of_a_t_test():
    rng, time = np.random.default_rng(0), np.arange(1.0, 7)
    slopes = rng.normal(5, 1, 5)
    y = rng.normal(slopes[:, None] * time, 0.01)
    data = {"OCC": np.arange(5).repeat(6), "time": np.tile(time, 5), "x": y.ravel()}
    found = oc.fit("dx = a; x(0) = 0; vary a by OCC", data).summary().loc["a"]
    expected = stats.ttest_1samp(slopes, 0).confidence_interval()
    assert [found["lower"], found["upper"]] == pytest.approx(list(expected), abs=0.01)
