"""`study`: check the input, run the replicates that are still to do, and tabulate them."""

import os
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing
from numbers import Integral
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from odecomp.data import Columns
from odecomp.engines.progress import Progress
from odecomp.errors import ModelError
from odecomp.studies.checkpoint import Checkpoint
from odecomp.studies.experiment import Experiment, Method, Record, check_method
from odecomp.studies.running import TRIALS, run
from odecomp.studies.table import remarks, tabulate
from odecomp.studies.world import World

MAX_REPLICATES = 1_000_000


def study(
    model: Any,
    truth: Mapping[str, Any],
    times: Any,
    method: Method = "sample",
    replicates: int = 1000,
    seed: int = 1,
    executor: Executor | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool = True,
    workers: int | None = None,
    columns: Columns | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Simulate data sets from `truth` at `times`, estimate from each, and score the estimates.

    Returns a frame indexed by name: `truth`, `bias` (%), `coverage80`, `coverage95` (%), `rmse`,
    `ise` and `iae` for unknown functions, `failed`, `flagged` (scored despite a finding), and
    Monte Carlo errors such as `bias_se`. Its `attrs["failures"]` lists the replicates by reason.

    Args:
        method: "sample", "fit", or a function of (model, data, seed) that returns a result, a
            frame like a summary, or a dict of estimates. `options` are passed on to it.
        seed: fixes the data sets, whatever the method, and the table, whatever the executor.
        executor: any `concurrent.futures.Executor`. Left out, this machine's cores are used.
        checkpoint: a file that keeps finished replicates, and from which the study resumes.
        progress: show a bar, and at the end the reasons for failures, on stderr.
        workers: the local processes; or, with an `executor`, how many it has.
        columns: maps the names that the model needs to the columns of `times`.
    """
    _check_count("replicates", replicates, 1, MAX_REPLICATES)
    _check_count("seed", seed, 0, 2**64)
    _check_count("workers", 1 if workers is None else workers, 1, 100_000)
    if executor is not None and not isinstance(executor, Executor):
        raise ModelError(
            f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}",
            suggestion="For a Dask client, pass client.get_executor().",
        )
    check_method(method, options)
    experiment = Experiment(World(model, truth, times, columns), method, options, int(seed))
    with threadpool_limits(1), Progress(progress) as bar:
        kept = None if checkpoint is None else Checkpoint(checkpoint, experiment)
        records = {i: r for i, r in kept.records.items() if i < replicates} if kept else {}
        todo = deque(i for i in range(replicates) if i not in records)
        bar.stage("studying", "replicates", replicates, len(records))
        with closing(run(experiment, todo, executor, workers)) as batches:
            for batch in batches if records else _vetted(batches, min(TRIALS, replicates)):
                records |= {record.replicate: record for record in batch}
                if kept:
                    kept.add(batch)
                bar.add(len(batch), "replicates")
    table = tabulate([records[i] for i in range(replicates)], experiment.world)
    if progress and (said := remarks(table)):
        print(said, file=sys.stderr)
    return table


def _vetted(batches: Iterator[list[Record]], trials: int) -> Iterable[list[Record]]:
    """Hold records back while the first `trials` could yet all make the same complaint."""
    held: list[Record] = []
    for batch in batches:
        held += batch
        first = [record for record in held if record.replicate < trials]
        if len({record.failure for record in first}) > 1 or not all(r.complaint for r in first):
            break
        if len(first) == trials and first[0].complaint:
            raise first[0].complaint
    yield held
    yield from batches


def _check_count(name: str, value: Any, least: int, most: int) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ModelError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}")
