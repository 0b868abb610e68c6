"""One replicate: simulate, estimate, score. This is all that a worker runs."""

import inspect
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from time import perf_counter
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from odecomp import fitting
from odecomp.data import Cleaned
from odecomp.engines.interrupts import on_interrupt
from odecomp.errors import DataError, ModelError, did_you_mean
from odecomp.results import Result
from odecomp.studies.scoring import BadAnswer, Score, score
from odecomp.studies.world import World

Method = str | Callable[..., Any]

#: The options of `fit` and `sample` that the study itself decides.
_TAKEN = ("model", "data", "seed", "workers", "progress", "executor", "separately", "columns")
_LONGEST_REASON = 500


@dataclass(frozen=True)
class Record:
    """All that is kept of a replicate."""

    replicate: int
    scores: Mapping[str, Score] = field(default_factory=dict)
    #: The codes of the result's findings.
    findings: tuple[str, ...] = ()
    #: The error that it ended in, if any.
    failure: str | None = None
    #: That error itself, if it blames the input. A checkpoint does not keep it.
    complaint: Exception | None = None


@dataclass(frozen=True, eq=False)
class Experiment:
    """It pickles with its lambdas, so that any executor can send it to its workers."""

    world: World
    method: Method
    options: Mapping[str, Any]
    seed: int

    def inputs(self, replicate: int) -> tuple[pd.DataFrame, int]:
        """The data and the method's seed. They depend on the study's seed and the number alone."""
        noise, own = np.random.SeedSequence(self.seed, spawn_key=(replicate,)).spawn(2)
        return self.world.data(np.random.default_rng(noise)), int(own.generate_state(1)[0])

    def run(self, replicate: int) -> Record:
        try:
            with _stopping_at_interrupt():
                result = self._estimate(*self.inputs(replicate))
            findings = {f.code for f in result.findings} if isinstance(result, Result) else set()
            return Record(replicate, score(result, self.world), tuple(sorted(findings)))
        except Exception as error:
            reason = f"{type(error).__name__}: {error}"[:_LONGEST_REASON]
            blames_input = (ModelError, DataError) if isinstance(self.method, str) else BadAnswer
            # A copy, because the error's traceback would keep the fit's arrays alive.
            complaint = copy(error) if isinstance(error, blames_input) else None
            return Record(replicate, failure=reason, complaint=complaint)

    def _estimate(self, data: pd.DataFrame, seed: int) -> Any:
        model, options = self.world.model, self.options
        if callable(self.method):
            return self.method(model, data, seed, **options)
        # The design has been checked, with its `columns=`.
        table = Cleaned({name: data[name].to_numpy() for name in data})
        if self.method == "fit":
            return fitting.fit(model, table, workers=1, progress=False, **options)
        return fitting.sample(model, table, seed=seed, workers=1, progress=False, **options)

    @cached_property
    def packed(self) -> bytes:
        return cloudpickle.dumps((self.world, self.method, self.options, self.seed))

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpack, (self.packed,)


@lru_cache(maxsize=1)
def _unpack(packed: bytes) -> Experiment:
    """Cached, so that a worker keeps one model, and with it the compiled kernel."""
    return Experiment(*pickle.loads(packed))


@contextmanager
def _stopping_at_interrupt() -> Iterator[None]:
    """`sample` answers Ctrl-C with the draws so far. A study must stop, and not score them."""
    pressed = []

    def note() -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    try:
        with on_interrupt(note):
            yield
    finally:
        if pressed:
            raise KeyboardInterrupt


def run_batch(experiment: Experiment, replicates: Sequence[int]) -> tuple[list[Record], float]:
    """The records, and the seconds that they took."""
    # Threaded BLAS would fight the other workers, and its sums depend on the number of threads.
    with threadpool_limits(1):
        began = perf_counter()
        return [experiment.run(replicate) for replicate in replicates], perf_counter() - began


def check_method(method: Method, options: Mapping[str, Any]) -> None:
    if callable(method):
        try:
            inspect.signature(method).bind("model", "data", "seed", **options)
        except TypeError as error:
            listed = "".join(f", {name}=…" for name in options)
            raise ModelError(f"the method must take (model, data, seed{listed}): {error}") from None
        return
    if not isinstance(method, str) or method not in ("sample", "fit"):
        raise ModelError(
            f"method must be 'sample', 'fit' or a function of (model, data, seed), not {method!r}"
        )
    known = [n for n in inspect.signature(getattr(fitting, method)).parameters if n not in _TAKEN]
    for name in options:
        if name not in known:
            cure = did_you_mean(name, known) or f"Its options are {', '.join(known)}."
            raise ModelError(f"a study by {method!r} has no option {name!r}", None, cure)
