"""How tight an adhesion must be before the data cannot tell it from the exact ODE."""

from dataclasses import replace

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.data import LATE
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import chosen_knots, row_times, tied_slack, with_slack
from odecomp.likelihood.numerics import Numerics
from odecomp.likelihood.observe import LOCATION, ON_LOCATION
from odecomp.likelihood.profiling.marginalise import FREEDOM
from odecomp.parameters import adhesion_name
from odecomp.solver.batch import Values
from odecomp.solver.program import OutputTimes
from odecomp.solver.solver import Resolution

#: An adhesion this many times the threshold moves the log likelihood by about 1e-4.
TIGHT = 1e4

_ROUNDS = 5
#: Stands for infinity, which a saved result's JSON cannot hold.
_NO_LEVEL = 1e300
_MOST_SPLITS = 16


def relative_levels(likelihood: Likelihood, values: Values) -> tuple[float, ...]:
    """`Slack.levels`, for the states with no stated adhesion whose noise follows their size.

    Slack of one size that suits such a state's tail would be nothing at its peak. Each level is
    the state's least value at the rows, so the adhesion is the tightest along the curve.
    """
    model = likelihood.model
    logs = [log for o in model.observations for log in o.location.atoms(sympy.log)]
    parts = [*logs, *(observation.scale for observation in model.observations)]
    stated = {*model.adhesion, *(s for s in model.states if adhesion_name(s) in model.priors)}
    relative = [
        s not in stated and any(p.has(sympy.Symbol(s)) for p in parts) for s in model.states
    ]
    if not any(relative):
        return ()
    curves = np.abs(np.nan_to_num(likelihood.exact().states(values)))
    least = np.where(curves > 0, curves, np.inf).min(axis=0, initial=np.inf)
    levels = np.maximum(least, 1e-6 * curves.max(axis=0, initial=0))
    return tuple(np.where(relative, np.minimum(levels, _NO_LEVEL), _NO_LEVEL).tolist())


def rough_slack(
    likelihood: Likelihood, values: Values, levels: tuple[float, ...] = ()
) -> Likelihood:
    """Coarse slack, linearised once about the exact curves: enough to see what loosening gains."""
    d = likelihood.solver.program.states
    knots = chosen_knots(likelihood.solver, values, Resolution(1e-3))
    wanted = np.concatenate([row_times(likelihood.observations, max(8, 60 // d)), knots])
    slack = tied_slack(likelihood, wanted, 3, None, levels=levels)
    return likelihood.loosened(replace(slack, steps=1))


def thresholds(rough: Likelihood, values: Values, details: Floats) -> Floats:
    """For each equation, the adhesion at which its slack spends one degree of freedom.

    The gap between the two log determinants falls as threshold / adhesion. That measures the
    slack against the noise in whatever units, through growth, decay and unobserved states.
    `details` are those of the exact curves.
    """
    states = rough.model.states
    with np.errstate(all="ignore"):
        information, location = details[ON_LOCATION], details[LOCATION]
        signal = np.nansum(np.where(np.isfinite(location), information * location**2 + 1, 1))
    segments = rough.dataset.segments
    span = (segments.end - segments.start).mean() or 1.0
    assert rough.slack is not None
    sizes = np.minimum(_sizes(rough, values), rough.slack.levels or np.inf)
    gamma = span * signal / sizes**2
    # Where the data see little or nothing of a state, its slack is judged by its own size.
    least = gamma * min(100 / signal, 1)
    for _ in range(_ROUNDS):
        trial = gamma[:, None] * np.where(np.eye(len(states)), 1.0, TIGHT)
        named = dict(zip(map(adhesion_name, states), trial, strict=True))
        freedom = rough.totals({**values, **named}, len(states))[FREEDOM]
        freedom = np.nan_to_num(freedom, nan=1.0).clip(1e-3, 14)
        gamma = np.maximum(gamma * np.expm1(freedom), least)
        if (((freedom > 1e-2) | (gamma == least)) & (freedom < 3)).all():
            break
    return gamma


def _sizes(rough: Likelihood, values: Values) -> Floats:
    """Each state's largest value, for a batch of one; 1 where that is 0."""
    assert rough.slack is not None
    solver, knots = rough.solver, rough.slack.splines.points
    first = np.searchsorted(knots.real, np.arange(len(solver.segments) + 1))
    after_doses = OutputTimes(first, knots.imag.copy(), np.full(len(knots), LATE), np.empty((0, 0)))
    curves = solver.solve(solver.batch(values, 1), after_doses, Resolution(1e-3)).curves
    sizes = np.abs(np.nan_to_num(curves[0, :, :, 0], posinf=0, neginf=0)).max(axis=0)
    return np.where(sizes > 1e-100, sizes, 1.0)


def refined_slack(
    likelihood: Likelihood, numerics: Numerics, values: Values
) -> tuple[Likelihood, Numerics]:
    """Slack whose knots, if they are chosen, are split until that hardly moves the likelihood."""
    loose = with_slack(likelihood, numerics, values)
    while numerics.knots is None and numerics.splits < _MOST_SPLITS:
        finer = replace(numerics, splits=2 * numerics.splits)
        other = with_slack(likelihood, finer, values)
        gaps = other.log_likelihood(values, 1) - loose.log_likelihood(values, 1)
        if not np.sqrt(np.square(gaps).sum()) > 0.01:
            break
        loose, numerics = other, finer
    return loose, numerics
