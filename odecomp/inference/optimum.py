"""From a model and data to the optima, which `fit` reports and `sample` starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from odecomp.data import Dataset, select
from odecomp.engines.arguments import MOST_DIMENSIONS
from odecomp.errors import DataError, ModelError, did_you_mean
from odecomp.inference.defaults import with_default_priors
from odecomp.inference.failure import check_start, check_zero_predictions, undefined
from odecomp.inference.located import Located, resolved, settled
from odecomp.inference.objective import Objective
from odecomp.inference.population_search import population_optima
from odecomp.inference.scales import scales_of
from odecomp.inference.search import search
from odecomp.inference.slackening import Slackened, slackened
from odecomp.inference.smoothness import smoothed
from odecomp.inference.space import Space
from odecomp.inference.unknowns import is_plain, open_starts, pooled_space
from odecomp.language.model import Model
from odecomp.numerics.splines import Knots
from odecomp.smoothing.exact import Resolution
from odecomp.smoothing.marginal import Marginal
from odecomp.smoothing.numerics import Numerics, chosen_knots, condense, exact_marginal, numerics_of

_SEARCH_SUBJECTS = 16


@dataclass(frozen=True)
class Request:
    """The options that `fit` and `sample` share."""

    sampling: bool
    adhesion: str
    knots: Knots | None = None
    order: int | None = None
    smoothing: str = "reml"
    start: Mapping[str, Any] = field(default_factory=dict)


def find_optima(
    model: Model, dataset: Dataset, request: Request
) -> tuple[Slackened, dict[str, float]]:
    """Also returns the degrees of freedom spent, if there are unknown functions."""
    located, signal = _pooled_optima(model, dataset, request)
    own = {
        model.initial_name(state): prior
        for state, prior in open_starts(model, dataset).items()
        if dataset.subjects > 1 or not is_plain(prior)
    }
    if own or model.blocks:
        located, signal = population_optima(located, own, request.start)
    freedom: dict[str, float] = {}
    if model.functions:
        located, freedom = smoothed(located, request.smoothing)
        located, signal = resolved(located)
    if request.sampling:
        located = with_default_priors(located)
    return slackened(located, request.adhesion, signal), freedom


def _pooled_optima(model: Model, dataset: Dataset, request: Request) -> tuple[Located, float]:
    numerics, scales = (
        numerics_of(model, dataset, request.knots, request.order),
        scales_of(model, dataset),
    )
    space = pooled_space(model, dataset, numerics, scales, request.sampling)
    numerics = replace(numerics, tolerance=1e-3 if request.sampling else 1e-4)
    spare = len(dataset.observed.value) - _count_unknowns(space, dataset, request)
    space = replace(space, noise_held=bool(model.functions) or spare < 1)
    marginal = exact_marginal(model, dataset, numerics)
    objective = Objective(_searchable(marginal, numerics), space)
    start = _checked_start(model, space, request.start)

    optima = search(objective, scales, start)
    if not len(optima.value):
        guess = space.locate(
            {name: scales.size.get(name, np.nan) for name in space.names} | start,
            np.zeros((1, space.size)),
        )
        raise undefined(marginal, objective.values_at(guess[0]))
    values = objective.values_at(optima.point[0])
    check_start(marginal, values)
    check_zero_predictions(marginal, values)
    if marginal.evidence.crowded:
        marginal = condense(marginal, chosen_knots(marginal.exact, values, Resolution(1e-6)))
    located = Located(Objective(marginal, space), numerics, optima)
    if objective.marginal is not marginal and not np.isfinite(
        located.objective.log_density(optima.point[:1])
    ):
        raise undefined(marginal, values)
    # A pool of subjects who differ is only a start, and needs no polish.
    return (located, 0.0) if model.blocks else settled(located)


def _count_unknowns(space: Space, dataset: Dataset, request: Request) -> int:
    """Those of the curves that have no prior. `fit` needs more measurements than that."""
    rows = len(dataset.observed.value)
    free = [c.name for c in space.coordinates if c.role == "parameter"]
    count = len(free) + 2 * len(space.functions)
    unbacked = count - sum(c.role == "parameter" and c.prior is not None for c in space.coordinates)
    needed = unbacked + bool(space.having("noise").any())
    if not space.size:
        raise ModelError("the model has nothing to estimate: every name in it has a value")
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


def _searchable(marginal: Marginal, numerics: Numerics) -> Marginal:
    """A part of the data that is enough to search in."""
    model, dataset = marginal.exact.model, marginal.exact.dataset
    rows = np.diff(marginal.first_row)
    wanted = max(_SEARCH_SUBJECTS, int(100 / rows.mean()))
    if dataset.subjects > 2 * wanted:
        chosen = np.sort(np.random.default_rng(0).choice(dataset.subjects, wanted, replace=False))
        part = exact_marginal(model, select(dataset, chosen), numerics)
        if len(set(part.evidence.measurements.observation)) == len(model.observations):
            marginal = part
    if marginal.evidence.crowded:
        return replace(marginal, evidence=marginal.evidence.thinned())
    return marginal


def _checked_start(model: Model, space: Space, start: Mapping[str, Any]) -> dict[str, Any]:
    """Other names of a summary are allowed, so that one result can start another."""
    for name in start:
        tolerated = name in model.definitions or str(name).startswith(("sd(", "corr(", "adhesion("))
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
