"""`sample` and `fit`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import contextmanager
from functools import cache, partial
from numbers import Integral, Real
from typing import Any, Literal, TypedDict, TypeVar, Unpack, overload

import numpy as np
from threadpoolctl import ThreadpoolController

from odecomp.data import Columns, Dataset, read_data, select
from odecomp.engines.progress import Progress
from odecomp.errors import DataError, ModelError, check_choice
from odecomp.inference.estimate import estimate
from odecomp.inference.problem import ESTIMATORS, Request
from odecomp.inference.sample import SeededPlan, draw
from odecomp.language import Model, compile
from odecomp.numerics.splines import Knots
from odecomp.results import Estimate, Posterior

Result = TypeVar("Result", Estimate, Posterior)
Source = Model | str | os.PathLike[str]

MAX_DRAWS = 10_000_000


class _Options(TypedDict, total=False):
    """For type checkers, which need the options spelled out beside each kind of result."""

    start: Mapping[str, float] | None
    effort: float
    adhesion: str
    knots: Knots | None
    order: int | None
    columns: Columns | None
    workers: int | None
    executor: Executor | None
    progress: bool


class _SampleOptions(_Options, total=False):
    seed: int | None
    draws: int | None
    chains: int
    proposal: str


class _FitOptions(_Options, total=False):
    smoothing: str
    bands: str
    estimator: str


@overload
def sample(
    model: Source, data: Any, *, separately: Literal[False] = ..., **options: Unpack[_SampleOptions]
) -> Posterior: ...
@overload
def sample(
    model: Source, data: Any, *, separately: Literal[True], **options: Unpack[_SampleOptions]
) -> dict[Any, Posterior]: ...
@overload
def sample(
    model: Source, data: Any, *, separately: bool, **options: Unpack[_SampleOptions]
) -> Posterior | dict[Any, Posterior]: ...
def sample(  # type: ignore[misc]
    model: Source,
    data: Any,
    *,
    seed: int | None = None,
    draws: int | None = None,
    chains: int = 4,
    workers: int | None = None,
    adhesion: str = "estimate",
    start: Mapping[str, float] | None = None,
    effort: float = 1.0,
    proposal: str = "mixture",
    knots: Knots | None = None,
    order: int | None = None,
    columns: Columns | None = None,
    separately: bool = False,
    executor: Executor | None = None,
    progress: bool = True,
) -> Posterior | dict[Any, Posterior]:
    """Draw from the posterior. Returns a `Posterior`, or with `separately` a dict of them by id.

    Args:
        seed: gives the same draws with any number of `workers`. Left out, one is chosen and kept
            in the result's settings.
        draws: in each chain. Left out, sampling goes on until ESS >= 400 and R-hat <= 1.01.
        workers: threads; by default one for each core, where they pay.
        adhesion: "estimate" or "exact", for the equations whose adhesion the model does not state.
        start: values from which to search, besides the automatic ones.
        effort: multiplies the budget of the search for optima. Raise it after `uncertain-optimum`.
        proposal: for one series; see `odecomp.engines.metropolis`.
        knots, order: the splines' breakpoints or their count, and degree plus one.
        columns: maps the names that the model needs to the data's columns.
        executor: runs the search's starts, or with `separately` the subjects. It never changes
            the result.
        progress: show a bar on stderr once a second has passed.
    """
    check_choice("adhesion", adhesion, "estimate", "exact")
    check_choice("proposal", proposal, "mixture", "triangular", "trapezoidal")
    seed = int(np.random.default_rng().integers(2**32)) if seed is None else _count("seed", seed, 0)
    draws = None if draws is None else _count("draws", draws, 1)
    plan = SeededPlan(_count("chains", chains, 1), draws, seed=seed, proposal=proposal)
    if plan.chains > 1000 or plan.chains * (plan.draws or 0) > MAX_DRAWS:
        raise ModelError(f"the limits are 1,000 chains and {MAX_DRAWS:,} draws in all")
    search = _search(start, effort, workers, executor, progress, separately)
    request = Request(True, adhesion, knots, order, **search)
    settings = _settings(
        request, seed=seed, draws=plan.draws, chains=plan.chains, proposal=proposal
    )
    job = partial(_posterior, request, plan, settings)
    return _run(job, model, data, columns, separately, executor, progress)


@overload
def fit(
    model: Source, data: Any, *, separately: Literal[False] = ..., **options: Unpack[_FitOptions]
) -> Estimate: ...
@overload
def fit(
    model: Source, data: Any, *, separately: Literal[True], **options: Unpack[_FitOptions]
) -> dict[Any, Estimate]: ...
@overload
def fit(
    model: Source, data: Any, *, separately: bool, **options: Unpack[_FitOptions]
) -> Estimate | dict[Any, Estimate]: ...
def fit(  # type: ignore[misc]
    model: Source,
    data: Any,
    *,
    start: Mapping[str, float] | None = None,
    effort: float = 1.0,
    adhesion: str = "exact",
    smoothing: str = "reml",
    bands: str = "bayesian",
    estimator: str = "ml",
    knots: Knots | None = None,
    order: int | None = None,
    columns: Columns | None = None,
    separately: bool = False,
    workers: int | None = None,
    executor: Executor | None = None,
    progress: bool = True,
) -> Estimate | dict[Any, Estimate]:
    """Maximise the likelihood times the written priors, with random effects integrated out.

    Ctrl-C returns the best so far.

    Returns an `Estimate`, or with `separately` a dict of them by id. Other options are `sample`'s.

    Args:
        adhesion: "exact", "estimate" or "bic".
        estimator: "ml", or "foce" for NONMEM's approximation of a population's likelihood.
        smoothing: "reml" or "gcv", which chooses the roughness of unknown functions.
        bands: "bayesian", or the narrower "sandwich", which ignores the bias of smoothing.
    """
    check_choice("adhesion", adhesion, "exact", "estimate", "bic")
    check_choice("smoothing", smoothing, "reml", "gcv")
    check_choice("estimator", estimator, *ESTIMATORS)
    check_choice("bands", bands, "bayesian", "sandwich")
    search = _search(start, effort, workers, executor, progress, separately)
    request = Request(False, adhesion, knots, order, smoothing, estimator=estimator, **search)
    job = partial(
        _estimate,
        request,
        _settings(request, smoothing=smoothing, bands=bands, estimator=estimator),
    )
    return _run(job, model, data, columns, separately, executor, progress)


def _posterior(
    request: Request, plan: SeededPlan, settings: Any, model: Model, dataset: Dataset
) -> Posterior:
    with _quietly():
        return Posterior(draw(model, dataset, request, plan, settings))


def _estimate(request: Request, settings: Any, model: Model, dataset: Dataset) -> Estimate:
    with _quietly():
        return Estimate(
            estimate(model, dataset, request, settings, settings["bands"] == "sandwich")
        )


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def _quietly() -> Iterator[None]:
    """Undefined values are dealt with where they arise, and matrices are too small for threads."""
    with np.errstate(all="ignore"), _blas().limit(limits=1, user_api="blas"):
        yield


def _run(
    job: Callable[[Model, Dataset], Result],
    source: Source,
    data: Any,
    columns: Columns | None,
    separately: bool,
    executor: Executor | None,
    progress: bool,
) -> Result | dict[Any, Result]:
    model = compile(source)
    if separately and model.blocks:
        raise ModelError(
            "separately=True fits one subject at a time, so nothing can `vary` between subjects",
            suggestion="Remove the `vary` statements, or leave out separately.",
        )
    model, dataset = read_data(model, data, columns)
    if not separately:
        return job(model, dataset)
    if dataset.ids is None:
        raise DataError("separately=True needs an `id` column; name it with columns=", dataset.file)
    parts = (select(dataset, [subject]) for subject in range(dataset.subjects))
    results = {}
    with Progress(progress) as bar:
        bar.stage("fitting", "subjects", dataset.subjects)
        found = _each(executor, partial(_one_subject, job, model), parts)
        for label, result in zip(dataset.ids, found, strict=True):
            results[label] = result
            bar.add(1, "subjects")
    return results


def _each(
    executor: Executor | None, job: Callable[[Dataset], Result], parts: Iterable[Dataset]
) -> Iterator[Result]:
    """By `submit`, since the `map` of Dask's executor takes no generator."""
    if executor is None:
        yield from map(job, parts)
        return
    futures = [executor.submit(job, part) for part in parts]
    try:
        yield from (future.result() for future in futures)
    finally:
        for future in futures:
            future.cancel()


