"""Measurements as the kernels read them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from odecomp.arrays import Ints
from odecomp.data import Dataset, Rows
from odecomp.language.model import Model
from odecomp.likelihood.density import Measurements
from odecomp.solver.program import OutputTimes
from odecomp.solver.solver import output_times

#: A segment with no more rows than this is never condensed or thinned.
MANY_ROWS = 2000


@dataclass(frozen=True)
class Observations:
    rows: Rows
    measurements: Measurements
    segments: int

    @cached_property
    def times(self) -> OutputTimes:
        return output_times(self.rows, self.segments)

    @property
    def crowded(self) -> bool:
        return bool(np.diff(self.times.first).max() > MANY_ROWS)

    @property
    def measured(self) -> float:
        """The number of measurements that are not censored, but at least 1."""
        return max(float(self.measurements.weight[self.measurements.censored == 0].sum()), 1.0)

    def take(self, index: Ints) -> "Observations":
        rows = Rows(*(getattr(self.rows, field.name)[index] for field in fields(Rows)))
        return Observations(
            rows, Measurements._make(a[index] for a in self.measurements), self.segments
        )

    def thinned(self) -> "Observations":
        """About MANY_ROWS rows a segment, irregularly spaced so that no period hides."""
        pair = self.rows.segment * (self.measurements.observation.max() + 1)
        pair += self.measurements.observation
        share = MANY_ROWS / 2 / np.bincount(pair)[pair]
        return self.take(np.flatnonzero(np.random.default_rng(0).random(len(pair)) < share))

    def weightless(self) -> "Observations":
        none = np.zeros(len(self.rows.time))
        measured = self.measurements._replace(weight=none, freedom=none, spread=none)
        return replace(self, measurements=measured)

    def spending(self, freedom: float) -> "Observations":
        """With the noise's degrees of freedom lowered by so many, as in RSS / (n - p)."""
        weight = self.measurements.weight
        left = weight * (1 - freedom / self.measured)
        return replace(self, measurements=self.measurements._replace(freedom=left))


def observations_of(model: Model, dataset: Dataset) -> Observations:
    observed = dataset.observed
    which = np.array(observed.observation, np.int64)
    value, constant = np.array(observed.value, float), np.zeros(len(which))
    for i, observation in enumerate(model.observations):
        own, family = which == i, observation.distribution
        value[own], constant[own] = family.link(y := value[own]), family.log_slope(y)
    ones = np.ones(len(value))
    measurements = Measurements(
        observation=which,
        censored=np.array(observed.censored, np.int64),
        value=value,
        weight=ones,
        freedom=ones,
        spread=np.zeros(len(value)),
        constant=constant,
    )
    return Observations(observed, measurements, len(dataset.segments.start))
