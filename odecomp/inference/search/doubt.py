"""What an optimum itself says of the chance that there is a better one."""

from functools import lru_cache

import numpy as np
import sympy

from odecomp.engines.optimise.multistart import Doubt
from odecomp.engines.optimise.trust_region import Minima
from odecomp.inference.targets.base import ModelTarget
from odecomp.language.derivatives import jacobian_entries
from odecomp.language.functions import Comparison
from odecomp.language.model import Model, Prior
from odecomp.likelihood.observe import LOCATION
from odecomp.likelihood.residuals import in_noise_units, serial_correlations
from odecomp.numerics.covariance import inverse
from odecomp.solver.solver import Resolution

#: A curve that leaves more of the data's variance than this may have missed an oscillation, whose
#: sparse rows look like noise.
_UNEXPLAINED = 0.3
#: A bound on the chance that normal noise has a row so far out that it raises doubt.
_RARE = 1e-3
#: In nats. Beyond it the curve is chaotic, and its error is no guide to that of others.
_MOST_BLUR = 10.0


def judge(target: ModelTarget, pooled: bool, optima: Minima) -> tuple[Doubt, float]:
    """Also the solver's error in the best value, which very precise data make large."""
    doubt = _doubt(target, pooled, optima)
    if doubt < Doubt.MUCH:
        return doubt, 0.0
    finer = Resolution(target.likelihood.resolution.tolerance / 100)
    error = (
        target.given(target.likelihood.at(finer)).log_density(optima.point[:1]) + optima.value[0]
    )
    return doubt, float(min(2 * abs(error[0]), _MOST_BLUR)) if np.isfinite(error[0]) else 0.0


def _doubt(target: ModelTarget, pooled: bool, optima: Minima) -> Doubt:
    """If subjects that differ are `pooled`, their residuals are serial at any optimum."""
    if is_regression(target) and optima.converged[0]:
        return Doubt.NONE
    if pooled:
        return Doubt.LITTLE
    if not _explains(target, optima):
        return Doubt.MUCH
    (lower, upper), own = target.box, slice(len(target.space.coordinates))
    inside = ((lower < optima.point[0]) & (optima.point[0] < upper)).all()
    sharp = (np.diag(inverse(optima.curvature[0]))[own] < 1).all()
    return Doubt.LITTLE if inside and sharp else Doubt.MUCH


def _explains(target: ModelTarget, optima: Minima) -> bool:
    """Whether the residuals look like the noise: as small, with no outlier and no drift."""
    observations = target.likelihood.observations
    details = target.likelihood.details(target.values_at(optima.point[0]))
    measured = observations.measurements.value
    if np.nanmean(np.square(measured - details[LOCATION])) > _UNEXPLAINED * measured.var():
        return False
    squares = np.square(in_noise_units(details))
    if np.nanmean(squares) > 1 + 3 * np.sqrt(2 / len(measured)):
        return False
    # An event on the wrong side of one row misses only that row, by what chance never gives.
    if np.nanmax(squares) > 2 * np.log(len(measured) / _RARE):
        return False
    correlations, errors = serial_correlations(observations, details)
    # Of many observations, one or another drifts by chance.
    allowed = np.minimum(2.5 * errors, 0.5) * np.sqrt(1 + np.log(max(len(errors) / 3, 1)) / 3)
    return bool((correlations <= allowed).all())


def is_regression(target: ModelTarget) -> bool:
    """Whether the measurements are linear in all unknowns together, which leaves one optimum."""
    return target.likelihood.solver.kernel.gaussian and _is_jointly_linear(target.model)


@lru_cache(maxsize=128)
def _is_jointly_linear(model: Model) -> bool:
    starts = [value for value in model.initial.values() if not isinstance(value, Prior)]
    parts = [*model.rhs, *starts, *(observation.location for observation in model.observations)]
    names = [*model.states, *model.parameters, *model.functions]
    steep = [slope for *_, slope in jacobian_entries(parts, names)]
    steep += [jump for part in parts for jump in part.atoms(Comparison)]
    unknowns = set(map(sympy.Symbol, names))
    return not any(model.modifiers.values()) and all(
        unknowns.isdisjoint(e.free_symbols) for e in steep
    )
