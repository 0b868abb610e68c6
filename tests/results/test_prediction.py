import numpy as np
import pandas as pd
import pytest
from scipy import stats

import odecomp as oc
from odecomp.results import curves

BAND = ["estimate", "lower", "upper"]


def band(frame, name):
    return frame.loc[frame.name == name, BAND].to_numpy().T


def described(draws):
    return np.array([draws.mean(axis=-1), *np.quantile(draws, [0.025, 0.975], axis=-1)])


def oral(time, doses, ka, CL, V):
    """The concentration after (time, amount) doses, as (time, draw)."""
    ke, total = CL / V, 0
    for at, amount in doses:
        since = np.maximum(np.array(time, float)[:, None] - at, 0)
        total += amount * ka / V / (ka - ke) * (np.exp(-ke * since) - np.exp(-ka * since))
    return total


def flat(group, name):
    return group[name].values.ravel().astype(float)


@pytest.mark.parametrize("noise", [False, True])
def test_bands_after_fit_are_those_of_linear_regression(line, noise):
    time = np.array([0, 2.2, 5, 9])
    estimate = oc.fit("dx = b; x(0) = a; y ~ normal(x, s)", line.assign(y=line.y - 4))
    X, at = np.vander(line.time, 2), np.vander(time, 2)
    beta, rss = np.linalg.lstsq(X, line.y - 4)[:2]
    sd = np.sqrt(rss / 10 * (np.diag(at @ np.linalg.inv(X.T @ X) @ at.T) + noise))
    expected = [at @ beta, *stats.t.interval(0.95, 10, at @ beta, sd)]
    np.testing.assert_allclose(band(estimate.predict(time, noise=noise), "y"), expected, atol=1e-4)


def test_bands_follow_the_draws_at_both_ends_and_beyond(series):
    time, draws = np.array([0, 1, 8, 20]), series.draws.posterior
    exact = flat(draws, "x0") * np.exp(-np.outer(time, flat(draws, "k")))
    np.testing.assert_allclose(band(series.predict(time), "x"), described(exact), rtol=1e-5)


def test_noise_widens_the_observation_alone(series):
    plain, noisy = series.predict([3]), series.predict([3], noise=True)
    assert (band(plain, "x") == band(noisy, "x")).all()
    assert (band(plain, "y")[0] == band(noisy, "y")[0]).all()
    width = np.diff(band(noisy, "y")[1:, 0])
    assert width == pytest.approx(4.1 * series.summary().estimate["s"], rel=0.1)


def test_count_bands_are_poisson_quantiles():
    time = np.linspace(0, 4, 400)
    counts = np.random.default_rng(0).poisson(30 * np.exp(-time / 2))
    estimate = oc.fit("dx = -k*x; n ~ poisson(x)", {"time": time, "n": counts})
    mean, *ends = band(estimate.predict([0.5, 4], noise=True), "n")
    np.testing.assert_allclose(ends, stats.poisson.interval(0.95, mean), atol=1)


def test_everything_that_moves_is_given_once(varying, population):
    frame = varying.predict([10, 0, 5, 5, 12])
    assert list(frame.columns) == ["name", "time", *BAND]
    assert frame.name.unique().tolist() == ["x", "a", "twice", "y"]
    assert frame.time.tolist() == [0, 5, 10, 12] * 4
    np.testing.assert_allclose(band(frame, "twice"), 2 * band(frame, "a"))
    np.testing.assert_allclose(band(frame, "a")[:, 2], band(frame, "a")[:, 3])
    frame = population.predict([1, 2])
    assert frame.name.unique().tolist() == ["A", "C", "amount", "conc"]
    assert len(frame) == len(frame.drop_duplicates(["id", "name", "time"])) == 14 * 4 * 2


