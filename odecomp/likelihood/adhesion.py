"""How tight an adhesion must be before the data cannot tell it from the exact ODE."""

from dataclasses import replace

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.language.model import Model
from odecomp.likelihood.adjoint import Adjoint
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import (
    ROUGH,
    ROUGH_ORDER,
    chosen_knots,
    row_times,
    tied_slack,
    with_slack,
)
from odecomp.likelihood.numerics import Numerics
from odecomp.likelihood.observe import LOCATION, ON_LOCATION
from odecomp.parameters import adhesion_name
from odecomp.solver.batch import Values

#: An adhesion this many times the threshold moves the log likelihood by about 1e-4.
TIGHT = 1e4
#: Loose adhesions to try, in thresholds.
LEVELS = 10.0 ** -np.arange(8)

#: Random signs for Hutchinson's estimate of a trace, which is then good to a quarter.
_PROBES = 32
#: Stands for infinity, which a saved result's JSON cannot hold.
_NO_LEVEL = 1e300
_MOST_SPLITS = 16
#: What finer knots may change: in all, and for rough slack in each subject.
_NATS, _ROUGH_NATS = 0.01, 0.5


def relative_levels(model: Model, at_rows: Floats) -> tuple[float, ...]:
    """`Slack.levels`, for the states with no stated adhesion whose noise follows their size,
    and then for the unmeasured ones too, lest theirs be so much tighter as to cost all digits.

    Slack of one size that suits such a state's tail would be nothing at its peak. Each level is
    the state's least value at the rows, so the adhesion is the tightest along the curve.
    """
    logs = [log for o in model.observations for log in o.location.atoms(sympy.log)]
    parts = [*logs, *(observation.scale for observation in model.observations)]
    stated = {*model.adhesion, *(s for s in model.states if adhesion_name(s) in model.priors)}
    follows = {symbol.name for part in parts for symbol in part.free_symbols}
    if (follows - stated).isdisjoint(model.states):
        return ()
    steady = {symbol.name for o in model.observations for symbol in o.location.free_symbols}
    relative = [s not in stated | (steady - follows) for s in model.states]
    curves = np.abs(np.nan_to_num(at_rows))
    least = np.where(curves > 0, curves, np.inf).min(axis=0, initial=np.inf)
    levels = np.maximum(least, 1e-6 * curves.max(axis=0, initial=0))
    return tuple(np.where(relative, np.minimum(levels, _NO_LEVEL), _NO_LEVEL).tolist())


def rough_slack(
    likelihood: Likelihood, values: Values, levels: tuple[float, ...] = ()
) -> Likelihood:
    """Coarse slack, linearised once about the exact curves: enough to see what loosening gains."""
    d = likelihood.solver.program.states
    knots = chosen_knots(likelihood.solver, values, ROUGH)
    wanted = np.concatenate([row_times(likelihood.observations, max(8, 60 // d)), knots])
    slack = tied_slack(likelihood, wanted, ROUGH_ORDER, None, levels=levels)
    return likelihood.loosened(replace(slack, steps=1))


def thresholds(adjoint: Adjoint, details: Floats) -> Floats:
    """For each equation, the adhesion at which its slack spends one degree of freedom.

    That is tr(W K), for the rows' information W and the `adjoint`'s K. It measures the slack
    against the noise in whatever units, through growth, decay and unobserved states. `details` are
    those of the exact curves.
    """
    with np.errstate(all="ignore"):
        information = np.nan_to_num(details[ON_LOCATION], posinf=0)
        signal = np.nan_to_num(information * details[LOCATION] ** 2 + 1, nan=1, posinf=1).sum()
        signs = np.random.default_rng(0).integers(2, size=(len(information), _PROBES)) * 2.0 - 1
        trace = adjoint.energies(np.sqrt(information)[:, None] * signs).sum(axis=0).mean(axis=1)
    # Where the data see little or nothing of a state, its slack is judged by its own size.
    segments = adjoint.likelihood.dataset.segments
    span = (segments.end - segments.start).mean() or 1.0
    sizes = np.abs(np.nan_to_num(adjoint.path.at_nodes, posinf=0, neginf=0)).max(axis=0)
    sizes = np.minimum(np.where(sizes > 1e-100, sizes, 1.0), adjoint.levels or np.inf)
    return np.maximum(np.nan_to_num(trace, posinf=0), span * min(signal, 100) / sizes**2)


def likeliest(
    loose: Likelihood, values: Values, threshold: Floats, state: int
) -> tuple[float, float]:
    """The best of `LEVELS` for one equation with all else held: its adhesion and likelihood."""
    trial = np.outer(threshold, np.full(len(LEVELS), TIGHT))
    trial[state] = threshold[state] * LEVELS
    named = dict(zip(map(adhesion_name, loose.model.states), trial, strict=True))
    logs = loose.log_likelihood({**values, **named}, len(LEVELS)).sum(axis=0)
    return float(trial[state, logs.argmax()]), float(logs.max())


def refined_slack(
    likelihood: Likelihood, numerics: Numerics, values: Values
) -> tuple[Likelihood, Numerics]:
    """Slack whose knots, if they are chosen, are split until that hardly moves the likelihood."""
    loose = with_slack(likelihood, numerics, values)
    while numerics.knots is None and numerics.splits < _MOST_SPLITS:
        finer = replace(numerics, splits=2 * numerics.splits)
        other = with_slack(likelihood, finer, values)
        gaps = other.log_likelihood(values, 1) - loose.log_likelihood(values, 1)
        allowed = _ROUGH_NATS * np.sqrt(len(gaps)) if numerics.rough else _NATS
        if not np.sqrt(np.square(gaps).sum()) > allowed:
            break
        loose, numerics = other, finer
    return loose, numerics
