"""Reading and checking a million rows of CSV, beside pandas.read_csv."""

import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import odecomp as oc
from benchmarks.tables import Row
from odecomp.data import read_data

ORAL = "dA = -ka*A; dC = ka*A - ke*C"
POPULATION = "input wt; dA = -ka*A; dC = ka*A - ke*wt*C; conc ~ normal(C, sigma); vary log(ka)"
ROWS_EACH = 20


def tables(rows: int, rng: np.random.Generator) -> dict[str, tuple[str, pd.DataFrame]]:
    """For each layout, a model and a table."""

    def noisy() -> np.ndarray:
        return rng.lognormal(size=rows).round(4)

    subject, visit = np.divmod(np.arange(rows), ROWS_EACH)
    clock = (visit + rng.uniform(0, 0.9, rows) * (visit > 0)).round(3)
    series = pd.DataFrame({"time": np.arange(rows) / 100, "A": noisy(), "C": noisy()})
    names = np.where(visit % 2, "A", "C")
    long = pd.DataFrame({"id": subject, "time": clock, "name": names, "value": noisy()})
    records = pd.DataFrame(
        {
            "ID": subject,
            "TIME": clock,
            "DV": np.where(visit == 0, np.nan, noisy()),
            "AMT": 100 * (visit == 0),
            "EVID": 1 * (visit == 0),
            "CMT": 2 - (visit == 0),
            "WT": rng.uniform(50, 90, rows).round(1)[subject],
        }
    )
    censored = records.assign(DV=records.DV.astype(object).mask(records.DV < 0.1, "<0.1"))
    return {
        "wide": (ORAL, series),
        "wide, shuffled": (ORAL, series.sample(frac=1, random_state=1)),
        "long": (ORAL, long),
        "NONMEM": (POPULATION, records),
        "NONMEM, shuffled": (POPULATION, records.sample(frac=1, random_state=1)),
        "NONMEM, <0.1": (POPULATION, censored),
    }


def seconds(call: Callable[[], object], repeats: int) -> float:
    """The least CPU time of some calls."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return min(times)


def peak_megabytes(call: Callable[[], object]) -> float:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def run(rows: int = 1_000_000) -> list[Row]:
    found = []
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / "data.csv"
        for name, (text, table) in tables(rows, np.random.default_rng()).items():
            table.to_csv(path, index=False)
            read = partial(read_data, oc.compile(text), path)
            theirs, ours = seconds(partial(pd.read_csv, path), 3), seconds(read, 3)
            times = {"CPU s": ours, "pandas": theirs, "ratio": ours / theirs, "target": "≤ 3"}
            met = {"met": ours <= 3 * theirs, "peak MB": peak_megabytes(read)}
            found.append({"layout": name, **times, **met})
    return found
