"""Which equations get slack, and the optima once they have it.

The misfit test is the switch. An equation that passes it keeps a prior far above its threshold,
where the likelihood is that of the exact ODE, so its slack need not be computed.
"""

from dataclasses import dataclass

import numpy as np

from odecomp.inference.checks.misfit import DOUBT, Verdict, drifting, ode_misfit, score_test
from odecomp.inference.checks.noise import noise_misfit
from odecomp.inference.checks.residuals import Residuals, residuals_of
from odecomp.inference.loosening import Loosening
from odecomp.inference.outcome import Finding
from odecomp.inference.parameters.coordinates import NumericPrior
from odecomp.inference.parameters.unknowns import written_prior
from odecomp.inference.solution import Solution
from odecomp.likelihood.adhesion import thresholds
from odecomp.likelihood.loosening import has_room
from odecomp.parameters import adhesion_name

#: The default prior is exponential, as Jaeger and Lambert's, with this many thresholds for a mean.
DEFAULT_MEAN = 1e5


@dataclass(frozen=True)
class Adhered:
    solution: Solution
    #: The adhesions that are estimated but too tight to matter, with their priors.
    idle: dict[str, NumericPrior]
    #: On the equations, or else on the noise.
    findings: tuple[Finding, ...] = ()


def with_adhesions(exact: Solution, mode: str) -> Adhered:
    """`mode` is "estimate", "exact" or "bic", for the adhesions that the model does not state."""
    if exact.progress.interrupted:
        return Adhered(exact, {})
    model, residuals = exact.likelihood.model, residuals_of(exact)
    states, verdict = model.states, score_test(residuals)
    written = {s: b for s in states if (b := written_prior(model.priors.get(adhesion_name(s))))}
    stated, roomy = {**model.adhesion, **written}, has_room(exact.likelihood)
    if not stated and (mode == "exact" or not roomy):
        findings = ode_misfit(verdict.rejected(states), False, roomy) or noise_misfit(residuals)
        return Adhered(exact, {}, tuple(findings))

    loosening = _loosening(exact, residuals, written)
    threshold, unstated = loosening.threshold, [s for s in states if s not in stated]
    # A loose adhesion that the model fixes already answers for a misfit.
    loose = [s for s, gamma in model.adhesion.items() if gamma < threshold[s]]
    failed = verdict.rejected([*written, *loose, *unstated], [*written, *loose])
    rejected = [state for state in failed if state not in loose]
    # A written prior is weighed in full, unless it and the data leave no doubt that it is tight.
    starts = {
        s: _start(verdict, threshold, s)
        for s, prior in written.items()
        if verdict.rejected([s], level=DOUBT) or not prior.from_normal(-2.5) > 10 * threshold[s]
    }
    estimated = [s for s in loosening.priors if s in written or mode == "estimate"]
    always = estimated if not exact.space.density else list(written) * loosening.closed_form
    if mode == "bic":
        solution = loosening.by_bic(always, unstated)
        if not failed and any(
            solution.space.fixed.get(adhesion_name(s), np.inf) <= threshold[s] for s in unstated
        ):
            rejected = verdict.ranked(unstated)[:1]
    while mode != "bic":
        freed = {s: _start(verdict, threshold, s) for s in rejected if s in unstated}
        loosening = loosening.freeing(freed if mode == "estimate" else {})
        needed = [s for s in estimated if s in {*always, *starts, *freed}]
        solution = loosening.optimised(needed, starts)
        # Only a refit can tell a second wrong equation from the effects of the first.
        left = [s for s in unstated if s not in rejected]
        if not (loosening.rough and (more := verdict.ranked(drifting(solution, verdict, left)))):
            break
        rejected.append(more[0])

    names = solution.space.names
    idle = {n: loosening.priors[s] for s in estimated if (n := adhesion_name(s)) not in names}
    findings = ode_misfit(rejected, mode != "exact" or set(rejected) <= set(written))
    # Where an equation has cause for slack, the exact curves' residuals say nothing of the noise.
    return Adhered(
        solution, idle, tuple(findings if rejected or loose or starts else noise_misfit(residuals))
    )


def _loosening(
    exact: Solution, residuals: Residuals, written: dict[str, NumericPrior]
) -> Loosening:
    model, adjoint = exact.likelihood.model, residuals.adjoint
    found = thresholds(adjoint, residuals.details).tolist()
    threshold = dict(zip(model.states, found, strict=True))
    priors = {
        state: NumericPrior("exponential", (1 / (DEFAULT_MEAN * threshold[state]),))
        for state in model.states
        if state not in model.adhesion
    }
    stated = bool(model.adhesion or written)
    return Loosening(exact, threshold, adjoint.levels, priors | written, stated)


def _start(verdict: Verdict, threshold: dict[str, float], state: str) -> float:
    step = verdict.adhesion[state]
    return step if 0 < step < threshold[state] else threshold[state]
