"""Where replicates run: this machine's cores, or a Dask cluster."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager

from odecomp.errors import ModelError

_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)
#: Workers whose parent was killed end after this long without a task.
_IDLE_SECONDS = 30


def cores() -> int:
    """The cores that this process may use, within a container's or a batch system's limits."""
    from loky import cpu_count

    return cpu_count()


@contextmanager
def local_processes(workers: int) -> Iterator[Executor]:
    """loky's workers never import the user's script, so it needs no `__main__` guard."""
    from loky import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, timeout=_IDLE_SECONDS, env=_ONE_THREAD)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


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
    if not isinstance(address, str) or not address.strip():
        # Given no address, Dask would start a cluster of its own.
        raise ModelError(f"the scheduler's address must be like tcp://HOST:8786, not {address!r}")
    try:
        client = Client(address, timeout=timeout, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ModelError(
            f"no Dask scheduler answers at {address} ({error})",
            suggestion="Start one with `dask scheduler`, and give the address that it prints.",
        ) from None
    with client:
        yield client.get_executor(pure=False)
