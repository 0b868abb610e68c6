"""The numerical choices behind a likelihood, which a result keeps to compute its curves again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from odecomp.data import Dataset
from odecomp.errors import ModelError
from odecomp.language.model import Model
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.observations import observations_of
from odecomp.numerics.splines import Knots, breakpoints, checked_order
from odecomp.solver.functions import FunctionBasis, function_bases
from odecomp.solver.solver import RadauSolver, Resolution


@dataclass(frozen=True)
class Numerics:
    bases: Mapping[str, FunctionBasis] = field(default_factory=dict)
    #: The user's, or None where they are chosen.
    knots: tuple[float, ...] | None = None
    order: int | None = None
    tolerance: float = 1e-4
    #: `Slack.tightest`. Empty if every equation is obeyed exactly.
    tightest: tuple[float, ...] = ()
    #: The parts into which each of the slack's chosen intervals is split.
    splits: int = 1
    #: As in `Slack`.
    about_solution: bool = True
    levels: tuple[float, ...] = ()
    #: The slack only allows for a misfit. No adhesion was stated, so none needs its exact meaning.
    rough: bool = False


def numerics_of(model: Model, dataset: Dataset, knots: Knots | None, order: int | None) -> Numerics:
    order = None if order is None else checked_order(order)
    numerics = Numerics(function_bases(model, dataset), None, order)
    if knots is None:
        return numerics
    start, end = dataset.segments.start.min(), dataset.segments.end.max()
    points = breakpoints(knots, start, end)
    hair = 1e-9 * (end - start)
    if points[0] > start + hair or points[-1] < end - hair:
        raise ModelError(
            f"the knots run from {points[0]:g} to {points[-1]:g}, but the curves from {start:g} to "
            f"{end:g}. Extend the knots, or leave them out to have them chosen."
        )
    return replace(numerics, knots=tuple(points.tolist()))


def exact_likelihood(model: Model, dataset: Dataset, numerics: Numerics) -> Likelihood:
    knots = None if numerics.knots is None else np.array(numerics.knots)
    solver = RadauSolver(model, dataset, numerics.bases, knots, numerics.order)
    return Likelihood(solver, observations_of(model, dataset), Resolution(numerics.tolerance))
