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


class Density:
    """Maps (n, dim) points to (n,) log densities, finite or -inf. A context manager."""

    def __init__(
        self,
        function: Callable[[Floats], Any],
        batched: bool,
        workers: int = 1,
        progress: Progress | None = None,
    ) -> None:
        self._function, self._batched, self._workers = function, batched, workers
        self._progress = progress or Progress()
        self._pool = ThreadPoolExecutor(workers) if workers > 1 else None
        self._seconds_a_point = 0.0
        self.evaluations = 0

    def __call__(self, points: Floats) -> Floats:
        count = len(points)
        shares = min(self._workers, int(count * self._seconds_a_point / _SECONDS_WORTH_A_THREAD))
        if self._pool and shares > 1:
            size = _LANES * ceil(count / shares / _LANES)
            parts = [points[first : first + size] for first in range(0, count, size)]
            values = np.concatenate(list(self._pool.map(self._evaluate, parts)))
        else:
            values = self._evaluate(points)
        self.evaluations += count
        self._progress.add(count, "evaluations")
        return np.where(np.isfinite(values), values, -np.inf)

    def _evaluate(self, points: Floats) -> Floats:
        began = perf_counter()
        points = np.array(points, order="C")  # a copy, which the function is free to overwrite
        with np.errstate(all="ignore"):  # proposals outside the support are routine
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
        self._seconds_a_point = (perf_counter() - began) / len(points)
        return values.astype(float, copy=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=False, cancel_futures=True)
