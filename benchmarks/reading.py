"""Time and memory of reading data, beside pandas.read_csv. Run: python benchmarks/reading.py"""

import argparse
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
from odecomp.data import read_data
from odecomp.data.events import Timeline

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


def large_files(rows: int) -> None:
    print(f"{rows:,} rows from CSV      pandas   odecomp   ratio   peak memory")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        for name, (text, table) in tables(rows, np.random.default_rng()).items():
            table.to_csv(path, index=False)
            read = partial(read_data, oc.compile(text), path)
            theirs = seconds(partial(pd.read_csv, path), 3)
            ours, memory = seconds(read, 3), peak_megabytes(read)
            print(f"{name:26}{theirs:7.3f} s {ours:7.3f} s {ours / theirs:7.1f} {memory:10.0f} MB")


def small_tables() -> None:
    print("\n240 rows in memory          frame      dict")
    examples = tables(12 * ROWS_EACH, np.random.default_rng())
    for name in ("wide", "long", "NONMEM"):
        text, table = examples[name]
        sources = (table, {column: table[column].to_numpy() for column in table})
        costs = [seconds(partial(read_data, oc.compile(text), data), 200) for data in sources]
        print(f"{name:24}" + "".join(f"{1e3 * cost:7.2f} ms" for cost in costs))

    print("\nEvents of 12 subjects and 64 parameter sets")
    values = {"p": np.random.default_rng().uniform(0.2, 0.4, (12, 64))}
    for line in ("", "bioavailability(A) = p", "lag(A) = p"):
        timeline = Timeline(*read_data(oc.compile(f"{POPULATION}; {line}"), examples["NONMEM"][1]))
        cost = seconds(partial(timeline.events, values), 200)
        print(f"{line or 'no dose modifier':24}{1e6 * cost:7.0f} µs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    warnings.simplefilter("ignore", pd.errors.DtypeWarning)
    large_files(parser.parse_args().rows)
    small_tables()
