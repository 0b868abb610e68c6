"""The misfit checks: false alarms, power, and what they add to the cost of `fit` and `sample`.

The data come from closed forms. Costs are CPU times of whole calls on one thread.
"""

import cProfile
import pstats
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

import odecomp as oc
from benchmarks.bench import Bench
from benchmarks.tables import Row
from benchmarks.timing import typical_seconds

#: Each noise's observation, and its draws about a mean. From "skewed" on, they are not as stated.
NOISES: dict[str, tuple[str, Callable[[Generator, np.ndarray], np.ndarray]]] = {
    "normal": ("normal(x, s)", lambda rng, x: rng.normal(x, 0.1)),
    "lognormal": ("lognormal(log(x), s)", lambda rng, x: rng.lognormal(np.log(x), 0.05)),
    "counts": ("poisson(x)", lambda rng, x: rng.poisson(x)),
    "skewed": ("normal(x, s)", lambda rng, x: x + rng.exponential(0.1, x.shape) - 0.1),
    "heavy-tailed": ("normal(x, s)", lambda rng, x: x + 0.06 * rng.standard_t(3, x.shape)),
    "outlying": ("normal(x, s)", lambda rng, x: rng.normal(x, 0.1) + 2 * _few(rng, x.shape)),
    "proportional": ("normal(x, s)", lambda rng, x: rng.normal(x, 0.1 * x)),
    "overdispersed": ("poisson(x)", lambda rng, x: rng.poisson(x * rng.gamma(5, 4, x.shape))),
}
#: What the equation lacks, as a share of the start, at times in units of 1 / k.
FAULTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": np.zeros_like,
    "a compartment": lambda u: np.exp(-5 * u),
    "an input": lambda u: 0.2 * np.exp(1.5 - u) * (u > 1.5) * -np.expm1(10 * (1.5 - u).clip(max=0)),
}
#: Subjects, and rows for each.
DESIGNS = (1, 30), (1, 200), (30, 15), (150, 5)
_OPTIONS = {"workers": 1, "progress": False}


def _few(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    """One in each hundred rows, and at least one."""
    return rng.permutation(np.arange(np.prod(shape)) % 100 == 0).reshape(shape)


def problem(
    rng: Generator, noise: str, fault: str, subjects: int, rows: int
) -> tuple[str, dict[str, np.ndarray]]:
    (observation, draw), t = NOISES[noise], np.linspace(0.2, 10, rows)
    k, c = rng.lognormal(np.log([0.3, 10]), 0.3 * (subjects > 1), (subjects, 2)).T[..., None]
    y = draw(rng, c * (np.exp(-k * t) + FAULTS[fault](k * t)))
    model = f"dx = -k*x; x(0) = c; y ~ {observation}; k > 0"
    table = {"id": np.arange(subjects).repeat(rows), "time": np.tile(t, subjects), "y": y.ravel()}
    return model + "; vary log(k); vary log(c)" * (subjects > 1), table


def alarms(noise: str, fault: str, subjects: int, rows: int, count: int, seed: int) -> Row:
    """The percentage of fits with each finding."""
    rng = np.random.default_rng(seed)
    fits = (oc.fit(*problem(rng, noise, fault, subjects, rows), **_OPTIONS) for _ in range(count))
    codes = [finding.code for fit in fits for finding in fit.findings]
    row = {"missing": fault, "noise": noise, "rows": f"{subjects} × {rows}", "data sets": count}
    return row | {f"% {c}": 100 * codes.count(c) / count for c in ("ode-misfit", "noise-misfit")}


def costs(noise: str, fault: str, subjects: int, rows: int, seed: int) -> Row:
    model, table = problem(np.random.default_rng(seed), noise, fault, subjects, rows)
    sample = partial(oc.sample, model, table, seed=seed, **_OPTIONS)
    rejected = any(finding.code == "ode-misfit" for finding in sample().findings)
    ratio = typical_seconds(sample) / typical_seconds(partial(sample, adhesion="exact"))
    with cProfile.Profile() as profile:
        oc.fit(model, table, **_OPTIONS)
    spent = pstats.Stats(profile).get_stats_profile()
    share = spent.func_profiles["with_adhesions"].cumtime / spent.total_tt
    most = 10 if rejected else 1.3
    return {
        "missing": fault,
        "noise": noise,
        "rows": f"{subjects} × {rows}",
        "% of fit in the checks": 100 * share,
        "sample / exact": ratio,
        "target": f"≤ 20%, ≤ {most}",
        "met": bool(share <= 0.2 and ratio <= most),
    }


def run(bench: Bench) -> list[Row]:
    rows = []
    for design in DESIGNS:
        count = 100 if design[0] == 1 else 50
        for noise in NOISES:
            row = alarms(noise, "none", *design, count, bench.seed)
            rows.append(row | {"target": "≤ 2%", "met": row["% ode-misfit"] <= 2})
        rows += [alarms("normal", fault, *design, 20, bench.seed) for fault in list(FAULTS)[1:]]
    cases = ("skewed", "none"), ("normal", "an input"), ("lognormal", "a compartment")
    return rows + [costs(*case, *design, bench.seed) for design in DESIGNS[1:3] for case in cases]