def test_a_subject_follows_its_own_draws_and_doses(population):
    own = population.draws.posterior_subjects.sel(subject="$3^^$<b>")
    ka = flat(population.draws.posterior.sel(draw=own.draw), "ka")
    time, doses = [0.5, 12, 13, 40, 55], [(0, 100), (12, 100), (24, 100)]
    exact = oral(time, doses, ka, flat(own, "CL") * 59 / 70, flat(own, "V"))
    alone, everyone = population.predict(time, "$3^^$<b>"), population.predict(time)
    np.testing.assert_allclose(band(alone, "conc"), described(exact), rtol=1e-4)
    np.testing.assert_allclose(everyone.loc[everyone.id == "$3^^$<b>", BAND], alone[BAND])
    assert band(alone, "A")[0, 1] == pytest.approx(100, abs=0.01)


def test_the_typical_subject_has_the_median_covariate(population):
    ka, CL, V = (flat(population.draws.posterior, name) for name in ("ka", "CL", "V"))
    exact = oral([1, 11], [(0, 100)], ka, CL * 69.5 / 70, V)
    found = population.predict([1, 11], "typical")
    np.testing.assert_allclose(band(found, "C"), described(exact), rtol=1e-4)


def test_new_subjects_on_a_new_regimen(population, population_fit):
    rng, draws = np.random.default_rng(0), population.draws.posterior
    ka, CL, V, sd1, sd2, r = (
        np.tile(flat(draws, name), 50)
        for name in ("ka", "CL", "V", "sd(CL)", "sd(V)", "corr(CL,V)")
    )
    z1, z2 = rng.standard_normal((2, len(ka)))
    CL, V = CL * np.exp(sd1 * z1), V * np.exp(sd2 * (r * z1 + np.sqrt(1 - r**2) * z2))
    exact = described(oral([2, 7], [(0, 50), (5, 200)], ka, CL * 35 / 70, V))
    table = {"time": [0, 2, 5, 7], "amt": [50, 0, 200, 0], "wt": 35}
    for result, tolerance in ((population, 0.05), (population_fit, 0.12)):
        found = band(result.predict(table, "new"), "C")[:, [1, 3]]
        np.testing.assert_allclose(found, exact, rtol=tolerance)


def test_a_regimen_serves_every_subject_or_those_it_names(population, records):
    own = records[records.id.isin(["$0^^$<b>", "$5^^$<b>"])]
    found = population.predict(own)
    assert found.id.unique().tolist() == ["$0^^$<b>", "$5^^$<b>"]
    expected = population.predict(own.time.unique(), "$5^^$<b>")
    np.testing.assert_allclose(found.loc[found.id == "$5^^$<b>", BAND], expected[BAND], atol=1e-6)
    assert population.predict(own[own.id == "$0^^$<b>"].drop(columns="id")).id.nunique() == 14


def test_a_trough_and_a_peak_at_one_time(population):
    table = {"time": [0, 24, 24, 24], "amt": [100, 0, 100, 0], "wt": 70}
    found = band(population.predict(table, "typical"), "A")[0]
    np.testing.assert_allclose(found, [100, 0, 100], atol=1e-4)


def test_an_estimated_start_keeps_its_time_in_a_table(decay):
    estimate = oc.fit("dx = -k*x; y ~ normal(x, s)", decay)
    pd.testing.assert_frame_equal(estimate.predict({"time": [3, 5]}), estimate.predict([3, 5]))


def test_imagined_subjects_start_like_the_fitted_ones(decay):
    data = pd.concat(decay.assign(id=i, y=decay.y * size) for i, size in enumerate([1, 1.2, 3]))
    estimate = oc.fit("dx = -k*x; y ~ normal(x, s)", data)
    low, middle, high = estimate.subjects().estimate
    assert band(estimate.predict([1], "typical"), "x")[0] == pytest.approx(middle)
    assert band(estimate.predict([1], "new"), "x")[1:, 0] == pytest.approx([low, high])


def test_an_uncertain_start_follows_a_new_dose(decay):
    data = pd.concat(decay.assign(id=i, dose=10 * i, y=decay.y * i) for i in (1, 2, 3))
    estimate = oc.fit("input dose; dx = -k*x; x(0) ~ normal(dose, 1); y ~ normal(x, s)", data)
    found = band(estimate.predict({"time": [0], "dose": 500}, "new"), "x")[:, 0]
    np.testing.assert_allclose(found, [500, 498.04, 501.96], atol=0.15)


