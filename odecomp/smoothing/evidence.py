"""Measurements as the kernels read them, and fewer rows that say the same."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data import Dataset, Rows
from odecomp.language.model import TIME, Model
from odecomp.smoothing.exact import moments_of
from odecomp.smoothing.kernels.density import NEGBINOMIAL, NORMAL, POISSON, Measurements
from odecomp.smoothing.kernels.program import Moments
from odecomp.smoothing.mesh import Keys, keys

#: A segment with no more rows than this is never condensed or thinned.
MANY_ROWS = 2000

_FAMILIES = {"normal": NORMAL, "lognormal": NORMAL, "poisson": POISSON, "negbinomial": NEGBINOMIAL}


@dataclass(frozen=True)
class Evidence:
    rows: Rows
    measurements: Measurements
    segments: int

    @cached_property
    def moments(self) -> Moments:
        return moments_of(self.rows, self.segments)

    @property
    def crowded(self) -> bool:
        return bool(np.diff(self.moments.first).max() > MANY_ROWS)

    @property
    def measured(self) -> float:
        """The number of measurements that are not censored, but at least 1."""
        return max(float(self.measurements.weight[self.measurements.censored == 0].sum()), 1.0)

    def take(self, index: Ints) -> "Evidence":
        rows = Rows(*(getattr(self.rows, field.name)[index] for field in fields(Rows)))
        return Evidence(
            rows, Measurements._make(a[index] for a in self.measurements), self.segments
        )

    def thinned(self) -> "Evidence":
        """About MANY_ROWS rows a segment, irregularly spaced so that no period hides."""
        pair = self.rows.segment * (self.measurements.observation.max() + 1)
        pair += self.measurements.observation
        share = MANY_ROWS / 2 / np.bincount(pair)[pair]
        return self.take(np.flatnonzero(np.random.default_rng(0).random(len(pair)) < share))

    def weightless(self) -> "Evidence":
        none = np.zeros(len(self.rows.time))
        measured = self.measurements._replace(weight=none, freedom=none, spread=none)
        return replace(self, measurements=measured)

    def spending(self, freedom: float) -> "Evidence":
        """With the noise's degrees of freedom lowered by so many, as in RSS / (n - p)."""
        weight = self.measurements.weight
        left = weight * (1 - freedom / self.measured)
        return replace(self, measurements=self.measurements._replace(freedom=left))


def evidence_of(model: Model, dataset: Dataset) -> Evidence:
    observed = dataset.observed
    which = np.array(observed.observation, np.int64)
    logged = np.array([o.family == "lognormal" for o in model.observations], bool)[which]
    value = np.array(observed.value, float)
    value[logged] = np.log(value[logged])
    ones = np.ones(len(value))
    measurements = Measurements(
        observation=which,
        family=np.array([_FAMILIES[o.family] for o in model.observations], np.int64)[which],
        censored=np.array(observed.censored, np.int64),
        value=value,
        weight=ones,
        freedom=ones,
        spread=np.zeros(len(value)),
        constant=np.where(logged, -value, 0.0),
    )
    return Evidence(observed, measurements, len(dataset.segments.start))


def condensed(
    model: Model, dataset: Dataset, evidence: Evidence, cuts: Keys, count: int
) -> Evidence:
    """The same sums of squares from `count` rows between each two cuts.

    This is Gauss quadrature for the measure that the rows' times define. It is exact where the
    curve is a polynomial with `count` coefficients, keeps what B'B, B'y and y'y would, and sums
    residuals and not y'y, so that tiny noise loses no digits.
    """
    rows, measured = evidence.rows, evidence.measurements
    moment = keys(rows.segment, rows.time)
    right = np.searchsorted(cuts, moment, "right")
    at_dose = np.isin(moment, keys(dataset.doses.segment, dataset.doses.time))
    plain = _has_steady_noise(model, dataset)[measured.observation]
    plain &= (measured.censored == 0) & ~at_dose
    label = (right + rows.segment) * len(model.observations) + measured.observation
    index = np.flatnonzero(plain)
    index = index[np.argsort(label[index], kind="stable")]
    if not len(index):
        return evidence

    starts = np.flatnonzero(np.diff(label[index], prepend=-1))
    time, y, sizes = rows.time[index], measured.value[index], np.diff(starts, append=len(index))
    low, width = time[starts], time[starts + sizes - 1] - time[starts]
    position = (time - np.repeat(low, sizes)) / np.repeat(np.where(width > 0, width, 1), sizes)
    node, weight, value, spread = _gauss_rows(position, y, starts, sizes, count)
    cell, column = np.nonzero(weight > 1e-9)
    weight, leads = weight[cell, column], np.diff(cell, prepend=-1) != 0

    merged = evidence.take(np.concatenate([index[starts][cell], np.flatnonzero(~plain)]))
    new = slice(len(cell))
    merged.rows.time[new] = low[cell] + width[cell] * node[cell, column].clip(0, 1)
    merged.measurements.value[new] = value[cell, column]
    merged.measurements.weight[new] = merged.measurements.freedom[new] = weight
    merged.measurements.spread[new] = spread[cell] * leads
    merged.measurements.constant[new] = (
        np.add.reduceat(measured.constant[index], starts)[cell] * leads
    )
    return merged.take(np.lexsort((merged.rows.order, merged.rows.time, merged.rows.segment)))


def _has_steady_noise(model: Model, dataset: Dataset) -> Bools:
    inputs = set(model.inputs) if len(dataset.pieces.time) > len(dataset.segments.start) else set()
    jumps = set(map(sympy.Symbol, inputs)) | {TIME}
    changing = jumps | set(map(sympy.Symbol, (*model.states, *model.functions)))
    return np.array(
        [
            _FAMILIES[o.family] == NORMAL
            and o.scale.free_symbols.isdisjoint(changing)
            and o.location.free_symbols.isdisjoint(jumps)
            for o in model.observations
        ]
    )


def _gauss_rows(s: Floats, y: Floats, starts: Ints, sizes: Ints, count: int) -> tuple[Any, ...]:
    """Lanczos on each cell's times: nodes, weights and fitted values, and the sum left over."""
    jacobi, projection = np.zeros((len(starts), count, count)), np.zeros((len(starts), count))
    previous, current = np.zeros(len(s)), np.repeat(sizes**-0.5, sizes)
    link = np.zeros(len(starts))
    for k in range(count):
        projection[:, k] = np.add.reduceat(y * current, starts)
        y = y - np.repeat(projection[:, k], sizes) * current
        jacobi[:, k, k] = np.add.reduceat(s * current * current, starts)
        following = (s - np.repeat(jacobi[:, k, k], sizes)) * current
        following -= np.repeat(link, sizes) * previous
        link = np.sqrt(np.add.reduceat(following * following, starts))
        link[link < 1e-6] = 0.0  # the cell has no more distinct times
        previous, current = current, following / np.repeat(np.where(link, link, np.inf), sizes)
        if k + 1 < count:
            jacobi[:, k + 1, k] = link
    node, vectors = np.linalg.eigh(jacobi)
    root = vectors[:, 0, :] * np.sqrt(sizes)[:, None]
    value = (projection[:, :, None] * vectors).sum(axis=1) / np.where(root == 0, 1, root)
    return node, root * root, value, np.add.reduceat(y * y, starts)
