"""Fewer rows that say the same, so that an evaluation's cost does not grow with the rows."""

from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data import Dataset
from odecomp.language.model import TIME, Model
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.observations import Observations
from odecomp.likelihood.profiling.mesh import Keys, keys, subdivided


def condense(likelihood: Likelihood, knots: Keys) -> Likelihood:
    """The same likelihood from fewer rows, for curves that `knots` resolve."""
    solver, dataset = likelihood.solver, likelihood.dataset
    if solver.timeline.moves:
        return likelihood
    cuts = np.unique(np.concatenate([keys(solver.segments, dataset.segments.start), knots]))
    cuts = cuts if solver.knots is not None else subdivided(cuts, 2)
    count = max(8, solver.order or 0)
    return likelihood.using(condensed(solver.model, dataset, likelihood.observations, cuts, count))


def condensed(
    model: Model, dataset: Dataset, observations: Observations, cuts: Keys, count: int
) -> Observations:
    """The same sums of squares from `count` rows between each two cuts.

    This is Gauss quadrature for the measure that the rows' times define. It is exact where the
    curve is a polynomial with `count` coefficients, keeps what B'B, B'y and y'y would, and sums
    residuals and not y'y, so that tiny noise loses no digits.
    """
    rows, measured = observations.rows, observations.measurements
    moment = keys(rows.segment, rows.time)
    right = np.searchsorted(cuts, moment, "right")
    at_dose = np.isin(moment, keys(dataset.doses.segment, dataset.doses.time))
    plain = _has_steady_noise(model, dataset)[measured.observation]
    plain &= (measured.censored == 0) & ~at_dose
    label = (right + rows.segment) * len(model.observations) + measured.observation
    index = np.flatnonzero(plain)
    index = index[np.argsort(label[index], kind="stable")]
    if not len(index):
        return observations

    starts = np.flatnonzero(np.diff(label[index], prepend=-1))
    time, y, sizes = rows.time[index], measured.value[index], np.diff(starts, append=len(index))
    low, width = time[starts], time[starts + sizes - 1] - time[starts]
    position = (time - np.repeat(low, sizes)) / np.repeat(np.where(width > 0, width, 1), sizes)
    node, weight, value, spread = _gauss_rows(position, y, starts, sizes, count)
    cell, column = np.nonzero(weight > 1e-9)
    weight, leads = weight[cell, column], np.diff(cell, prepend=-1) != 0

    merged = observations.take(np.concatenate([index[starts][cell], np.flatnonzero(~plain)]))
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
            o.distribution.gaussian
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
