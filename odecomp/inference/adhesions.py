"""Which equations get slack, and the optima once they have it.

The misfit test is the switch. An equation that passes it keeps a prior far above its threshold,
where the likelihood is that of the exact ODE, so its slack need not be computed.
"""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.checks.misfit import DOUBT, ode_misfit, score_test
from odecomp.inference.checks.noise import noise_misfit
from odecomp.inference.checks.residuals import residuals_of
from odecomp.inference.outcome import Finding
from odecomp.inference.parameters.coordinates import NumericPrior
from odecomp.inference.parameters.unknowns import adhesion_coordinate, written_prior
from odecomp.inference.solution import Solution
from odecomp.likelihood.adhesion import (
    LEVELS,
    TIGHT,
    refined_slack,
    thresholds,
)
from odecomp.likelihood.loosening import has_closed_form
from odecomp.likelihood.observe import LOG_DENSITY
from odecomp.likelihood.profiling.marginalise import FREEDOM
from odecomp.parameters import adhesion_name

#: The default prior is exponential, as Jaeger and Lambert's, with this many thresholds for a mean.
DEFAULT_MEAN = 1e5

#: A rejected equation's prior is lognormal instead, with a standard deviation of a factor of 30.
_LOOSE_SD = float(np.log(30))
#: With slack, noise stays above this share of what it is without.
_LEAST_NOISE = 2e-3


@dataclass(frozen=True)
class Adhered:
    solution: Solution
    #: The adhesions that are estimated but too tight to matter, with their priors.
    idle: dict[str, NumericPrior]
    #: On the equations and the noise.
    findings: tuple[Finding, ...] = ()


def with_adhesions(exact: Solution, mode: str) -> Adhered:
    """`mode` is "estimate", "exact" or "bic", for the adhesions that the model does not state."""
    if exact.progress.interrupted:
        return Adhered(exact, {})
    model, residuals = exact.likelihood.model, residuals_of(exact)
    states, verdict = model.states, score_test(residuals)
    written = {s: b for s in states if (b := written_prior(model.priors.get(adhesion_name(s))))}
    unstated = [state for state in states if state not in {**model.adhesion, **written}]
    if mode == "exact" and len(unstated) == len(states):
        rejected = [states[k] for k in verdict.rejected(list(range(len(states))), [])]
        return Adhered(exact, {}, tuple(ode_misfit(rejected, False) or noise_misfit(residuals)))

    adjoint = residuals.adjoint
    threshold = dict(zip(states, thresholds(adjoint, residuals.details).tolist(), strict=True))
    free = [k for k, s in enumerate(states) if model.adhesion.get(s, 0) < threshold[s]]
    stated = [k for k in free if states[k] not in unstated]
    failed = [states[k] for k in verdict.rejected(free, stated)]
    rejected = [state for state in failed if state not in model.adhesion]
    # A written prior is weighed in full unless it, and the data, leave no doubt.
    doubted = [states[k] for k in stated if verdict.rejected([k], [], DOUBT)]
    doubted += [
        s for s, prior in written.items() if not prior.from_normal(-2.5) > 10 * threshold[s]
    ]
    loosened = [s for s in written if s in doubted]
    loosened += [s for s in rejected if s in unstated and mode == "estimate"]

    priors = {
        s: NumericPrior("exponential", (1 / (DEFAULT_MEAN * threshold[s]),)) for s in unstated
    }
    any_stated = len(unstated) < len(states)
    rough = bool(loosened) and not any_stated
    loosening = _Loosening(exact, threshold, adjoint.levels, priors | written, any_stated, rough)
    # Noise that has swallowed the misfit makes the scoring step fall short, by a decade or so.
    first = dict(zip(states, verdict.adhesion / 10, strict=True))
    starts = {s: float(first[s] if 0 < first[s] < threshold[s] else threshold[s]) for s in loosened}
    for state in set(starts) - set(written):
        loosening.priors[state] = NumericPrior("lognormal", (np.log(starts[state]), _LOOSE_SD))
    estimated = list(loosening.priors if mode == "estimate" else written)
    needed = [s for s in estimated if s in starts or not exact.space.density]
    needed += [s for s in written if s not in needed and loosening.closed_form]
    if mode == "bic":
        solution = loosening.by_bic(needed, unstated)
    else:
        solution = loosening.optimised(needed, starts)
    idle = {adhesion_name(s): loosening.priors[s] for s in estimated if s not in needed}
    allowed = mode != "exact" or set(rejected) <= set(written)
    # The exact curves' residuals say nothing of the noise where an equation has a reason for slack.
    slack = failed or loosened or any(states[k] in model.adhesion for k in free)
    findings = ode_misfit(rejected, allowed) if slack else noise_misfit(residuals)
    return Adhered(solution, idle, tuple(findings))


