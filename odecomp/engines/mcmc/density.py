"""The user's log density as the samplers see it: batched, counted, and shared among threads."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from math import ceil
from time import perf_counter
from typing import Any, Self

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.progress import Progress

# Batches are cut at multiples of this, so a density that works on groups of points meets the same
# groups with any number of workers.
_LANES = 8
_SECONDS_WORTH_A_THREAD = 5e-4


class Threads:
    """Shares a batch among threads, once it has been seen to take long. A context manager."""

    def __init__(self, workers: int) -> None:
        self._workers, self._seconds_a_point = workers, 0.0
        self._pool = ThreadPoolExecutor(workers) if workers > 1 else None

    def map(self, function: Callable[[slice], Floats], count: int) -> Floats:
        """The results for slices of range(count), joined along their last axis."""

        def timed(part: slice) -> Floats:
            began = perf_counter()
            with np.errstate(all="ignore"):  # proposals outside the support are routine
                found = function(part)
            self._seconds_a_point = (perf_counter() - began) / found.shape[-1]
            return found

        shares = min(self._workers, int(count * self._seconds_a_point / _SECONDS_WORTH_A_THREAD))
        if not self._pool or shares < 2:
            return timed(slice(0, count))
        size = _LANES * ceil(count / shares / _LANES)
        parts = [slice(first, first + size) for first in range(0, count, size)]
        return np.concatenate(list(self._pool.map(timed, parts)), axis=-1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)


class Density:
    """Maps (n, dim) points to (n,) log densities, finite or -inf."""

    def __init__(
        self, function: Callable[[Floats], Any], batched: bool, threads: Threads, progress: Progress
    ) -> None:
        self._function, self._batched = function, batched
        self._threads, self._progress = threads, progress
        self.evaluations = 0

    def __call__(self, points: Floats) -> Floats:
        values = self._threads.map(lambda part: self._evaluate(points[part]), len(points))
        self.evaluations += len(points)
        self._progress.add(len(points), "evaluations")
        return np.where(np.isfinite(values), values, -np.inf)

    def _evaluate(self, points: Floats) -> Floats:
        points = np.array(points, order="C")  # a copy, which the function is free to overwrite
        answer = self._function(points) if self._batched else list(map(self._function, points))
        values = np.asarray(answer)
        if values.shape != (len(points),) or values.dtype.kind not in "fiu":
            wanted = (
                f"an array of shape ({len(points)},) for points of shape {points.shape}"
                if self._batched
                else "one number for one point (pass batched=True if it takes many at once)"
            )
            shape = values.shape if self._batched else values.shape[1:]
            raise ValueError(
                f"log_density must return {wanted}, but gave {values.dtype} of shape {shape}"
            )
        return values.astype(float, copy=False)
