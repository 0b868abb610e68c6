"""Published models with their real data: a default `fit` beside pyPESTO's independent starts.

Our time is the whole call, on one thread, with its checks. pyPESTO's is its CPU time divided by the
starts that reached the best known optimum; with none, the ratio is a lower bound.
"""

from functools import partial
from pathlib import Path

import numpy as np

import odecomp as oc
from benchmarks.bench import Absent, Bench
from benchmarks.tables import Row, against
from benchmarks.timing import timed, typical_seconds

#: From the PEtab benchmark collection, each with a translation as model.ode and data.csv.
FOLDER = Path(__file__).resolve().parents[2] / "shared" / "published"
#: The best log likelihood that the collection records, and the CPU seconds that pyPESTO gets.
#: With none, it gets ten times ours.
PROBLEMS = {
    "Boehm": (-138.222, 90),
    "Bruno": (46.688, 10),
    "Crauste": (-190.964, 120),
    "Rahman": (-21.153, 20),
    "Elowitz": (63.203, None),
    "Borghans": (83.324, None),
    "Fujita": (53.084, None),
    "Raia": (-346.090, None),
}
_REACHED = 0.1


def run(bench: Bench) -> list[Row]:
    if not FOLDER.is_dir():
        return [{"problem": "absent: the published models are not in ../shared"}]
    rows = [_compared(bench, name) for name in bench.chosen(PROBLEMS)]
    if ratios := [row["ratio"] for row in rows if "ratio" in row]:
        mean = float(np.exp(np.log(ratios).mean()))
        rows.append({"problem": f"geometric mean of {len(ratios)}"} | against(mean, 10))
    return rows


def _compared(bench: Bench, name: str) -> Row:
    folder, (best, seconds) = FOLDER / name, PROBLEMS[name]
    model, data = oc.compile(folder / "model.ode"), folder / "data.csv"
    oc.fit(model, data, effort=1e-6, progress=False)  # compiles
    fit = partial(oc.fit, model, data, workers=1, progress=False)
    result, cpu = timed(fit)
    cpu = typical_seconds(fit) if seconds else cpu
    row = {
        "problem": name,
        "nats above the best known": round(result.statistics["log_likelihood"] - best, 2) + 0,
        "CPU s": cpu,
        "findings": ", ".join(finding.code for finding in result.findings),
    }
    (problem,) = (folder / "petab").glob("*.yaml")
    try:
        theirs = bench.peer(
            "pypesto", "run_pypesto.py", problem, seconds or round(10 * cpu), bench.seed
        )
    except Absent as absent:
        return row | {"peer": str(absent)}
    values, times = np.array(theirs["starts"], float).T
    hits = int((values > best - _REACHED).sum())
    row |= {"peer": theirs["tool"], "its nats": round(np.nanmax(values) - best, 2) + 0}
    row |= {"its hits": f"{hits} of {len(values)}", "its CPU s": times.sum()}
    return row | against(times.sum() / max(hits, 1) / cpu, 2) if seconds else row