def test_a_clock_that_is_set_back_gives_each_occasion():
    time = np.tile([0, 1, 2, 4], 2)
    amount = np.array([10, 0, 0, 0, 30, 0, 0, 0])
    y = np.repeat([10, 30], 4) * np.exp(-0.5 * time) + [0, 0.1, -0.1, 0.05] * 2
    data = {
        "time": time,
        "amt": amount,
        "evid": 4 * (amount > 0),
        "dv": np.where(amount, np.nan, y),
    }
    estimate = oc.fit("dx = -k*x; y ~ normal(x, s)", data)
    frame = estimate.predict([0, 6]).query("name == 'x'")
    assert frame.occasion.tolist() == [1, 1, 2, 2]
    decayed = np.exp(-6 * estimate.summary().estimate["k"])
    np.testing.assert_allclose(frame.estimate, [10, 10 * decayed, 30, 30 * decayed], rtol=1e-6)
    assert len(estimate.plot().axes[0].lines) == 4


def test_slack_gives_the_band_of_a_gaussian_process(pulsed):
    """With x' = -k x + white noise of precision 4, the curve is an Ornstein-Uhlenbeck process."""
    model = "dx = -0.4*x; x(0) = 10; y ~ normal(x, s); s ~ normal(0.2, 1e-4); adhesion(x) = 4"
    time, rows = np.array([1, 5, 10]), pulsed.time.to_numpy()

    def covariance(s, t):
        return (np.exp(-0.4 * abs(s[:, None] - t)) - np.exp(-0.4 * (s[:, None] + t))) / (4 * 0.8)

    gain = covariance(time, rows) @ np.linalg.inv(covariance(rows, rows) + 0.04 * np.eye(41))
    mean = 10 * np.exp(-0.4 * time) + gain @ (pulsed.y - 10 * np.exp(-0.4 * rows))
    sd = np.sqrt(np.diag(covariance(time, time) - gain @ covariance(rows, time)))
    for result in (oc.fit(model, pulsed), oc.sample(model, pulsed, seed=1, progress=False)):
        expected = [mean, mean - 1.96 * sd, mean + 1.96 * sd]
        np.testing.assert_allclose(band(result.predict(time), "x"), expected, atol=0.05)


def test_a_positive_state_keeps_a_positive_band(population_fit):
    assert (population_fit.predict([0.01, 5, 100]).lower >= -1e-9).all()


def test_chunks_change_nothing(population, monkeypatch):
    time = np.linspace(0, 50, 23)
    whole = population.predict(time)
    monkeypatch.setattr(curves, "_CHUNK", 1)
    pd.testing.assert_frame_equal(population.predict(time), whole, rtol=1e-5, atol=1e-6)


def test_predictions_repeat(result):
    first, second = (result.predict([1, 3], "new", noise=True) for _ in range(2))
    assert first.equals(second)
    assert ((first.lower < first.upper) & np.isfinite(first.upper)).all()


@pytest.mark.parametrize(
    ("times", "subject", "message"),
    [
        ([-1, 2], None, "before the start of subject"),
        ([], None, "finite numbers"),
        ([1, np.nan], None, "finite numbers"),
        ([[1, 2], [3]], None, "finite numbers"),
        ([1], "Typical", "Did you mean 'typical'"),
        ([1], 99, "no subject 99"),
        (np.arange(1e6), None, "the limit is"),
        ({"time": [1], "wt": 70}, "new", "no doses"),
        ({"time": [0], "amt": 1}, "new", "wt"),
        ({"id": "other", "time": [0], "amt": 1, "wt": 70}, None, "no subject 'other'"),
    ],
)
def test_bad_requests(population, times, subject, message):
    with pytest.raises(oc.DataError, match=message):
        population.predict(times, subject)