@dataclass(frozen=True)
class _Loosening:
    exact: Solution
    threshold: dict[str, float]
    levels: tuple[float, ...]
    priors: dict[str, NumericPrior]
    stated: bool
    rough: bool

    @property
    def closed_form(self) -> bool:
        return self.stated and has_closed_form(self.exact.likelihood)

    def _loose(self, estimated: list[str], fixed: dict[str, float]) -> Solution:
        """With slack, and each estimated adhesion at the top of its prior."""
        exact = self.exact
        fixed = {**exact.likelihood.model.adhesion, **fixed}
        if not (estimated or fixed):
            return exact
        coordinates = []
        for state in estimated:
            usual = np.nan_to_num(self.priors[state].from_normal(0.3), nan=self.threshold[state])
            coordinates.append(
                adhesion_coordinate(adhesion_name(state), float(usual), self.priors[state])
            )
        # Slack can take over from the noise altogether, and the factors then lose their digits.
        values = exact.space.slopes(exact.best)[0]
        floors = {
            c.name: {"floor": _LEAST_NOISE * value}
            for c, value in zip(exact.space.coordinates, values, strict=True)
            if c.role == "noise" and c.lower == 0 and not exact.space.density
        }
        space = replace(
            exact.space,
            coordinates=(*exact.space.changed(floors).coordinates, *coordinates),
            fixed={**exact.space.fixed, **{adhesion_name(s): value for s, value in fixed.items()}},
        )
        # Beside a very loose equation, a tighter one would cost the derivatives their digits.
        tight = 1.0 if self.rough else TIGHT
        tightest = tuple(tight * threshold for threshold in self.threshold.values())
        numerics = replace(
            exact.numerics,
            tightest=tightest,
            about_solution=not self.closed_form,
            levels=self.levels,
            rough=self.rough,
        )
        return replace(exact.over(space), numerics=numerics)

    def _optimise(self, loose: Solution, points: Floats) -> Solution:
        """The slack's knots must suit the loosest start, and then the optimum."""
        for _ in range(3):
            values = self.exact.values()
            named = loose.space.values(points)
            adhesions = {
                n: np.min(named[n]) for n in map(adhesion_name, self.threshold) if n in named
            }
            likelihood, numerics = refined_slack(
                self.exact.likelihood, loose.numerics, {**values, **adhesions}
            )
            if loose.likelihood.slack and numerics == loose.numerics:
                break
            loose = replace(loose.given(likelihood), numerics=numerics).polished(points)
            points = loose.optima.point
        return loose

    def optimised(self, estimated: list[str], starts: dict[str, float]) -> Solution:
        """From the exact optima at the priors' tops. A written one may have a loose optimum too."""
        loose = self._loose(estimated, {})
        if loose is self.exact:
            return loose
        written = [state for state in starts if self.priors[state].written]
        choices = [[state] for state in written[:6]] + [written] * (len(written) > 1)
        loosened = [
            loose.space.locate({adhesion_name(s): starts[s] for s in chosen}, loose.best[None])
            for chosen in choices
        ]
        return self._optimise(loose, np.concatenate([loose.optima.point, *loosened]))

    def by_bic(self, estimated: list[str], chosen: list[str]) -> Solution:
        """Jaeger and Lambert's FGPE: the level on a grid with the least BIC."""
        best, least = self.exact, np.inf
        for level in (TIGHT, *LEVELS):
            loose = self._loose(
                estimated, {state: level * self.threshold[state] for state in chosen}
            )
            loose = self._optimise(loose, loose.optima.point[:1])
            values = loose.values()
            nudged = {n: values[n] * np.exp([0, 0.01]) for n in map(adhesion_name, chosen)}
            found = loose.likelihood.evaluate({**values, **nudged}, 2, details=True)
            freedom = -np.diff(found.profile.totals[FREEDOM].sum(axis=0))[0] / 0.01
            rows = loose.likelihood.observations.measurements.weight.sum()
            bic = np.log(rows) * freedom - 2 * found.details[LOG_DENSITY, :, 0].sum()
            if freedom > rows / 2:  # near interpolation the likelihood, and so BIC, has no bound
                break
            if bic < least - 0.01:
                best, least = loose, bic
        return best
