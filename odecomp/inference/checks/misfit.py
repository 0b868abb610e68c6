"""A first look, with the parameters held, at what loosening each equation would gain."""

from dataclasses import dataclass

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.inference.checks.findings import listed
from odecomp.inference.outcome import Finding
from odecomp.inference.parameters.coordinates import NumericPrior
from odecomp.likelihood.adhesion import TIGHT
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.observe import LOG_DENSITY
from odecomp.likelihood.profiling.marginalise import FREEDOM, MARGINAL
from odecomp.likelihood.residuals import row_squares, serial_correlations
from odecomp.parameters import adhesion_name
from odecomp.solver.batch import Values

#: Adhesions, in thresholds.
LEVELS = 10.0 ** np.arange(0, -7, -1)
#: The posterior mass that may be misplaced by treating an equation as exact.
NEGLIGIBLE = 0.005
#: A gain in nats that noise seldom gives. Refitting the parameters can add any amount to it.
MARGIN = 4.0

#: Nats gained by serially correlated noise, which slack about matches. Chance gives so many once in
#: 100,000 times, which are the default prior's odds against a loose equation.
_EVIDENT = 9.1


@dataclass(frozen=True)
class Scan:
    #: The equations whose slack may matter, each with a loose adhesion to start from.
    starts: dict[str, float]
    #: The equations that the data reject even without a refit.
    evident: tuple[str, ...] = ()


def scan(
    rough: Likelihood,
    values: Values,
    details: Floats,
    threshold: dict[str, float],
    priors: dict[str, NumericPrior],
    free_noise: bool,
) -> Scan:
    """`details` are those of the exact curves."""
    model = rough.model
    # Held parameters hide a misfit that they have bent to absorb, but the residuals still drift.
    correlations, errors = serial_correlations(rough.observations, details)
    # The more equations, the greater is the best gain that chance gives.
    rare = MARGIN + np.log(len(threshold))
    drifting = bool((correlations > np.sqrt(2 * rare) * errors).any())

    starts, odds = {}, {}
    table = _gains(rough, values, details, threshold, list(priors), free_noise)
    for (state, prior), gains in zip(priors.items(), table, strict=True):
        gamma = threshold[state] * LEVELS
        log_prior = prior.log_density(gamma, False) + np.log(gamma * np.log(10))
        posterior = np.nan_to_num(log_prior + gains, nan=-np.inf)
        misplaced = np.nansum(np.exp(log_prior) * np.abs(np.expm1(np.minimum(gains, MARGIN))))
        if drifting or gains.max() > rare:
            starts[state] = float(gamma[max(gains.argmax(), 2 * drifting)])
        elif misplaced > NEGLIGIBLE or not prior.from_normal(-2.5) > 10 * gamma[0]:
            starts[state] = float(gamma[posterior.argmax()])
        if posterior.max() > 0 and gains.max() > MARGIN:
            odds[state] = posterior.max()
    if odds:
        return Scan(starts, (max(odds, key=odds.__getitem__),))

    serial = -0.5 * np.log1p(-(correlations.clip(0, 0.999) ** 2)) / errors**2
    seen = [model.observations[i].location for i in np.flatnonzero(serial > _EVIDENT)]
    return Scan(starts, tuple(s for s in priors if any(x.has(sympy.Symbol(s)) for x in seen)))


def _gains(
    rough: Likelihood,
    values: Values,
    details: Floats,
    threshold: dict[str, float],
    scanned: list[str],
    free_noise: bool,
) -> Floats:
    """In log likelihood, as (scanned equation, level)."""
    states, count = list(threshold), len(scanned) * len(LEVELS)
    loosened = np.array([states.index(state) for state in scanned], np.int64).repeat(len(LEVELS))
    if not count:
        return np.empty((0, len(LEVELS)))
    factors = np.full((len(states), count), TIGHT)
    factors[loosened, np.arange(count)] = np.tile(LEVELS, len(scanned))
    named = {adhesion_name(s): threshold[s] * row for s, row in zip(states, factors, strict=True)}
    totals = rough.totals({**values, **named}, count)
    gain, freedom = totals[MARGINAL] - details[LOG_DENSITY].sum(), totals[FREEDOM]
    if free_noise and rough.gaussian:
        # Noise that the slack explains is no longer noise.
        squares = np.nansum(row_squares(rough.observations, details))
        explained = ((2 * gain + freedom) / squares).clip(None, 1 - 1e-12)
        gain = np.fmax(gain, -0.5 * (squares * np.log1p(-explained) + freedom))
    # Over hundreds of periods the factors can lose their digits, which is no evidence.
    return np.where(np.isfinite(gain), gain, -np.inf).reshape(-1, len(LEVELS))


def ode_misfit(states: tuple[str, ...], loosened: bool) -> list[Finding]:
    if not states:
        return []
    effect = (
        "The curves were allowed to depart from it, which widens the intervals."
        if loosened
        else 'The estimates assume it all the same; adhesion="estimate" would allow for the misfit.'
    )
    return [
        Finding(
            "ode-misfit",
            f"The data reject the equation for {listed(states)}: they depart from its solution "
            f"smoothly, by more than noise would. {effect} Look for a missing term or input, "
            "where the plot of the ODE residuals shows the departure.",
        )
    ]
