"""FitzHugh-Nagumo by single shooting: LSODA on numba sensitivities written by hand.

Usage: run_scipy.py DATA A B C. The initial values start at the first observation.
"""

import sys
from functools import lru_cache
from statistics import median

import numba
import numpy as np
import pandas as pd
import scipy
from common import Timer, report
from scipy.integrate import odeint
from scipy.optimize import least_squares

table = pd.read_csv(sys.argv[1])
t, y = table.time.values, table[["V", "R"]].values
start = np.array([*map(float, sys.argv[2:]), *y[0]])
bounds = ([-np.inf, -np.inf, 0.05, -np.inf, -np.inf], np.inf)


@numba.njit
def rates(z, _, a, b, c):
    """V, R, and the derivatives of each by a, b, c, V(0) and R(0)."""
    V, R = z[0], z[1]
    f, g = V - V**3 / 3 + R, V - a + b * R
    dz = np.empty(12)
    dz[0], dz[1] = c * f, -g / c
    for j in range(5):
        dz[2 + j] = c * ((1 - V * V) * z[2 + j] + z[7 + j])
        dz[7 + j] = -(z[2 + j] + b * z[7 + j]) / c
    dz[4] += f
    dz[7] += 1 / c
    dz[8] -= R / c
    dz[9] += g / c**2
    return dz


@lru_cache(1)
def solve(*p):
    z = np.zeros(12)
    z[:2], z[5], z[11] = p[3:], 1, 1
    return odeint(rates, z, t, args=p[:3], rtol=1e-8, atol=1e-8)


def fit():
    solve.cache_clear()
    return least_squares(
        lambda p: (solve(*p)[:, :2] - y).ravel(),
        start,
        lambda p: solve(*p)[:, 2:].reshape(-1, 5),
        bounds,
        max_nfev=100,
    )


estimate = dict(zip(["a", "b", "c", "V(0)", "R(0)"], fit().x, strict=True))
times = []
for _ in range(9):
    with Timer() as timer:
        fit()
    times.append(timer.cpu)
report(tool=f"scipy {scipy.__version__} + numba", cpu=median(times), estimate=estimate)
