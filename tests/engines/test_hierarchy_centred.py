"""The update given the effects, against the sampler without it."""

import numpy as np
import pytest
from scipy import stats

import odecomp as oc
from odecomp.engines.diagnostics import bulk_ess
from odecomp.engines.mcmc.hierarchical import walkers
from odecomp.inference.sampling import hierarchy

LINES = """
dx = b + c*t; x(0) = a; y ~ normal(x, s)
a ~ normal(0, 3); b ~ lognormal(0, 1); c ~ beta(2, 2); s ~ halfnormal(1)
"""


@pytest.mark.parametrize(
    "vary", ["vary a; vary log(b); vary logit(c)", "vary a, log(b), logit(c)", "vary a; a < b"]
)
def test_centred_updates_change_no_posterior(vary, monkeypatch):
    rng, t = np.random.default_rng(0), np.linspace(0, 3, 12)
    a, b, c = rng.normal([0, 1, 0.5], [0.5, 0.2, 0.1], (8, 3)).T[..., None]
    b, c = (1, 0.5) if "<" in vary else (b, c)
    y = rng.normal(a + b * t + c * t**2 / 2, 0.05)
    data = {"id": np.arange(8).repeat(12), "time": np.tile(t, 8), "y": y.ravel()}

    def draws():
        posterior = oc.sample(LINES + vary, data, seed=1, draws=3000, adhesion="exact", workers=1)
        return posterior.outcome.values

    monkeypatch.setattr(walkers, "_EASY", 1.0)
    centred = draws()
    monkeypatch.setattr(hierarchy, "Centred", lambda *_: None)
    without = draws()
    for name in (name for name in without if not name.startswith("adhesion")):
        worth = sum(1 / bulk_ess(x[name].reshape(4, -1, 1))[0] for x in (without, centred))
        assert stats.ks_2samp(without[name], centred[name]).statistic < 2 * np.sqrt(worth), name
