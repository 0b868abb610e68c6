"""CPU time and peak memory as problems grow. Ten times the size may cost twelve times as much.

Each call runs in a fresh process, after a first call on the smallest size has loaded the kernels.
`growth` is the most that a call's time, or the memory that it allocates, rose over the previous
row, as a factor for ten times the size.
"""

import math
import multiprocessing
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from numpy.random import Generator

import odecomp as oc
from benchmarks import workloads
from benchmarks.bench import Bench
from benchmarks.tables import Row, cell
from benchmarks.timing import allocated_megabytes, in_fresh_process, peak_megabytes, typical_seconds

_TIMEOUT = 240
_GROWTH = 12
_TRACED_SECONDS = 3


@dataclass(frozen=True)
class Case:
    model: str
    data: pd.DataFrame
    truth: dict[str, float]
    options: Row = field(default_factory=dict)


def rows(rng: Generator, size: int, regular: bool = True) -> Case:
    model = workloads.model_file("oral").read_text()
    return Case(model, workloads.oral(rng, size, regular), workloads.ORAL_TRUTH)


def knots(rng: Generator, size: int) -> Case:
    oral = rows(rng, 81)
    return Case(oral.model, oral.data, oral.truth, {"knots": size})


def subjects(rng: Generator, size: int) -> Case:
    model = workloads.model_file("theoph").read_text()
    return Case(model, workloads.population(rng, size), workloads.POPULATION_TRUTH)


def states(rng: Generator, size: int) -> Case:
    """A row of compartments, each observed and each with a rate of its own."""
    k = np.linspace(1, 2, size)
    lines = ["dx1 = -k1*x1; x1(0) = 100"]
    lines += [f"dx{j} = k{j - 1}*x{j - 1} - k{j}*x{j}; x{j}(0) = 0" for j in range(2, size + 1)]
    lines += [f"x{j} ~ normal(x{j}, sigma); k{j} ~ lognormal(0, 1)" for j in range(1, size + 1)]
    A, times = np.diag(-k) + np.diag(k[:-1], -1), np.linspace(0, size + 3, 31)[1:]
    truth = {f"k{j}": rate for j, rate in enumerate(k, 1)} | {"sigma": 0.5}
    return Case("\n".join(lines), workloads.linear_series(rng, A, times, 0.5), truth)


def doses(rng: Generator, size: int) -> Case:
    """A dose every 12 hours, and six samples at irregular times after each."""
    given = 12.0 * np.arange(size)
    times = np.sort((given[:, None] + 12 * rng.uniform(size=(size, 6)) ** 2).ravel())
    mean = workloads.bateman(np.maximum(times[:, None] - given, 0), 100, 1.5, 0.1, 20).sum(axis=1)
    samples = pd.DataFrame({"time": times, "conc": rng.normal(mean, 0.1)})
    data = pd.concat([pd.DataFrame({"time": given, "amt": 100}), samples]).sort_values("time")
    model = """dA = -ka*A; dC = ka*A/V - ke*C; conc ~ normal(C, sigma); ka > ke
               ka ~ lognormal(0, 1); ke ~ lognormal(-2, 1); V ~ lognormal(3, 1)"""
    return Case(model, data, {"ka": 1.5, "ke": 0.1, "V": 20, "sigma": 0.1})


_ALL = ("simulate", "log_likelihood", "fit", "sample")
#: By what grows: the problem of each size, the sizes, and the calls.
SERIES: dict[str, tuple[Callable[..., Case], tuple[int, ...], tuple[str, ...]]] = {
    "knots": (knots, (10, 100, 1000, 10_000), ("log_likelihood", "with adhesion", "fit")),
    "rows": (rows, (10, 100, 1000, 10_000, 100_000, 1_000_000), _ALL),
    "irregular": (partial(rows, regular=False), (100, 1000, 10_000, 100_000), _ALL),
    "states": (states, (1, 2, 5, 10, 20, 50), _ALL),
    "subjects": (subjects, (10, 100, 1000, 10_000), _ALL),
    "doses": (doses, (1, 2, 20, 200), _ALL),
}
#: The most memory, in megabytes, that any size in a series may take.
_MEMORY_LIMITS = {"rows": 1000, "subjects": 2000}


def run(bench: Bench) -> list[Row]:
    return [row for name in bench.chosen(SERIES) for row in _series(bench, name)]


def _series(bench: Bench, name: str) -> list[Row]:
    make, sizes, calls = SERIES[name]
    cases = [make(bench.rng(f"{name}-{size}"), size) for size in sizes]
    table, before = [], None
    for size, case in zip(sizes, cases, strict=True):
        small = cases[0] if cases[0].model == case.model else case
        costs = {call: _measured(call, small, case) for call in calls}
        done = {call: cost for call, cost in costs.items() if "ms" in cost}
        row: Row = {name: size} | {f"{c} ms": x.get("ms") or x["note"] for c, x in costs.items()}
        row["peak MB"] = peak = max((cost["peak"] for cost in done.values()), default=0)
        row["findings"] = ", ".join(f"{c}: {x['note']}" for c, x in done.items() if x["note"])
        if before:
            factor, worst = _growth(before[1], done, size / before[0])
            row["growth"] = f"{factor:.3g} ({worst})"
            if name != "states":  # the work of one step is cubic in the states
                fits = peak < _MEMORY_LIMITS.get(name, math.inf)
                row["met"] = factor <= _GROWTH and fits and len(done) == len(calls)
        table.append(row)
        print("; ".join(f"{key} {cell(value)}" for key, value in row.items()), file=sys.stderr)
        before = size, done
    return table


def _growth(before: dict[str, Row], after: dict[str, Row], ratio: float) -> tuple[float, str]:
    rises = [
        ((after[call][cost] / before[call][cost]) ** (1 / math.log10(ratio)), f"{call}, {cost}")
        for call in before.keys() & after.keys()
        for cost in ("ms", "MB")
    ]
    return max(rises, default=(math.inf, "nothing finished"))


def _measured(call: str, small: Case, case: Case) -> Row:
    try:
        return in_fresh_process(_measure, call, small, case, timeout=_TIMEOUT)
    except multiprocessing.TimeoutError:
        return {"note": f"over {_TIMEOUT} s"}
    except (oc.DataError, oc.ModelError) as error:
        return {"note": f"refused: {error}"}


def _measure(call: str, small: Case, case: Case) -> Row:
    _prepared(call, small)()
    base, ready = peak_megabytes(), _prepared(call, case)
    codes: set[str] = set()

    def once() -> None:
        codes.update(finding.code for finding in getattr(ready(), "findings", ()))

    seconds = typical_seconds(once, 0.3)
    peak = peak_megabytes()
    # Tracing sees small allocations that the process's peak hides, but needs another call.
    own = allocated_megabytes(ready) if seconds < _TRACED_SECONDS else peak - base
    return {"ms": 1e3 * seconds, "MB": max(own, 1), "peak": peak, "note": " ".join(codes)}


def _prepared(call: str, case: Case) -> Callable[[], object]:
    model = oc.compile(case.model)
    if call == "simulate":
        return partial(oc.simulate, model, case.truth, case.data, seed=1)
    if call in ("fit", "sample"):
        options = case.options | ({"seed": 1, "workers": 1} if call == "sample" else {})
        return partial(getattr(oc, call), model, case.data, progress=False, **options)
    loose = {f"adhesion({state})": 100.0 for state in model.states if call == "with adhesion"}
    evaluate = partial(oc.log_likelihood(model, case.data, **case.options), case.truth | loose)
    evaluate()  # which sums up the rows, once
    return evaluate
