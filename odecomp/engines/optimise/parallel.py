"""Where a search's tasks run: here, on threads, or on any executor, such as a Dask cluster's."""

import pickle
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property, lru_cache
from threading import Event

from odecomp.cores import cores
from odecomp.engines.optimise.multistart import Search
from odecomp.engines.optimise.tasks import Ends, Task
from odecomp.engines.progress import Progress

#: A start with less work than this is mostly Python, which threads only fight over.
_WORTH_A_THREAD = 1e7


@dataclass(frozen=True)
class Runner:
    """`multistart`'s `run`. A task that is alone in its round stays in this thread."""

    search: Search
    workers: int | None
    executor: Executor | None
    progress: Progress

    def __call__(self, tasks: list[Task], work: float) -> Iterator[Ends]:
        """After Ctrl-C, only the ends that are there at once."""
        if len(tasks) > 1 and self.executor:
            yield from self._results([self.executor.submit(_run, self._packed, t) for t in tasks])
        elif len(tasks) > 1 and work > _WORTH_A_THREAD and (threads := self.workers or cores()) > 1:
            with ThreadPoolExecutor(threads) as pool:
                over = Event()
                try:
                    yield from self._results(
                        [pool.submit(self.search.run, t, over.is_set) for t in tasks]
                    )
                finally:
                    over.set()
        else:
            for task in tasks:
                yield self.search.run(task, self._interrupted)
                if self.progress.interrupted:
                    break

    def _interrupted(self) -> bool:
        return self.progress.add(0, "")

    def _results(self, futures: list[Future[Ends]]) -> Iterator[Ends]:
        try:
            for future in futures:
                while not wait([future], timeout=0.2).done:
                    if self._interrupted():
                        return
                yield future.result()
        finally:
            for future in futures:
                future.cancel()

    @cached_property
    def _packed(self) -> bytes:
        return pickle.dumps(self.search)


def _run(packed: bytes, task: Task) -> Ends:
    return _unpacked(packed).run(task)


@lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> Search:
    """Cached, so that a worker keeps one model, and with it the compiled kernel."""
    search: Search = pickle.loads(packed)
    return search
