"""A call's options, and the problem that they pose with a model and its data."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from typing import Any

from odecomp.data import Dataset
from odecomp.engines.mcmc.arguments import MOST_DIMENSIONS
from odecomp.errors import DataError, ModelError, did_you_mean
from odecomp.inference.parameters.scales import Scales, scales_of
from odecomp.inference.parameters.space import Space
from odecomp.inference.parameters.unknowns import (
    NOTHING_UNKNOWN,
    bounds_of,
    is_plain,
    open_starts,
    pooled_space,
)
from odecomp.inference.targets.series import SeriesTarget
from odecomp.language.model import Model, Prior
from odecomp.likelihood.numerics import Numerics, exact_likelihood, numerics_of
from odecomp.numerics.splines import Knots
from odecomp.parameters import kind_of

#: How random effects are integrated out: truly, for maximum likelihood, or as NONMEM's FOCE does.
ESTIMATORS = ("ml", "foce")


@dataclass(frozen=True)
class Request:
    """The options that `fit` and `sample` share."""

    sampling: bool
    adhesion: str
    knots: Knots | None = None
    order: int | None = None
    smoothing: str = "reml"
    start: Mapping[str, Any] = field(default_factory=dict)
    #: Multiplies the search's budget and its patience.
    effort: float = 1.0
    #: Threads, or None for one a core.
    workers: int | None = 1
    executor: Executor | None = None
    progress: bool = False
    estimator: str = "ml"


@dataclass(frozen=True)
class Problem:
    request: Request
    #: With all subjects alike.
    pooled: SeriesTarget
    numerics: Numerics
    scales: Scales
    #: The request's, for the unknowns of `pooled`.
    start: Mapping[str, float]
    #: The initial values that each subject has to itself, with their priors if they have any.
    own_starts: Mapping[str, Prior | None]

    @property
    def has_effects(self) -> bool:
        return bool(self.own_starts or self.pooled.model.blocks)


def pose(model: Model, dataset: Dataset, request: Request) -> Problem:
    numerics = numerics_of(model, dataset, request.knots, request.order)
    numerics = replace(numerics, tolerance=1e-3 if request.sampling else 1e-4)
    scales = scales_of(model, dataset, bounds_of(model))
    space = pooled_space(model, dataset, numerics, scales, request.sampling)
    spare = len(dataset.observed.value) - _count_unknowns(space, dataset, request)
    space = replace(space, noise_held=bool(model.functions) or spare < 1)
    own_starts = {
        model.initial_name(state): prior
        for state, prior in open_starts(model, dataset).items()
        if dataset.subjects > 1 or not is_plain(prior)
    }
    start = _checked_start(model, space, request.start)
    pooled = SeriesTarget.of(exact_likelihood(model, dataset, numerics), space)
    return Problem(request, pooled, numerics, scales, start, own_starts)


def _count_unknowns(space: Space, dataset: Dataset, request: Request) -> int:
    """Those of the curves that have no prior. `fit` needs more measurements than that."""
    rows = len(dataset.observed.value)
    free = [c.name for c in space.coordinates if c.role == "parameter"]
    count = len(free) + 2 * len(space.functions)
    unbacked = count - sum(c.role == "parameter" and c.prior is not None for c in space.coordinates)
    needed = unbacked + bool(space.having("noise").any())
    if not space.size:
        raise ModelError(NOTHING_UNKNOWN)
    if request.sampling and space.size + len(space.functions) > MOST_DIMENSIONS - 1:
        raise ModelError(
            f"sample takes fewer than {MOST_DIMENSIONS} shared unknowns, and this model has "
            f"{space.size + len(space.functions)}. Use fewer knots for unknown functions, or fit."
        )
    if rows < (1 if request.sampling else needed):
        unknowns = ", ".join(
            [*free, *(f"the level and trend of {f.name}" for f in space.functions)]
        )
        raise DataError(
            f"too few observations: {rows}, where at least {needed} are needed to estimate "
            f"{unknowns} and the noise. Add data, fix some of these, or give them priors.",
            dataset.file,
        )
    return count


def _checked_start(model: Model, space: Space, start: Mapping[str, Any]) -> dict[str, Any]:
    """Other names of a summary are allowed, so that one result can start another."""
    for name in start:
        tolerated = name in model.definitions or name in model.fixed or kind_of(name)
        if name not in space.names and not tolerated:
            hint = (
                did_you_mean(str(name), space.names)
                or f"The unknowns are {', '.join(space.names)}."
            )
            raise ModelError(f"start has a value for {name!r}, which is not an unknown", None, hint)
    try:
        wanted = {name: float(start[name]) for name in space.names if name in start}
    except (TypeError, ValueError):
        raise ModelError("each value in start must be a number") from None
    for coordinate in space.coordinates:
        if (
            not coordinate.lower
            <= wanted.get(coordinate.name, coordinate.lower)
            <= coordinate.upper
        ):
            raise ModelError(
                f"start has {coordinate.name} = {wanted[coordinate.name]:g}, outside its bounds "
                f"({coordinate.lower:.3g}, {coordinate.upper:.3g})"
            )
    return wanted
