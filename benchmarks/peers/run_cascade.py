"""Cao, Huang and Wu's estimator for V' = a1(t) + a2(t) CD4 - c V, in plain dense NumPy.

Usage: run_cascade.py DATA {cascade,closed}. Numbers in brackets are the paper's equations.
"cascade" is its three nested loops (section 2.5), and "closed" its shortcut for a linear g, which
leaves one ridge regression for each pair of penalties. Both search the same grid for the least GCV.
"""

import sys
from itertools import product
from statistics import median

import numpy as np
import pandas as pd
from common import Timer, report
from scipy.interpolate import BSpline
from scipy.linalg import block_diag

C, LAMBDA, STATE_KNOTS, FUNCTION_KNOTS = 2.1, 1e5, 72, 10
THETAS = np.arange(-15.0, 6.0)


def cubic_basis(t, knots):
    points = np.pad(np.linspace(t[0], t[-1], knots), 3, "edge")
    return BSpline(points, np.eye(knots + 2), 3)


class Problem:
    def __init__(self, t, CD4, y):
        phi, psi = cubic_basis(t, STATE_KNOTS), cubic_basis(t, FUNCTION_KNOTS)
        steps = 10 * (STATE_KNOTS + 2)
        s, h = np.linspace(t[0], t[-1], steps + 1, retstep=True)
        self.w = h / 3 * np.array([1, *[4, 2] * (steps // 2 - 1), 4, 1])[:, None]  # Simpson
        self.y, self.Phi, self.phi, self.dphi = y, phi(t), phi(s), phi(s, 1)
        # CD4 is scaled so that one grid of penalties serves both functions.
        self.Z = np.hstack([psi(s), psi(s) * np.interp(s, t, CD4 / CD4.mean())[:, None]])
        self.Omega = psi(s, 2).T @ (self.w * psi(s, 2))

    def derivatives(self, alpha, b):
        """Half of dJ/dalpha, d2J/dalpha2 and d2J/dalpha db, as in the appendix."""
        residual = self.dphi @ alpha - self.Z @ b + C * (self.phi @ alpha)
        L = self.dphi + C * self.phi
        weighted = LAMBDA * (self.w * L).T
        gradient = weighted @ residual - self.Phi.T @ (self.y - self.Phi @ alpha)
        return gradient, self.Phi.T @ self.Phi + weighted @ L, -weighted @ self.Z

    def state(self, alpha, b):
        """The inner loop: alpha by Newton-Raphson (10), and its gradient in b (11)."""
        for _ in range(50):
            gradient, hessian, mixed = self.derivatives(alpha, b)
            step = np.linalg.solve(hessian, gradient)
            alpha = alpha - step
            if small(step, alpha):
                break
        return alpha, -np.linalg.solve(hessian, mixed)

    def ridge(self, alpha, slope, b, theta):
        """One Gauss-Newton step (14): the new b, its GCV score (16) and its fitted values."""
        U = self.Phi @ slope
        working = self.y - self.Phi @ alpha + U @ b
        penalty = block_diag(*(np.exp(one) * self.Omega for one in theta))
        projection = np.linalg.solve(U.T @ U + penalty, U.T)
        residual, n = working - U @ (projection @ working), len(self.y)
        score = n * (residual @ residual) / (n - np.trace(U @ projection)) ** 2
        return projection @ working, score, self.y - residual


def small(step, value):
    return np.linalg.norm(step) < 1e-6 * np.linalg.norm(value)


def fit(table, closed):
    problem = Problem(table.time.values, table.CD4.values, table.V.values)
    b = np.zeros(problem.Z.shape[1])
    alpha, slope = problem.state(np.zeros(STATE_KNOTS + 2), b)
    found = []
    for theta in product(THETAS, THETAS):
        if closed:
            found.append(problem.ridge(alpha, slope, b, theta)[1:])
            continue
        for _ in range(50):
            alpha, slope = problem.state(alpha, b)
            before, (b, score, fitted) = b, problem.ridge(alpha, slope, b, theta)
            if small(b - before, b):
                break
        found.append((score, fitted))
    return min(found, key=lambda pair: pair[0])[1]


table, mode = pd.read_csv(sys.argv[1]), sys.argv[2]
times = []
for _ in range(3):
    with Timer() as timer:
        fitted = fit(table, mode == "closed")
    times.append(timer.cpu)
form = {"cascade": "the paper's cascade", "closed": "the paper's closed form"}[mode]
report(tool=f"dense NumPy, {form}", cpu=median(times), fitted=fitted)
