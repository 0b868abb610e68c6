"""Using a result of 1,000 subjects, beside sampling it."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import odecomp as oc

MODEL = """
input dose
dA = -ka*A; dC = ka*A/V - CL/V*C
A(0) = dose; C(0) = 0
conc ~ normal(C, sigma)
half_life = log(2)*V/CL
vary log(ka); vary log(CL); vary log(V)
"""
TRUTH = {"ka": 1.5, "CL": 0.04, "V": 0.46, "sigma": 0.7}
SPREADS = {"sd(ka)": 0.65, "sd(CL)": 0.27, "sd(V)": 0.14}
VISITS = np.array([0, 0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24])


def simulated(subjects: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    design = pd.DataFrame(
        {
            "id": np.arange(1, subjects + 1).repeat(len(VISITS)),
            "time": (VISITS * rng.uniform(0.97, 1.03, (subjects, len(VISITS)))).ravel(),
            "dose": rng.uniform(3, 6, subjects).repeat(len(VISITS)),
        }
    )
    return design.assign(conc=oc.simulate(MODEL, TRUTH | SPREADS, design, True, 1).conc)


def seconds(call: Callable[[], Any]) -> tuple[Any, float, float]:
    """The result, the time on the clock, and the CPU time."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = call()
    return result, time.perf_counter() - wall, time.process_time() - cpu


def run(subjects: int = 1000) -> list[dict[str, Any]]:
    """Sampling is timed with its kernels compiled; each use at its first call, imports and all."""
    data = simulated(subjects)
    oc.sample(MODEL, data[data.id <= 12], seed=1, draws=50, progress=False)
    posterior, limit, cpu = seconds(lambda: oc.sample(MODEL, data, seed=1, progress=False))
    rows = [{"call": "sample", "seconds": limit, "CPU seconds": cpu}]
    with tempfile.TemporaryDirectory() as folder:
        calls: dict[str, Callable[[], Any]] = {
            "summary": posterior.summary,
            "subjects": posterior.subjects,
            "predict, 49 times each": lambda: posterior.predict(np.linspace(0, 24, 49)),
            "save": lambda: posterior.save(Path(folder, "fit.nc")),
            "load": lambda: oc.load(Path(folder, "fit.nc")),
            "report": lambda: posterior.report(Path(folder, "fit.html")),
        }
        for name, call in calls.items():
            _, wall, cpu = seconds(call)
            share = {"share of sampling": wall / limit, "met": wall < limit}
            rows.append({"call": name, "seconds": wall, "CPU seconds": cpu, **share})
    return rows
