"""Are the intervals honest? Simulation-based calibration, and replicated errors and coverage.

    python -m benchmarks.calibration

If parameters are drawn from the prior and data from them, the truth's rank among the posterior
draws is uniform. The data come from closed forms and scipy's solver, never from odecomp.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

import odecomp as oc
from benchmarks.tables import Row, markdown
from benchmarks.workloads import bateman, solved

#: The chance that a calibrated sampler fails some parameter of one model.
FALSE_ALARM = 0.01


def oral(rng: Generator, ka: float, ke: float, sigma: float) -> Row:
    t = np.array([0.25, 0.5, 1, 2, 4, 8, 12])
    mean = bateman(t, 10, ka, ke, 1)
    return {"time": t, "y": rng.normal(mean, sigma)}


def saturating(rng: Generator, Vm: float, Km: float, sigma: float) -> Row:
    t = np.linspace(1, 10, 8)
    log_C = solved(lambda _, u: -Vm / (Km + np.exp(u)), [np.log(10)], t)[0]
    return {"time": t, "y": rng.lognormal(log_C, sigma)}


def subjects(rng: Generator, k: float, D: float, sd_k: float, sd_D: float, sigma: float) -> Row:
    t, count = np.array([0.5, 2, 5]), 8
    own_k, own_D = rng.lognormal(np.log([k, D]), [sd_k, sd_D], (count, 2)).T[..., None]
    y = rng.normal(own_D * np.exp(-own_k * t), sigma)
    return {"id": np.arange(count).repeat(len(t)), "time": np.tile(t, count), "y": y.ravel()}


@dataclass(frozen=True)
class Problem:
    equations: str
    #: The median and log SD of each log-normal prior, in the order of `data`'s arguments.
    priors: dict[str, tuple[float, float]]
    data: Callable[..., Row]


PROBLEMS = {
    "affine": Problem(
        "dQ = -ka*Q; dC = ka*Q - ke*C; Q(0) = 10; C(0) = 0; y ~ normal(C, sigma)",
        {"ka": (2, 0.7), "ke": (0.3, 0.7), "sigma": (0.5, 0.5)},
        oral,
    ),
    "nonlinear": Problem(
        "dC = -Vm*C/(Km + C); C(0) = 10; y ~ lognormal(log(C), sigma)",
        {"Vm": (1.5, 0.4), "Km": (3, 0.5), "sigma": (0.15, 0.5)},
        saturating,
    ),
    "population": Problem(
        "dC = -k*C; C(0) = D; y ~ normal(C, sigma); vary log(k); vary log(D)",
        {"k": (0.3, 0.4), "D": (10, 0.4), "sd(k)": (0.3, 0.5), "sd(D)": (0.2, 0.5),
         "sigma": (0.4, 0.4)},
        subjects,
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Replicate:
    truth: np.ndarray
    #: As (parameter, draw).
    draws: np.ndarray
    converged: bool


def replicated(name: str, count: int, seed: int = 0) -> list[Replicate]:
    problem, rng = PROBLEMS[name], np.random.default_rng(seed)
    priors = [f"{n} ~ lognormal(log({m}), {s})" for n, (m, s) in problem.priors.items()]
    model = oc.compile("\n".join([problem.equations, *priors]))
    medians, spreads = np.transpose([*problem.priors.values()])
    found = []
    for number in range(count):
        truth = medians * np.exp(spreads * rng.standard_normal(len(priors)))
        result = oc.sample(model, problem.data(rng, *truth), seed=number, workers=1, progress=False)
        draws = np.array([result.draws["posterior"][n].values.ravel() for n in problem.priors])
        found.append(Replicate(truth, draws, result.converged))
    return found


def calibration(name: str, replicates: list[Replicate]) -> list[Row]:
    """Two tests that each parameter's ranks are uniform.

    Kolmogorov and Smirnov's sees a shift but hardly a wrong width. That shows in the sum of the
    ranks' squared normal scores, which is chi-squared (Cook, Gelman and Rubin, 2006).
    """
    count = len(replicates)
    ranks = np.array(
        [((r.truth > r.draws.T).sum(axis=0) + 0.5) / (r.draws.shape[1] + 1) for r in replicates]
    )
    squares = np.square(stats.norm.ppf(ranks)).sum(axis=0)
    width = 2 * np.minimum(stats.chi2.sf(squares, count), stats.chi2.cdf(squares, count))
    shift = stats.kstest(ranks, "uniform").pvalue
    return [
        {
            "model": name,
            "parameter": parameter,
            "replicates": count,
            "not converged": sum(not r.converged for r in replicates),
            "95% covers": float(100 * np.mean(np.abs(ranks[:, i] - 0.5) < 0.475)),
            "p, shift": float(shift[i]),
            "p, width": float(width[i]),
            "met": bool(min(shift[i], width[i]) > FALSE_ALARM / (2 * len(shift))),
        }
        for i, parameter in enumerate(PROBLEMS[name].priors)
    ]


#: Section 4.1 of Cao, Huang and Wu and two variants: the equation, and its rate given a and X.
VARYING = {
    "Cao 4.1": ("dX = a(t) - 0.1*X", lambda a, X: a - 0.1 * X),
    "nonlinear g": ("dX = a(t) - 0.5*X^2", lambda a, X: a - 0.5 * X**2),
    "varying rate": ("dX = -a(t)*X", lambda a, X: -a * X),
}


def function_errors(name: str, replicates: int, seed: int = 0) -> Row:
    """The integrated squared error of a(t) = cos(2 pi t), and its band's pointwise coverage."""
    (equation, rate), rng = VARYING[name], np.random.default_rng(seed)
    t = np.linspace(0, 1, 101)
    X = solved(lambda time, X: rate(np.cos(2 * np.pi * time), X), [1], t)[0]
    model, truth = oc.compile(f"{equation}; X(0) = 1"), np.cos(2 * np.pi * t)
    errors, covered = [], []
    for _ in range(replicates):
        a = oc.fit(model, {"time": t, "X": rng.normal(X, 0.02)}).predict(t).query("name == 'a'")
        errors.append(np.trapezoid((a.estimate - truth) ** 2, t))
        covered.append(np.mean((a.lower <= truth) & (truth <= a.upper)))
    return {
        "function": name,
        "replicates": replicates,
        "mean ISE": float(np.mean(errors)),
        "worst ISE": float(np.max(errors)),
        "95% covers": float(100 * np.mean(covered)),
        "target": "< 0.0085, ≥ 92",
        "met": bool(np.mean(errors) < 0.0085 and np.mean(covered) >= 0.92),
    }


