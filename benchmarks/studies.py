"""How studies scale: with workers, beside single calls, and in memory."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import odecomp as oc

ORAL = """
dA = -ka*A; dC = ka/V*A - ke*C; A(0) = 20; C(0) = 0
y ~ normal(C, sigma); ka > ke > 0; V > 0
"""
TRUTH = {"ka": 8, "ke": 2, "V": 1, "sigma": 0.3}
TIMES = np.linspace(0, 2, 81)

study = partial(oc.study, ORAL, TRUTH, TIMES, progress=False)


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def row(name: str, value: float, unit: str, target: str = "") -> dict:
    return {"name": name, "value": round(float(value), 3), "unit": unit, "target": target}


def speedup(replicates: int) -> list[dict]:
    """The time of two workers includes starting them."""
    one, two = (seconds(partial(study, "sample", replicates, workers=n)) for n in (1, 2))
    return [
        row(f"{replicates} samples, one worker", one, "s"),
        row(f"{replicates} samples, two workers", two, "s"),
        row("speed-up of two workers", one / two, "x", ">= 1.7"),
    ]


def overhead(method: str, replicates: int, rounds: int = 5) -> list[dict]:
    """A replicate beside a bare call, with no summary, on the same data and seed."""
    inputs = []
    study(lambda _, data, seed: inputs.append((data, seed)) or TRUTH, replicates, workers=1)

    def bare() -> None:
        with threadpool_limits(1):
            for data, seed in inputs:
                if method == "fit":
                    oc.fit(ORAL, data, progress=False)
                else:
                    oc.sample(ORAL, data, seed=seed, workers=1, progress=False)

    whole = partial(study, method, replicates, workers=1)
    call, replicate = np.min([(seconds(bare), seconds(whole)) for _ in range(rounds)], axis=0)
    return [
        row(f"one {method}", 1e3 * call / replicates, "ms"),
        row(f"a replicate over one {method}", replicate / call, "x", "<= 1.2"),
    ]


def memory(few: int, many: int, draws: int = 2000) -> list[dict]:
    def peak(replicates: int) -> int:
        tracemalloc.start()
        study("sample", replicates, workers=1, draws=draws)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    growth = (peak(many) - peak(few)) / (many - few)
    kept = 4 * draws * len(TRUTH) * 8
    return [
        row("the draws of one replicate", kept / 1e3, "kB"),
        row("growth of peak memory for each replicate", growth / 1e3, "kB", "<= 10"),
    ]


def run(replicates: int = 4000) -> list[dict]:
    for method in ("fit", "sample"):  # compile the kernels
        study(method, 2, workers=1)
    return [*speedup(replicates), *overhead("fit", 100), *overhead("sample", 40), *memory(20, 100)]
