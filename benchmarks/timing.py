"""CPU time and peak memory of calls."""

import multiprocessing
import resource
import sys
import time
import tracemalloc
from collections.abc import Callable
from statistics import median
from typing import Any, TypeVar

T = TypeVar("T")


def timed(call: Callable[[], T]) -> tuple[T, float]:
    """The result, and the CPU seconds of all threads."""
    start = time.process_time()
    result = call()
    return result, time.process_time() - start


def typical_seconds(call: Callable[[], object], budget: float = 0.5) -> float:
    """The median CPU time of as many calls as fit in `budget` seconds.

    There are at least three unless they are slow, since the first also pays for fresh memory.
    """
    times: list[float] = []
    while sum(times) < (budget if len(times) >= 3 else max(budget, 5)) and len(times) < 200:
        times.append(timed(call)[1])
    return median(times)


def peak_megabytes() -> float:
    """The most memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak / 1e3


def allocated_megabytes(call: Callable[[], object]) -> float:
    """The most that a call holds at once."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def in_fresh_process(job: Callable[..., T], *arguments: Any, timeout: float) -> T:
    """Raises `multiprocessing.TimeoutError`. A fork server's children inherit no peak memory."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["odecomp.fitting", "odecomp.simulation", job.__module__])
    with context.Pool(1) as pool:
        return pool.apply_async(job, arguments).get(timeout)
