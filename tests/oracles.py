"""Independent answers, from scipy and dense algebra. Nothing here imports odecomp."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy import optimize, stats
from scipy.integrate import solve_ivp
from scipy.interpolate import BSpline
from scipy.linalg import expm


def bateman(t, dose, ka, ke, V=1.0):
    t = np.maximum(t, 0)
    return dose / V * ka / (ka - ke) * (np.exp(-ke * t) - np.exp(-ka * t))


def solved(rates, start, times, method="DOP853", atol=1e-12):
    """The states as (state, time), from time 0."""
    span = 0, times[-1]
    return solve_ivp(rates, span, start, method, times, rtol=1e-11, atol=atol).y


def dosed(rates, start, boluses, times):
    """The states as (state, time). `boluses` maps increasing times to jumps."""
    x, found, edges = np.array(start, float), [], [*boluses, max(*times, *boluses) + 1]
    for left, right in pairwise(edges):
        wanted = [*times[(times >= left) & (times < right)], right]
        y = solve_ivp(rates, (left, right), x + boluses[left], "LSODA", wanted, rtol=1e-10,
                      atol=1e-12).y  # fmt: skip
        x = y[:, -1]
        found.append(y[:, :-1])
    return np.hstack(found)


def gaussian(y, mean, sd):
    return stats.norm.logpdf(y, mean, sd).sum()


def basis(knots, order):
    vector = np.pad(np.asarray(knots, float), order - 1, "edge")
    return BSpline(vector, np.eye(len(vector) - order), order - 1)


def gauss(cuts, count=24):
    cuts = np.unique(cuts)
    nodes, weights = np.polynomial.legendre.leggauss(count)
    half = np.diff(cuts)[:, None] / 2
    return (cuts[:-1, None] + half * (nodes + 1)).ravel(), (half * weights).ravel()


def dense_penalty(A, b, gamma, knots, order, cuts=()):
    """R, r and l of the integral of sum gamma (x' - A(t) x - b(t))^2, state by state."""
    spline, R, r, l = basis(knots, order), 0, 0, 0
    for time, weight in zip(*gauss([*knots, *cuts]), strict=True):
        L = np.kron(np.eye(len(gamma)), spline(time, 1)) - np.kron(A(time), spline(time))
        w, forcing = weight * np.asarray(gamma), np.asarray(b(time), float)
        R, r, l = R + L.T * w @ L, r - L.T @ (w * forcing), l + w @ forcing**2
    return R, r, l


def dense_marginal(A, b, gamma, knots, order, start, times, H, y, sd, start_sd=0, boluses=None):
    """The log density of y[time, output] ~ normal(H x, sd) under the splines' Gaussian prior.

    A bolus is a step added to continuous splines, which may kink at its time.
    """
    boluses, d = boluses or {}, len(gamma)
    knots = np.sort([*np.setdiff1d(knots, list(boluses)), *np.repeat(list(boluses), order - 1)])

    def steps(time):
        return sum((np.array(jump) for at, jump in boluses.items() if time >= at), np.zeros(d))

    R, r, _ = dense_penalty(A, lambda t: b(t) + A(t) @ steps(t), gamma, knots, order)
    first = np.arange(len(r)) % (len(r) // d) == 0
    free = np.linalg.inv(R[~first][:, ~first])
    follow, mean, spread = np.zeros((len(r), d)), np.zeros(len(r)), np.zeros_like(R)
    follow[first], follow[~first] = np.eye(d), -free @ R[~first][:, first]
    mean[~first], spread[np.ix_(~first, ~first)] = -free @ r[~first], free
    mean += follow @ start
    spread += follow * np.square(start_sd) @ follow.T
    B = np.vstack([np.kron(H, row) for row in basis(knots, order)(times)])
    centre = B @ mean + np.concatenate([H @ steps(time) for time in times])
    noise = np.diag(np.broadcast_to(sd, np.shape(y)).ravel() ** 2)
    return stats.multivariate_normal.logpdf(np.ravel(y), centre, B @ spread @ B.T + noise)


def kalman(A, b, gamma, start, times, H, y, sd, start_sd=0, boluses=None):
    """The same density for dx = (A x + b) dt + dW / sqrt(gamma), the limit of fine knots."""
    d, boluses, total, now = len(gamma), boluses or {}, 0.0, 0.0
    drift = np.block([[np.array(A), np.array(b)[:, None]], [np.zeros((1, d + 1))]])
    spreading = np.kron(A, np.eye(d)) + np.kron(np.eye(d), A)
    source = np.diag(1 / np.array(gamma, float)).reshape(-1, 1)
    spreading = np.block([[spreading, source], [np.zeros((1, d * d + 1))]])
    x, P = np.array(start, float), np.eye(d) * np.square(start_sd)
    for time, row in sorted([(at, -1) for at in boluses] + [(t, i) for i, t in enumerate(times)]):
        x = (expm(drift * (time - now)) @ np.append(x, 1))[:d]
        P = (expm(spreading * (time - now)) @ np.append(P, 1))[:-1].reshape(d, d)
        now = time
        if row < 0:
            x = x + boluses[time]
            continue
        S = H @ P @ H.T + np.eye(len(H)) * np.square(sd)
        total += stats.multivariate_normal.logpdf(y[row], H @ x, S)
        gain = np.linalg.solve(S, H @ P).T
        x, P = x + gain @ (y[row] - H @ x), P - gain @ S @ gain.T
    return total


def least_squares(curve, y, start):
    """Estimates, standard errors and the noise, with n - p degrees of freedom."""
    scale = np.where(np.asarray(start) == 0, 1, np.abs(start))
    found = optimize.least_squares(
        lambda p: curve(*p * scale) - y, start / scale, "3-point", xtol=1e-11, ftol=1e-13
    )
    variance = 2 * found.cost / (len(y) - len(start))
    errors = np.sqrt(np.diag(np.linalg.inv(found.jac.T @ found.jac)) * variance)
    return found.x * scale, errors * scale, np.sqrt(variance)


def grid_posterior(log_density, **axes):
    """Each name's mean and SD, from evenly spaced values. The density takes them broadcast."""
    grids = np.meshgrid(*axes.values(), indexing="ij", sparse=True)
    log_weight = log_density(*grids)
    weight = np.exp(log_weight - log_weight.max())
    weight /= weight.sum()
    means = [(weight * x).sum() for x in grids]
    sds = [np.sqrt((weight * (x - m) ** 2).sum()) for x, m in zip(grids, means, strict=True)]
    return dict(zip(axes, zip(means, sds, strict=True), strict=True))


def codes(result):
    return sorted(finding.code for finding in result.findings)


def assert_summary(result, expected, shift, ratio):
    """`expected` maps names to (estimate, sd). `shift` is in those SDs."""
    summary = result.summary()
    found = {name: tuple(summary.loc[name, ["estimate", "sd"]].tolist()) for name in expected}
    wrong = {
        name: (found[name], (float(mean), float(sd)))
        for name, (mean, sd) in expected.items()
        if not (abs(found[name][0] - mean) <= shift * sd and abs(found[name][1] / sd - 1) <= ratio)
    }
    assert not wrong, wrong


def assert_posterior(result, expected):
    assert_summary(result, expected, 0.15, 0.12)


def assert_least_squares(result, curve, y, start):
    """`start` maps the summary's names to the curve's arguments."""
    estimates, errors, _ = least_squares(curve, np.asarray(y), np.array([*start.values()], float))
    expected = dict(zip(start, zip(estimates, errors, strict=True), strict=True))
    assert_summary(result, expected, 0.02, 0.02)


def public(shared, name):
    """A public data set and the published answers for it."""
    folder = shared / "data" / name
    about = json.loads((folder / "about.json").read_text(encoding="utf-8"))
    return pd.read_csv(folder / "data.csv"), about["reference"]
