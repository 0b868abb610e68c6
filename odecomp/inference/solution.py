"""A fit's state between two stages: a target, its numerics, and its optima."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.engines.optimise.optima import distinct
from odecomp.engines.optimise.trust_region import Minima, minimise, settings
from odecomp.engines.progress import Progress
from odecomp.inference.outcome import Finding
from odecomp.inference.parameters.space import Space
from odecomp.inference.targets.base import ModelTarget
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.numerics import Numerics
from odecomp.numerics.covariance import inverse

#: Optima this many nats behind the best are of no interest.
BEHIND = 12.0

_TIE = 0.01
#: The nats left to gain at which polishing ends, by (for sampling, with a smooth target).
_GAINS = {(True, False): 0.03, (True, True): 1e-3, (False, False): 1e-4, (False, True): 1e-6}


@dataclass(frozen=True)
class Solution:
    target: ModelTarget
    numerics: Numerics
    #: Distinct, and with the one to report first.
    optima: Minima
    progress: Progress
    #: About the search, and about optima that have been set aside.
    findings: tuple[Finding, ...] = ()
    #: Of the unknowns that were profiled, whether the data leave each unbounded.
    unbounded: Mapping[str, bool] = field(default_factory=dict)
    #: The degrees of freedom spent, if there are unknown functions.
    statistics: Mapping[str, float] = field(default_factory=dict)

    @property
    def space(self) -> Space:
        return self.target.space

    @property
    def likelihood(self) -> Likelihood:
        return self.target.likelihood

    @property
    def best(self) -> Floats:
        return self.optima.point[0]

    def values(self) -> dict[str, Any]:
        """At the best optimum, with each subject's own."""
        return self.target.values_at(self.best)

    def errors(self) -> Floats:
        """The coordinates' standard errors at the best optimum."""
        return np.sqrt(np.abs(np.diag(inverse(self.optima.curvature[0]))))

    def over(self, space: Space) -> "Solution":
        """The same optima in other coordinates. Their curvatures are stale until polished."""
        optima = replace(self.optima, point=space.carried(self.space, self.optima.point))
        return replace(self, target=self.target.over(space), optima=optima)

    def given(self, likelihood: Likelihood, **numerics: Any) -> "Solution":
        target = self.target.given(likelihood)
        return replace(self, target=target, numerics=replace(self.numerics, **numerics))

    def of(self, target: ModelTarget) -> "Solution":
        return replace(self, target=target)

    def keeping(self, index: Any) -> "Solution":
        return replace(self, optima=self.optima.take(index))

    def noting(self, findings: list[Finding]) -> "Solution":
        return replace(self, findings=(*self.findings, *findings))

    def distances(self, start: Mapping[str, float]) -> Floats:
        """Of each optimum from the start, in the coordinates that it gives."""
        points = self.optima.point
        return np.abs(self.space.locate(start, points) - points).sum(axis=1).round(1)

    def preferring(self, start: Mapping[str, float], within: float = _TIE) -> "Solution":
        """Of optima that tie, first the one nearest the start, or else the one whose parameters
        are greatest in the order written. That puts absorption before elimination."""
        tied = np.flatnonzero(self.optima.value < self.optima.value[0] + within)
        if len(tied) < 2:
            return self
        keys = (*(-self.optima.point[tied].round(1).T[::-1]), self.distances(start)[tied])
        first = tied[np.lexsort(keys)[0]]
        return self.keeping([first, *(i for i in range(len(self.optima)) if i != first)])

    def polished(
        self,
        starts: Floats | None = None,
        free: Bools | None = None,
        iterations: int = 300,
        tolerance: float = 0,
    ) -> "Solution":
        """At the optima reached from `starts`, or else from the present ones.

        Only the `free` coordinates move. If the target is undefined at every start, so is the
        one optimum of the result.
        """
        target, space = self.target, self.space
        chosen = settings(tolerance or _GAINS[space.density, target.smooth], noise=target.noise)
        found = minimise(
            lambda points, _: target.quadratic(points),
            self.optima.point if starts is None else starts,
            target.box,
            chosen,
            iterations=iterations,
            free=space.free if free is None else free,
            behind=BEHIND,
            progress=self.progress,
        )
        # A start that stalled no more than the tolerable ahead of one that converged is no failure.
        reached = found.value[found.converged].min(initial=np.inf)
        found.converged[np.abs(found.value - reached) < chosen.tolerable] = True
        defined = np.isfinite(found.value).any()
        return replace(self, optima=distinct(found, BEHIND) if defined else found.take([0]))
