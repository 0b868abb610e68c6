"""The target where all unknowns are shared: one series, or several subjects pooled."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.target import Quadratic
from odecomp.inference.parameters.effects import Effects
from odecomp.inference.parameters.space import Space
from odecomp.inference.targets.base import ModelTarget
from odecomp.likelihood.derivatives import Expansion, cells_of, expand
from odecomp.likelihood.likelihood import Likelihood
from odecomp.numerics.batches import parts
from odecomp.solver.solver import Resolution

_MOST_CELLS = 30_000


@dataclass(frozen=True)
class SeriesTarget(ModelTarget):
    @staticmethod
    def of(likelihood: Likelihood, space: Space) -> "SeriesTarget":
        return SeriesTarget(likelihood, space, Effects.none(likelihood.dataset.subjects))

    def log_density(self, points: Floats) -> Floats:
        return self.log_density_and_work(points)[0]

    def log_density_and_work(self, points: Floats) -> tuple[Floats, float]:
        values, prior = self.space.evaluate(points)
        totals, work = [], 0.0
        for part in self.likelihood.parts(values, len(points)):
            totals.append(part.log_likelihood.sum(axis=0))
            work += part.work
        return prior + np.concatenate(totals), work

    def values_at(self, point: Floats) -> dict[str, Any]:
        return self.space.values(point[None])

    def log_likelihood(self, point: Floats) -> float:
        finer = Resolution(max(self.likelihood.resolution.tolerance / 100, 1e-13))
        whole = self.likelihood.spending(0).at(finer)
        return float(whole.log_likelihood(self.values_at(point), 1).sum())

    def spending(self, freedom: float) -> Self:
        return self.given(self.likelihood.spending(freedom))

    def misfit(self, points: Floats) -> Quadratic:
        each = cells_of(self.likelihood, self.space.size)
        found = (self.expansion(points[part]) for part in parts(len(points), each, _MOST_CELLS))
        return Quadratic.joined(
            [Quadratic(f.value[0], f.gradient[0], f.information[0], f.work) for f in found]
        )

    def expansion(self, points: Floats, splines: Floats | None = None) -> Expansion:
        def near(offsets: Floats) -> dict[str, Any]:
            return self.space.values((points[:, None] + offsets).reshape(-1, self.space.size))

        room = self.box.upper - points
        return expand(self.likelihood, near, len(points), self.driving, None, splines, room)
