"""Fit a model with nothing but an exported kernel and a sampler that knows no ODEs.

The data are simulated from the closed form of the oral model, with ka = 8 and ke = 2.
"""

import runpy
import tempfile
from pathlib import Path

import numpy as np
from scipy.interpolate import BSpline
from scipy.linalg import cho_solve_banded, cholesky_banded

import odecomp as oc
from odecomp.engines import metropolis

DOSE, SIGMA = 20.0, 0.3
GAMMA = np.array([1e4, 1e4])

# Done once. From here on, the kernel needs neither the model text nor the compiler.
with tempfile.TemporaryDirectory() as folder:
    model = "dQa = -ka*Qa; dCe = ka*Qa - ke*Ce"
    path = oc.export(model, Path(folder, "kernel.py"), knots=2 * np.linspace(0, 1, 16) ** 2)
    kernel = runpy.run_path(str(path))
band, r, work = kernel["workspace"]()

rng = np.random.default_rng(1)
times = np.linspace(0, 2, 41)
y = DOSE * 8 / (8 - 2) * (np.exp(-2 * times) - np.exp(-8 * times)) + rng.normal(
    0, SIGMA, len(times)
)

# The coefficients alternate between Qa and Ce, and only Ce is observed. The first two are the
# initial values, DOSE and 0, so the others are the unknowns.
basis = BSpline.design_matrix(times, kernel["PADDED_KNOTS"], kernel["ORDER"] - 1).toarray()
design = np.kron(basis, [0, 1])[:, 2:] / SIGMA
normal_matrix = design.T @ design
data_band = np.array([np.pad(np.diag(normal_matrix, -i), (0, i)) for i in range(len(band))])


def log_posterior(log_rates):
    """The density of log ka and log ke, with the spline coefficients integrated out."""
    if not 5 > log_rates[0] > log_rates[1] > -5:
        return -np.inf
    kernel["penalty_banded"](np.exp(log_rates), GAMMA, band, r, work)
    pull = r[2:].copy()
    pull[: len(band) - 2] += DOSE * band[2:, 0]
    before = cholesky_banded(band[:, 2:], lower=True)
    after = cholesky_banded(band[:, 2:] + data_band, lower=True)
    misfit = y / SIGMA + design @ cho_solve_banded((before, True), pull)
    z = design.T @ misfit
    squares = misfit @ misfit - z @ cho_solve_banded((after, True), z)
    return np.log(before[0] / after[0]).sum() - squares / 2


chains = metropolis(log_posterior, np.log([5.0, 1.0]), seed=1)
for name, draws in zip(kernel["PARAMETERS"], np.exp(chains.draws).T, strict=True):
    print(f"{name} = {draws.mean():.2f} ± {draws.std():.2f}")
