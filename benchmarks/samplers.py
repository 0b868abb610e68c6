"""Our sampler beside another: the least bulk ESS per CPU second of the whole call, on one thread.

Warm-up counts, and for us also reading the data and finding a start; compilation does not. One
estimator, ArviZ's, judges both sides' draws, and our run is sized to the peer's ESS.
"""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

import odecomp as oc
from benchmarks.tables import Row, against
from benchmarks.timing import timed

USUAL_ESS = 4000
_MOST_RISE = 5
_REPEATS, _REPEAT_SECONDS = 9, 3.0
#: Posteriors agree within so many SDs in the mean, and this fraction in the SD.
_MEAN_GAP, _SD_GAP = 0.15, 0.12


def digest(draws: Mapping[str, Any], cpu: float) -> Row:
    """What is kept of a run's draws, each of which is (chain, draw)."""
    arrays = {name: np.asarray(values) for name, values in draws.items()}
    ess = min(float(array_stats.ess(x, method="bulk")) for x in arrays.values())
    return {
        "cpu": cpu,
        "ess": ess,
        "speed": ess / cpu,
        "r_hat": max(float(array_stats.rhat(x)) for x in arrays.values()),
        "mean": {name: x.mean() for name, x in arrays.items()},
        "sd": {name: x.std(ddof=1) for name, x in arrays.items()},
    }


def digest_peer(output: Row) -> Row:
    """A peer prints `runs`: for each data file, one run with each of its settings."""
    runs = [
        [digest(run["draws"], run["cpu"]) | {"setting": run["setting"]} for run in settings]
        for settings in output["runs"]
    ]
    return output | {"runs": runs}


def fastest(runs: Iterable[Row]) -> Row:
    return max(runs, key=lambda run: run["speed"])


def ours(model_file: Path, data: Path, seed: int, ess: float) -> Row:
    """The median of a few runs with default settings, each sized to give about `ess`."""
    model, frame = oc.compile(model_file), pd.read_csv(data)
    sample = partial(oc.sample, model, frame, workers=1, progress=False)

    def run(seed: int, draws: int) -> Row:
        posterior, cpu = timed(partial(sample, seed=seed, draws=draws))
        values = posterior.draws["posterior"].data_vars
        shared = {name: x for name, x in values.items() if x.ndim == 2}
        found = digest({n: x for n, x in shared.items() if not n.startswith("adhesion(")}, cpu)
        return found | {"findings": ", ".join(finding.code for finding in posterior.findings)}

    def several(first_seed: int, draws: int) -> list[Row]:
        runs: list[Row] = []
        while len(runs) < _REPEATS and sum(run["cpu"] for run in runs) < _REPEAT_SECONDS:
            runs.append(run(first_seed + len(runs), draws))
        return runs

    def resized(draws: int, pilots: list[Row]) -> int:
        return int(draws * min(_MOST_RISE, ess / median(run["ess"] for run in pilots)))

    draws = resized(int(ess / 4), [run(seed, int(ess / 4))])  # which also compiles
    runs = several(seed + _REPEATS, resized(draws, several(seed, draws)))
    middle = median(run["speed"] for run in runs)
    return min(runs, key=lambda run: abs(run["speed"] - middle))


def compared(workload: str, mine: Row, tool: str, theirs: Row | None, target: float | None) -> Row:
    row = {"workload": workload, "ESS/s": mine["speed"], "ESS": mine["ess"], "CPU s": mine["cpu"]}
    row |= {"findings": mine["findings"], "peer": tool}
    if theirs is None:
        return row
    mean_gap = max(abs(mine["mean"][n] - m) / theirs["sd"][n] for n, m in theirs["mean"].items())
    sd_gap = max(abs(mine["sd"][n] / sd - 1) for n, sd in theirs["sd"].items())
    return row | {
        "peer": f"{tool}, {theirs['setting']}",
        "its ESS/s": theirs["speed"],
        "its ESS": theirs["ess"],
        **against(mine["speed"] / theirs["speed"], target),
        "means differ (SD)": mean_gap,
        "SDs differ (%)": 100 * sd_gap,
        "agree": bool(mean_gap <= _MEAN_GAP and sd_gap <= _SD_GAP and theirs["r_hat"] < 1.05),
    }
