"""Which equations get slack, and the optima once they have it.

An adhesion far above its threshold leaves the likelihood that of the exact ODE. If a scan shows
that its posterior lies there, that posterior is its prior and the slack need not be computed.
"""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.checks.misfit import LEVELS, MARGIN, NEGLIGIBLE, Scan, ode_misfit, scan
from odecomp.inference.outcome import Finding
from odecomp.inference.parameters.coordinates import NumericPrior
from odecomp.inference.parameters.unknowns import adhesion_coordinate, written_prior
from odecomp.inference.refinement import signal_of
from odecomp.inference.solution import Solution
from odecomp.likelihood.adhesion import (
    TIGHT,
    refined_slack,
    relative_levels,
    rough_slack,
    thresholds,
)
from odecomp.likelihood.loosening import has_closed_form
from odecomp.likelihood.observe import LOG_DENSITY
from odecomp.likelihood.profiling.marginalise import FREEDOM
from odecomp.parameters import adhesion_name

#: The default prior is exponential, as Jaeger and Lambert's, with this many thresholds for a mean.
DEFAULT_MEAN = 1e5

#: With slack, noise stays above this share of what it is without.
_LEAST_NOISE = 2e-3
#: Above this signal-to-noise ratio for each row, the residuals are rounding error.
_NOISE_FREE = 1e7


@dataclass(frozen=True)
class Adhered:
    solution: Solution
    #: The adhesions that are estimated but too tight to matter, with their priors.
    idle: dict[str, NumericPrior]
    #: The equations that the data reject.
    rejected: tuple[str, ...] = ()

    @property
    def findings(self) -> list[Finding]:
        return ode_misfit(self.rejected, self.solution.likelihood.slack is not None)


def with_adhesions(exact: Solution, mode: str) -> Adhered:
    """`mode` is "estimate", "exact" or "bic", for the adhesions that the model does not state."""
    if exact.progress.interrupted:
        return Adhered(exact, {})
    model, values = exact.likelihood.model, exact.values()
    levels = relative_levels(exact.likelihood, values)
    rough, details = rough_slack(exact.likelihood, values, levels), exact.likelihood.details(values)
    threshold = dict(zip(model.states, thresholds(rough, values, details).tolist(), strict=True))
    written = {
        s: b for s in model.states if (b := written_prior(model.priors.get(adhesion_name(s))))
    }
    unstated = [state for state in model.states if state not in {**model.adhesion, **written}]
    priors = {
        s: NumericPrior("exponential", (1 / (DEFAULT_MEAN * threshold[s]),)) for s in unstated
    }
    priors |= written
    loosening = _Loosening(exact, threshold, levels, priors, bool(model.adhesion or written))

    found = Scan({})
    if signal_of(details) < _NOISE_FREE * np.sqrt(
        exact.likelihood.observations.measurements.weight.sum()
    ):
        found = scan(
            rough, values, details, threshold, priors, bool(exact.space.having("noise").any())
        )
    if mode == "exact" and not loosening.stated:
        # A refit with slack would cost a hundred times the fit, only to word a finding.
        return Adhered(exact, {}, found.evident)
    starts, sampling = found.starts, exact.space.density
    needed = (
        list(written)
        if loosening.closed_form or not sampling
        else [s for s in written if s in starts]
    )
    needed += unstated if mode == "estimate" and not sampling else []
    plain = loosening.optimised(needed, {s: starts[s] for s in needed if s in starts})
    trial = (
        loosening.optimised([*dict.fromkeys([*needed, *starts])], starts)
        if set(starts) - set(needed)
        else plain
    )
    share, rejected = loosening.verdict(trial)

    if mode == "bic":
        return Adhered(loosening.by_bic(needed, unstated), {}, rejected)
    solution = trial if mode == "estimate" and share > NEGLIGIBLE else plain
    estimated = priors if mode == "estimate" else written
    idle = {adhesion_name(s): prior for s, prior in estimated.items()}
    return Adhered(
        solution, {n: p for n, p in idle.items() if n not in solution.space.names}, rejected
    )


@dataclass(frozen=True)
class _Loosening:
    exact: Solution
    threshold: dict[str, float]
    levels: tuple[float, ...]
    priors: dict[str, NumericPrior]
    stated: bool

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
        tightest = tuple(TIGHT * threshold for threshold in self.threshold.values())
        numerics = replace(
            exact.numerics,
            tightest=tightest,
            about_solution=not self.closed_form,
            levels=self.levels,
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
        """From the exact optima, and with each equation of `starts` loosened, and all of them."""
        loose = self._loose(estimated, {})
        if loose is self.exact:
            return loose
        choices = [[state] for state in list(starts)[:6]] + [list(starts)] * (len(starts) > 1)
        loosened = [
            loose.space.locate({adhesion_name(s): starts[s] for s in chosen}, loose.best[None])
            for chosen in choices
        ]
        return self._optimise(loose, np.concatenate([loose.optima.point, *loosened]))

    def verdict(self, loose: Solution) -> tuple[float, tuple[str, ...]]:
        """The share of the posterior that is loose, and the equations rejected if most is."""
        values = loose.space.values(loose.optima.point)
        estimated = [state for state in self.priors if adhesion_name(state) in loose.space.names]
        if not estimated:
            return 0.0, ()
        ratios = np.array([values[adhesion_name(s)] / self.threshold[s] for s in estimated])
        # A loose optimum is narrower in log adhesion than the prior, and so has less mass.
        is_loose = (ratios < 1).any(axis=0)
        mass = np.exp(loose.optima.value[0] - loose.optima.value - 0.7 * is_loose)
        share = float(mass[is_loose].sum() / mass.sum())
        misfit = loose.target.misfit(loose.best[None])[0][0]
        gain = self.exact.target.misfit(self.exact.best[None])[0][0] - misfit
        rejected = [s for s, ratio in zip(estimated, ratios[:, 0], strict=True) if ratio < 1]
        return share, tuple(rejected) if share > 0.5 and gain > MARGIN else ()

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
