"""Handing out replicates in batches. How they are batched never changes a result."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from time import perf_counter

from odecomp.cores import cores
from odecomp.errors import ModelError
from odecomp.studies.executors import local_processes
from odecomp.studies.experiment import Experiment, Record, run_batch

#: Long enough to hide the cost of a task, short enough for progress and checkpoints.
_BATCH_SECONDS = 0.25
#: Starting processes costs a few seconds, which a study shorter than this would not win back.
_SHORT_STUDY_SECONDS = 6.0
#: The tasks in flight at first, on an executor of unknown size.
_FIRST_WINDOW = 64
#: If this many replicates at the start all make one complaint, the input is at fault.
TRIALS = 5


def run(
    experiment: Experiment, todo: deque[int], executor: Executor | None, workers: int | None
) -> Generator[list[Record], None, None]:
    """Empty `todo`, and yield the records as they come. Closing this cancels what is left."""
    if executor is not None:
        yield from _on_executor(experiment, todo, executor, workers)
        return
    if workers is None:
        workers = cores() if _can_travel(experiment) else 1
        yield from _here(experiment, todo, _SHORT_STUDY_SECONDS if workers > 1 else float("inf"))
    elif workers == 1:
        yield from _here(experiment, todo, float("inf"))
    elif not _can_travel(experiment):
        raise ModelError(
            "the method, truth or options cannot be sent to other processes",
            suggestion="Open files and locks inside the function, or pass workers=1.",
        )
    if todo:
        workers = min(workers, len(todo))
        with local_processes(workers) as pool:
            yield from _on_executor(experiment, todo, pool, workers)


def _can_travel(experiment: Experiment) -> bool:
    try:
        return bool(experiment.packed)
    except Exception:  # objects refuse to be pickled with any error they like
        return False


def _here(experiment: Experiment, todo: deque[int], patience: float) -> Iterator[list[Record]]:
    """Work in this process, until the rest looks like taking more than `patience` seconds."""
    began, done = perf_counter(), 0
    while todo:
        record = experiment.run(todo.popleft())
        yield [record]
        spent = perf_counter() - began
        expected = spent / done * (len(todo) - 1) if done else spent
        if not done:  # the first also paid for imports and compiling
            began = perf_counter()
        done += 1
        # Input that is about to be refused is not worth starting processes for.
        if expected > patience and not (record.complaint and done < TRIALS):
            return


def _on_executor(
    experiment: Experiment, todo: deque[int], executor: Executor, workers: int | None
) -> Iterator[list[Record]]:
    window = 2 * workers if workers else _FIRST_WINDOW
    began, busy, each = perf_counter(), 0.0, _BATCH_SECONDS
    flying: set[Future] = set()
    try:
        while todo or flying:
            while todo and len(flying) < window:
                # Batches shrink towards the end, so that the workers finish together.
                size = max(1, min(int(_BATCH_SECONDS / each), len(todo) // window))
                batch = [todo.popleft() for _ in range(size)]
                flying.add(executor.submit(run_batch, experiment, batch))
            landed, flying = wait(flying, return_when=FIRST_COMPLETED)
            for future in sorted(landed, key=lambda f: f.cancelled() or bool(f.exception())):
                records, seconds = future.result()
                busy, each = busy + seconds, max(seconds / len(records), 1e-6)
                yield records
            if not workers:  # keep two tasks for each worker that is seen to be busy
                window = max(window, int(2 * busy / (perf_counter() - began)))
    finally:
        for future in flying:
            future.cancel()
