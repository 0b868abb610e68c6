"""Hard posteriors: a default `sample` of published models, beside pyPESTO's samplers.

The measure is the least bulk ESS per CPU second. Our time is the whole call, with its search.
pyPESTO starts at the best known optimum. Its runs are too short to judge ours by, so the draws are
compared with a long run of parallel tempering, which shares only the likelihood with `sample`.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from arviz_stats.base import array_stats

import odecomp as oc
from benchmarks.bench import Absent, Bench
from benchmarks.published import FOLDER
from benchmarks.tables import Row, against
from benchmarks.timing import timed
from odecomp.data import read_data
from odecomp.inference.parameters.unknowns import bounds_of
from odecomp.likelihood.numerics import exact_likelihood, numerics_of
from odecomp.solver.solver import Resolution

#: The steps of the long run.
PROBLEMS = {"Boehm": 4000, "Bruno": 4000, "Crauste": 50_000, "Rahman": 50_000}
_PEER_SECONDS = 30
_WALKERS, _POWERS = 48, 0.55 ** np.arange(4)


def run(bench: Bench) -> list[Row]:
    if not FOLDER.is_dir():
        return [{"problem": "absent: the published models are not in ../shared"}]
    return [_compared(bench, name) for name in bench.chosen(PROBLEMS)]


def _compared(bench: Bench, name: str) -> Row:
    model, data = oc.compile(FOLDER / name / "model.ode"), FOLDER / name / "data.csv"
    best = oc.fit(model, data, workers=1, progress=False).summary().estimate  # which compiles
    result, cpu = timed(partial(oc.sample, model, data, seed=bench.seed, workers=1, progress=False))
    names = list(model.parameters)
    ours = np.log([result.draws["posterior"][n].values for n in names])
    row = {"problem": name, "CPU s": cpu, "ESS/s": array_stats.ess(ours).min() / cpu}
    row["findings"] = ", ".join(finding.code for finding in result.findings)
    start = np.log(best[names].to_numpy())
    long = tempered(_log_posterior(model, data), start, PROBLEMS[name], bench.rng(name))
    mean, sd = long.mean(axis=(1, 2)), long.std(axis=(1, 2))
    row["the long run's ESS"] = array_stats.ess(long).min()
    row["means differ (SD)"] = np.abs((ours.mean(axis=(1, 2)) - mean) / sd).max()
    row["SDs differ (%)"] = 100 * np.abs(ours.std(axis=(1, 2)) / sd - 1).max()
    (problem,) = (FOLDER / name / "petab").glob("*.yaml")
    arguments = problem, _PEER_SECONDS, bench.seed
    try:
        theirs = bench.peer("pypesto", "run_pypesto_sample.py", *arguments, digest=_fastest)
    except Absent as absent:
        return row | {"peer": str(absent)}
    row |= {"peer": theirs["tool"], "its ESS": theirs["ess"], "its ESS/s": theirs["speed"]}
    return row | against(row["ESS/s"] / theirs["speed"], 10)


def _fastest(output: Row) -> Row:
    rows = []
    for found in output["runs"]:
        ess = float(array_stats.ess(np.array(list(found["draws"].values()))).min())
        tool = f"{output['tool']}, {found['setting']}"
        rows.append({"tool": tool, "ess": ess, "speed": ess / found["cpu"]})
    return max(rows, key=lambda row: row["speed"])


def _log_posterior(model: oc.Model, data: object) -> Callable[[np.ndarray], np.ndarray]:
    """Of the parameters' logarithms, under a prior that is uniform in them."""
    model, dataset = read_data(model, data, None)
    likelihood = exact_likelihood(model, dataset, numerics_of(model, dataset, None, None))
    likelihood, bounds = likelihood.at(Resolution(1e-4, 3000)), bounds_of(model)
    low, high = np.log([bounds[name] for name in model.parameters]).T

    def log_posterior(points: np.ndarray) -> np.ndarray:
        inside, logs = ((low < points) & (points < high)).all(axis=1), np.full(len(points), -np.inf)
        values = dict(zip(model.parameters, np.exp(points[inside].T), strict=True))
        with np.errstate(all="ignore"):
            logs[inside] = likelihood.log_likelihood(values, int(inside.sum())).sum(axis=0)
        return logs

    return log_posterior


def tempered(
    log_density: Callable[[np.ndarray], np.ndarray],
    start: np.ndarray,
    steps: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """The second half of the cold walkers' paths, as (coordinate, walker, draw).

    Each step is a difference between two earlier states at its temperature (ter Braak and Vrugt).
    """
    shape, level = (len(_POWERS), _WALKERS), np.arange(len(_POWERS))[:, None]
    points = start + 1e-3 * rng.standard_normal((*shape, len(start)))
    logs = log_density(points.reshape(-1, len(start))).reshape(shape)
    past = np.repeat(points[None], steps // 10 + 1, axis=0)
    for step in range(steps):
        when = rng.integers(step // 20, step // 10 + 1, (2, *shape))
        first, second = past[when, level, rng.integers(_WALKERS, size=(2, *shape))]
        moved = rng.random(points.shape) < rng.choice([0.2, 1], (*shape, 1), p=[0.3, 0.7])
        lengths = np.exp(rng.uniform(-4, 0, (*shape, 1)))
        tried = points + moved * lengths * (
            first - second + 1e-4 * rng.standard_normal(first.shape)
        )
        new = log_density(tried.reshape(-1, len(start))).reshape(shape)
        with np.errstate(invalid="ignore"):
            take = _POWERS[:, None] * (new - logs) > -rng.standard_exponential(shape)
            points[take], logs[take] = tried[take], new[take]
            cold = step % (len(_POWERS) - 1)
            gains = (_POWERS[cold] - _POWERS[cold + 1]) * (logs[cold + 1] - logs[cold])
        swap = gains > -rng.standard_exponential(_WALKERS)
        for array in (points, logs):
            array[cold : cold + 2, swap] = array[cold : cold + 2, swap][::-1]
        past[(step + 1) // 10] = points
    return past[len(past) // 2 :, 0].T