def _one_subject(job: Callable[[Model, Dataset], Result], model: Model, dataset: Dataset) -> Result:
    try:
        return job(model, dataset)
    except DataError as error:
        message = f"subject {dataset.ids and dataset.ids[0]}: {error.message}"
        raise DataError(message, error.file, error.row, error.column) from None


def _settings(request: Request, **others: Any) -> dict[str, Any]:
    return {
        "method": "sample" if request.sampling else "fit",
        "adhesion": request.adhesion,
        "knots": None if request.knots is None else np.asarray(request.knots, object).tolist(),
        "order": request.order,
        "start": dict(request.start),
        "effort": request.effort,
        **others,
    }


def _search(
    start: Any, effort: Any, workers: Any, executor: Any, progress: bool, separately: bool
) -> dict[str, Any]:
    """The fields of a `Request` that say how to search."""
    if start is not None and not hasattr(start, "keys"):
        raise ModelError(f"start must map names to values, as in {{'k': 0.1}}, not {start!r}")
    if not isinstance(effort, Real) or not 0 < float(effort) < np.inf:
        raise ModelError(f"effort must be a number above 0, not {effort!r}")
    if executor is not None and not hasattr(executor, "submit"):
        raise ModelError(
            f"executor must be a concurrent.futures.Executor, not {executor!r}",
            suggestion="For a number of cores, use workers=.",
        )
    if hasattr(executor, "get_executor"):  # a Dask client, whose own futures are of another kind
        executor = executor.get_executor(pure=False)
    threads = None if workers is None else _count("workers", workers, 1)
    return {
        "start": {} if start is None else dict(start),
        "effort": float(effort),
        "workers": threads or (1 if separately and executor else None),
        "executor": None if separately else executor,
        "progress": progress and not separately,
    }


def _count(name: str, value: Any, least: int) -> int:
    if not isinstance(value, Integral) or value < least:
        raise ModelError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)
