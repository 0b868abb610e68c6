"""CPU seconds of a point estimate, compilation apart, beside the usual tools.

On `hiv` both sides choose the smoothing by GCV. The population peers have the ODE in closed form.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import odecomp as oc
from benchmarks import workloads
from benchmarks.bench import Absent, Bench
from benchmarks.tables import Row, against
from benchmarks.timing import typical_seconds

_START = {"a": 0.3, "b": 0.3, "c": 2.5}
_NLME = ("nlme", "run_mixed.R", ["nlme"], None)
#: By workload: model, data, our options, and peers as (command, script, arguments, target).
WORKLOADS: dict[str, tuple[str, Any, Row, list[tuple[str, str, Any, float | None]]]] = {
    "fhn": ("fhn", workloads.fhn, {"start": _START}, [("own", "run_scipy.py", _START.values(), 2)]),
    "theoph": (
        "theoph",
        workloads.theoph,
        {},
        [("nlmixr2", "run_mixed.R", ["nlmixr2"], 10), _NLME],
    ),
    "pop1000": ("theoph", workloads.population, {}, [_NLME]),
    "hiv": (
        "hiv",
        workloads.hiv,
        {"smoothing": "gcv"},
        [("own", "run_cascade.py", ["cascade"], 100), ("own", "run_cascade.py", ["closed"], None)],
    ),
}


def run(bench: Bench) -> list[Row]:
    rows = []
    for workload in bench.chosen(WORKLOADS):
        model, make, options, peers = WORKLOADS[workload]
        data = bench.data(workload, make)
        frame = pd.read_csv(data)
        fit = partial(oc.fit, oc.compile(workloads.model_file(model)), frame, **options)
        estimate = fit(progress=False)
        cpu = typical_seconds(partial(fit, progress=False), 2.0)
        findings = ", ".join(finding.code for finding in estimate.findings)
        for command, script, arguments, target in peers:
            row = {"workload": workload, "CPU s": cpu, "findings": findings}
            try:
                theirs = bench.peer(command, script, data, *arguments)
                row |= {"peer": theirs["tool"], "its CPU s": theirs["cpu"]}
                row |= against(theirs["cpu"] / cpu, target)
                row["largest difference"] = _difference(estimate, frame, theirs)
            except Absent as absent:
                row["peer"] = str(absent)
            rows.append(row)
    return rows


def _difference(estimate: Any, frame: pd.DataFrame, theirs: Row) -> str:
    """In our standard errors."""
    if "fitted" in theirs:
        curve = estimate.predict(frame.time.to_numpy()).query("name == 'V'")
        errors = (curve.upper - curve.lower) / (2 * 1.96)
        return f"{np.max(abs(curve.estimate - theirs['fitted']) / errors):.2g} SE, in V(t)"
    summary = estimate.summary()
    gaps = (abs(summary.estimate - pd.Series(theirs["estimate"])) / summary.sd).dropna()
    return f"{gaps.max():.2g} SE, in {gaps.idxmax()}"
