"""Default priors are wide where the data say little, and give way where they say much."""

import numpy as np
import pytest
from scipy import stats

import odecomp as oc

QUIET = {"workers": 1, "progress": False}


@pytest.mark.parametrize(
    ("bounds", "prior"),
    [("1e-5 < c < 1e3", stats.loguniform(1e-5, 1e3)), ("1 < c < 20", stats.uniform(1, 19))],
)
def test_an_idle_parameter_follows_the_prior_between_its_bounds(bounds, prior):
    t = np.arange(10.0)
    data = {"time": t, "y": 5 * np.exp(-0.3 * t) + np.random.default_rng(0).normal(0, 0.1, 10)}
    model = f"dx = -k*x + c*(t > 20); y ~ normal(x, 0.1); {bounds}"
    result = oc.sample(model, data, seed=1, draws=1000, **QUIET)
    assert result.priors["c"].startswith(f"{prior.dist.name}(")
    assert stats.kstest(np.ravel(result.draws.posterior["c"]), prior.cdf).statistic < 0.05
