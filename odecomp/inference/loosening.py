"""The optima once some equations have slack."""

from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.parameters.coordinates import NumericPrior
from odecomp.inference.parameters.unknowns import adhesion_coordinate
from odecomp.inference.solution import Solution
from odecomp.likelihood.adhesion import LEVELS, TIGHT, refined_slack
from odecomp.likelihood.loosening import has_closed_form
from odecomp.likelihood.observe import LOG_DENSITY
from odecomp.likelihood.profiling.marginalise import FREEDOM
from odecomp.parameters import adhesion_name

#: With slack, noise stays above this share of what it is without.
_LEAST_NOISE = 2e-3
#: A rejected equation's prior is lognormal, with a standard deviation of a factor of 30.
_LOOSE_SD = float(np.log(30))


@dataclass(frozen=True)
class Loosening:
    exact: Solution
    threshold: dict[str, float]
    levels: tuple[float, ...]
    priors: dict[str, NumericPrior]
    #: The model states some adhesion, or its prior.
    stated: bool
    #: As in `Numerics`.
    rough: bool = False

    def freeing(self, starts: dict[str, float]) -> "Loosening":
        """With wide priors about these adhesions, which leave the posterior one mode."""
        wide = {s: NumericPrior("lognormal", (np.log(x), _LOOSE_SD)) for s, x in starts.items()}
        return replace(self, priors=self.priors | wide, rough=bool(wide) and not self.stated)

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
        """From the exact optima at the priors' tops, and with each of `starts`, and all of them."""
        loose = self._loose(estimated, {})
        if loose is self.exact:
            return loose
        choices = [[state] for state in list(starts)[:6]] + [list(starts)] * (len(starts) > 1)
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
