import numpy as np
import pandas as pd
import pytest
from scipy import stats

import odecomp as oc
from odecomp.results import pointwise

LINE = "dx = b; x(0) = a; a ~ normal(0, 5); b ~ normal(0, 5)"


def sample(model, data):
    return oc.sample(model, data, seed=1, draws=1000, adhesion="exact", progress=False)


def exact_loo(covariance, y):
    """Each entry's log density given the others, for a normal vector of mean 0."""
    precision = np.linalg.inv(covariance)
    return stats.norm.logpdf(precision @ y / np.diag(precision), 0, np.diag(precision) ** -0.5)


def test_a_conjugate_line(line):
    data = line.assign(z=line.y).sample(frac=1, random_state=0)
    table = oc.compare(
        {
            "wide": sample(f"{LINE}; z ~ normal(x, 2)", data[["time", "z"]]),
            "right": sample(f"{LINE}; y ~ normal(x, 0.5)", line),
        }
    )
    assert list(table.index) == ["right", "wide"]
    X, y = np.vander(line.time, 2), line.y.to_numpy()
    right, wide = (exact_loo(25 * X @ X.T + sd**2 * np.eye(12), y) for sd in (0.5, 2))
    np.testing.assert_allclose(table.elpd, [right.sum(), wide.sum()], atol=0.2)
    np.testing.assert_allclose(table.se, np.sqrt(12) * np.std([right, wide], axis=1), atol=0.1)
    assert table.diff_se["wide"] == pytest.approx(np.sqrt(12) * (right - wide).std(), abs=0.1)
    hat = X @ np.linalg.solve(X.T @ X + np.eye(2) / 100, X.T)
    dic = -2 * stats.norm.logpdf(y, hat @ y, 0.5).sum() + 2 * np.trace(hat)
    assert table.dic["right"] == pytest.approx(dic, abs=0.3)
    assert table.bad_k.tolist() == [0, 0]


def test_a_lognormal_density_is_that_of_the_measurement(line):
    posterior = sample(f"{LINE}; y ~ lognormal(x, 0.5)", line.assign(y=np.exp(line.y)))
    X, y = np.vander(line.time, 2), line.y.to_numpy()
    expected = exact_loo(25 * X @ X.T + 0.25 * np.eye(12), y).sum() - y.sum()
    assert oc.compare({"log": posterior}).elpd["log"] == pytest.approx(expected, abs=0.2)


def test_slack_is_integrated_out(line):
    """A line plus Brownian motion, which can follow every row."""
    model = "dx = b; x(0) = 0; b ~ normal(0, 5); y ~ normal(x, 0.05); adhesion(x) = 1"
    time, y = line.time.to_numpy() + 0.5, line.y.to_numpy() - 1.5
    row = oc.compare({"loose": sample(model, {"time": time, "y": y})}).loc["loose"]
    covariance = 25 * np.outer(time, time) + np.minimum.outer(time, time) + 0.05**2 * np.eye(12)
    assert row.elpd == pytest.approx(exact_loo(covariance, y).sum(), abs=0.1)
    assert row.bad_k == 0


def test_the_dic_is_conditional_on_the_subjects_effects():
    rng, time = np.random.default_rng(0), np.arange(1.0, 7.0)
    y = np.outer(rng.normal(1, 0.5, 8), time) + rng.normal(0, 0.5, (8, 6))
    data = pd.DataFrame({"id": np.arange(8).repeat(6), "time": np.tile(time, 8), "y": y.ravel()})
    pooled = "dx = b; x(0) = 0; y ~ normal(x, 0.5)"
    table = oc.compare({"pooled": sample(pooled, data), "own": sample(f"{pooled}; vary b", data)})
    assert list(table.index) == ["own", "pooled"]
    # The slopes are so well known that each subject spends almost one parameter.
    separate = -2 * stats.norm.logpdf(y, np.outer(y @ time / (time @ time), time), 0.5).sum()
    assert table.dic["own"] == pytest.approx(separate + 2 * 8, abs=1)


@pytest.mark.parametrize("name", ["population", "loose"])
def test_blocks_change_nothing(name, request, monkeypatch):
    posterior = request.getfixturevalue(name)
    whole = oc.compare({name: posterior})
    monkeypatch.setattr(pointwise, "_HELD", 9000)
    pd.testing.assert_frame_equal(oc.compare({name: posterior}), whole, rtol=1e-3)


def test_what_cannot_be_compared_is_refused(series, loose, varying):
    with pytest.raises(oc.DataError, match="different measurements"):
        oc.compare({"one": series, "two": loose})
    with pytest.raises(oc.ModelError, match="'two' is a point estimate"):
        oc.compare({"one": loose, "two": varying})
    for wrong in ({}, [series, series]):
        with pytest.raises(oc.ModelError, match="a dict of posteriors"):
            oc.compare(wrong)