def trajectory_errors(replicates: int, seed: int = 0) -> list[Row]:
    """FitzHugh-Nagumo from 41 points with noise 0.2, and no starting values."""
    t, rng = np.linspace(0, 20, 41), np.random.default_rng(seed)

    def rates(_: float, x: np.ndarray) -> Any:
        return 3 * (x[0] - x[0] ** 3 / 3 + x[1]), -(x[0] - 0.2 + 0.2 * x[1]) / 3

    truth, errors = solved(rates, [-1, 1], t), []
    model = oc.compile("dV = c*(V - V^3/3 + R); dR = -(V - a + b*R)/c; c > 0")
    for _ in range(replicates):
        V, R = rng.normal(truth, 0.2)
        curves = oc.fit(model, {"time": t, "V": V, "R": R}).predict(t).set_index("name").estimate
        errors.append(np.sqrt(np.mean((np.array([curves["V"], curves["R"]]) - truth) ** 2, axis=1)))
    return [
        {
            "FitzHugh-Nagumo": state,
            "replicates": replicates,
            "mean RMSE": float(own.mean()),
            "worst RMSE": float(own.max()),
            "target": f"< {target}",
            "met": bool(own.mean() < target),
        }
        for state, target, own in zip("VR", (0.07, 0.04), np.transpose(errors), strict=True)
    ]


def run() -> list[Row]:
    return [
        *calibration("affine", replicated("affine", 500)),
        *calibration("nonlinear", replicated("nonlinear", 400)),
        *calibration("population", replicated("population", 200)),
        *(function_errors(name, 200) for name in VARYING),
        *trajectory_errors(100),
    ]


if __name__ == "__main__":
    print(markdown(run()))
