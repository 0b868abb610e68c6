"""Where replicates run: this machine's cores, or a Dask cluster."""

import asyncio
import os
import time
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager
from threading import Thread

from odecomp.errors import ModelError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


@contextmanager
def local_processes(workers: int) -> Iterator[Executor]:
    """loky's workers never import the user's script, so it needs no `__main__` guard."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(
        workers, initializer=_end_with, initargs=(os.getpid(),), env=_ONE_THREAD
    )
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def _end_with(parent: int) -> None:
    """Left to themselves, the workers of a killed study would wait for tasks for ever."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if os.name == "posix":  # elsewhere an orphan gets no new parent
        Thread(target=watch, daemon=True).start()


@contextmanager
def cluster(address: str, timeout: float = 10) -> Iterator[Executor]:
    """An executor on the Dask scheduler at `address`, such as "tcp://127.0.0.1:8786".

    `timeout` is the seconds to wait for the scheduler. Tasks wait for workers without limit.
    """
    try:
        from distributed import Client
    except ImportError:
        raise ModelError(
            "a cluster needs Dask, which is not installed",
            suggestion="Install it with: pip install 'odecomp[cluster]'",
        ) from None
    try:
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread already runs an event loop
            thread.submit(asyncio.run, _greet(address, timeout)).result()
        client = Client(address, timeout=timeout, set_as_default=False)
    except Exception as error:  # whatever else listens at an address can cause any error
        why = str(error) or f"nothing came in {timeout:g} s"
        raise ModelError(
            f"no Dask scheduler answers at {address!r} ({why})",
            suggestion="Start one with `dask scheduler`, and give the address that it prints, "
            "such as tcp://HOST:8786.",
        ) from None
    with client:
        yield client.get_executor(pure=False)


async def _greet(address: str, timeout: float) -> None:
    """A client's own timeout does not cover a port that accepts the call and then says nothing."""
    from distributed import Security, rpc

    secured = Security().get_connection_args("client")
    async with rpc(address, connection_args=secured) as scheduler:
        await asyncio.wait_for(scheduler.identity(), timeout)
