import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from odecomp.engines.diagnostics import bulk_ess, diagnose, r_hat


@pytest.mark.parametrize("chains", [1, 2, 5])
@pytest.mark.parametrize("length", [3, 4, 7, 10, 13, 64, 501])
def test_equal_to_arviz(chains, length):
    rng = np.random.default_rng(length)
    noise = rng.normal(size=(chains, length))
    columns = [lfilter([1], [1, -rho], noise) for rho in (-0.9, 0, 0.5, 0.95, 1)]
    columns += [noise.round(), noise + np.arange(chains)[:, None], np.exp(9 * noise)]
    columns += [np.ones_like(noise), np.where(noise == noise.max(), np.nan, noise)]
    draws = np.dstack(columns)
    with np.errstate(all="ignore"):
        ess, ratios = array_stats.ess(np.array(columns)), array_stats.rhat(np.array(columns))
        tails = array_stats.ess(np.array(columns), method="tail", prob=(0.05, 0.95))
    np.testing.assert_allclose(diagnose(draws)[1], tails, rtol=1e-9)
    np.testing.assert_allclose(bulk_ess(draws), ess, rtol=1e-9)
    np.testing.assert_allclose(r_hat(draws), ratios, rtol=1e-9)
