"""Clinical trials: a default `fit` and a default `sample` beside nlmixr2's FOCEi and SAEM.

Our times are the whole calls, on one thread, with their checks and no starting values. nlmixr2 gets
good starts, and its time includes compiling the model. The ratios are against its faster method
that converges, or failing that, that stops near the optimum. Its objectives are not comparable
between methods, so its estimates are judged by `log_likelihood`.
"""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import odecomp as oc
from benchmarks.bench import Absent, Bench
from benchmarks.tables import Row, against
from benchmarks.timing import timed
from odecomp.parameters import sd_name

#: Each trial's NAME.ode and NAME.csv.
FOLDER = Path(__file__).resolve().parents[2] / "shared" / "trials"
#: Our names for the peer's, in its order. It estimates the logarithms of those that begin with l.
TRIALS = {
    "quinidine": ("CL", "V", "ka", "g", "s"),
    "mavoglurant": ("CL", "V", "Q", "V2", "s"),
    "infusion": ("CL", "V", "Q", "V2", "b"),
    "neutrophils": ("CIRC0", "MTT", "SLOPU", "GAMMA", "b"),
    "nimotuzumab": ("cl", "v1", "Q", "v2", "kss", "kint", "ksyn", "kdeg", "s"),
}
_METHODS = {"focei": "FOCEi", "saem": "SAEM"}
_TARGETS = {"fit": 10, "sample": 1}
#: In nats. A mirror image or an approximation costs up to some 20, and a lost fit hundreds.
_LOST = 50


def run(bench: Bench) -> list[Row]:
    if not FOLDER.is_dir():
        return [{"trial": "absent: the trials are not in ../shared"}]
    return [row for name in bench.chosen(TRIALS) for row in _compared(bench, name)]


def _compared(bench: Bench, name: str) -> list[Row]:
    model, data = oc.compile(FOLDER / f"{name}.ode"), FOLDER / f"{name}.csv"
    calls = {
        "fit": partial(oc.fit, model, data, workers=1, progress=False),
        "sample": partial(oc.sample, model, data, seed=bench.seed, workers=1, progress=False),
    }
    calls["fit"]()  # compiles
    ours = {method: timed(call) for method, call in calls.items()}
    log_likelihood = oc.log_likelihood(model, data)
    best = log_likelihood(ours["fit"][0].summary().estimate)
    theirs = [
        _peer(bench, name, method, model, lambda values: best - log_likelihood(values))
        for method in _METHODS
    ]
    near = [row for row in theirs if row.get("nats below fit", math.inf) < _LOST]
    rivals = [row for row in near if row["converged"]] or near
    fastest = min((row["CPU s"] for row in rivals), default=None)
    rows = []
    for method, (result, cpu) in ours.items():
        row = {"trial": name, "method": method, "CPU s": cpu, "converged": result.converged}
        row["findings"] = ", ".join(finding.code for finding in result.findings)
        if fastest is not None:
            row |= against(fastest / cpu, _TARGETS[method])
            row["met"] &= result.converged
        rows.append(row)
    return rows + theirs


def _peer(
    bench: Bench,
    name: str,
    method: str,
    model: oc.Model,
    shortfall: Callable[[dict[str, float]], float],
) -> Row:
    row: Row = {"trial": name, "method": _METHODS[method]}
    try:
        found = bench.peer("nlmixr2", "run_trials.R", name, FOLDER / f"{name}.csv", method)
    except Absent as absent:
        return row | {"findings": str(absent)}
    below = shortfall(peer_values(name, model, found))
    return row | {
        "method": f"{found['tool']} {row['method']}",
        "CPU s": found["cpu_s"],
        "converged": found["converged"] and below < _LOST,
        "findings": found["message"],
        "nats below fit": below,
    }


def peer_values(name: str, model: oc.Model, found: Row) -> dict[str, float]:
    """The peer's estimates under the names of our summary."""
    values = [math.exp(x) if key.startswith("l") else x for key, x in found["theta"].items()]
    spreads = [sd_name(varied) for block in model.blocks for varied in block.names]
    return dict(zip([*TRIALS[name], *spreads], [*values, *found["sd"]], strict=True))
