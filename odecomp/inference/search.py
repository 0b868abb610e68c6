"""Finding the optima with no starting values."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats
from odecomp.engines.newton import Minima
from odecomp.inference.continuation import tighten
from odecomp.inference.objective import Objective
from odecomp.inference.residuals import serial_correlations
from odecomp.inference.scales import Scales
from odecomp.inference.space import Space
from odecomp.language.derivatives import jacobian_entries
from odecomp.language.functions import Comparison
from odecomp.language.model import Model, Prior
from odecomp.smoothing.exact import ExactCurves, Resolution
from odecomp.smoothing.kernels.observe import LOCATION

_ROUGH = Resolution(tolerance=1e-3, budget=600)
#: For each round: how many times the usual number of starts, the points tried for each start, their
#: spread in e-folds, and whether they are sped up. A fast oscillation has a narrow basin.
_ROUNDS = ((1, 16, 1.3, False), (1, 256, 1.0, True), (2, 16, 3.0, False), (2, 128, 1.5, True))
#: Optima this many nats behind the best are of no interest.
_BEHIND = 12.0


@dataclass(frozen=True)
class Optima:
    """Distinct optima, best first, with the number of starts that reached each."""

    point: Floats
    value: Floats
    curvature: Floats
    converged: Bools
    hits: Floats

    @staticmethod
    def joined(parts: Iterable["Optima"]) -> "Optima":
        return Optima(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def first(self) -> "Optima":
        return self.take([0])

    def take(self, index: Any) -> "Optima":
        return Optima(*(array[index] for array in vars(self).values()))


def distinct(found: Minima | Optima, hits: Floats | None = None, behind: float = _BEHIND) -> Optima:
    """Merge the points that lie within about a standard error, or on one flat ridge."""
    hits = np.ones(len(found.value)) if hits is None else hits.copy()
    kept: list[int] = []
    for i in np.argsort(found.value, kind="stable"):
        if not found.value[i] < found.value.min() + behind:
            break
        gap = found.point[kept] - found.point[i]
        distance = np.einsum("ki,kij,kj->k", gap, found.curvature[kept], gap)
        # A start that stopped short is as far behind as its distance says.
        same = distance < 1 + 4 * (found.value[i] - found.value[kept])
        same |= np.abs(gap).max(axis=1, initial=0) < 0.01
        if same.any():
            hits[kept[same.argmax()]] += hits[i]
        else:
            kept.append(i)
    return Optima(
        found.point[kept],
        found.value[kept],
        found.curvature[kept],
        found.converged[kept],
        hits[kept],
    )


def search(objective: Objective, scales: Scales, start: Mapping[str, Any]) -> Optima:
    """Gauss-Newton from the best of many scattered points, in rounds, until the best optimum has
    been reached again and leaves residuals that look like noise. The scatter is always the same."""
    rough = replace(objective, marginal=replace(objective.marginal, resolution=_ROUGH))
    space, kernel, rng = rough.space, rough.marginal.exact.kernel, np.random.default_rng(0)
    usual = int(np.clip(4000 // (len(kernel.entries) * (space.size + 7) + 1), 4, 16))
    # In e-folds of the rough rates: up to an oscillation of two rows a period.
    fastest = np.log(min(np.diff(rough.marginal.evidence.moments.first).max() + 1, 300))
    optima = None
    if is_regression(rough.marginal.exact):
        optima = _descend(
            rough, _scatter(space, scales, 1.0, 1, rng), None, damping=1e-9, longest_step=1e3
        )
        if optima.converged.any():
            return optima
    if start:
        points = space.locate(
            start, _scatter(space, scales, 1.0, 1 if _whole(space, start) else 16, rng)
        )
        optima = _descend(rough, _best(rough, points, 1), None)
        # Mirror images, such as swapped rates, are a trait of linear models, and cheap to find.
        if not kernel.linear and _looks_like_noise(rough, optima):
            return optima
    for number, (times, tried, spread, hurried) in enumerate(_ROUNDS):
        points = _scatter(space, scales, spread, tried * usual * times, rng, fastest * hurried)
        starts = _best(rough, points, usual * times)
        if number == 1 or (number == 0 and not kernel.linear):
            loose = np.concatenate(
                [*([optima.point[:1]] if optima else []), points[:1], starts[:2]]
            )
            starts = np.concatenate([tighten(rough, scales, loose), starts])
        optima = _descend(rough, starts, optima)
        if not len(optima.value):
            rough = replace(
                rough, marginal=replace(rough.marginal, resolution=Resolution(1e-3, 5000))
            )
        elif (optima.hits[0] > 1 or number > 0) and _looks_like_noise(rough, optima):
            break
    assert optima is not None
    return optima


def is_regression(exact: ExactCurves) -> bool:
    """Whether the measurements are linear in all unknowns together, which leaves one optimum."""
    return exact.kernel.gaussian and _is_jointly_linear(exact.model)


@lru_cache(maxsize=128)
def _is_jointly_linear(model: Model) -> bool:
    starts = [value for value in model.initial.values() if not isinstance(value, Prior)]
    parts = [*model.rhs, *starts, *(observation.location for observation in model.observations)]
    names = [*model.states, *model.parameters, *model.functions]
    steep = [slope for *_, slope in jacobian_entries(parts, names)]
    steep += [jump for part in parts for jump in part.atoms(Comparison)]
    unknowns = set(map(sympy.Symbol, names))
    return not any(model.modifiers.values()) and all(
        unknowns.isdisjoint(e.free_symbols) for e in steep
    )


def _whole(space: Space, start: Mapping[str, Any]) -> bool:
    return all(c.name in start or c.role == "noise" for c in space.coordinates)


def _scatter(
    space: Space,
    scales: Scales,
    spread: float,
    count: int,
    rng: np.random.Generator,
    fastest: float = 0.0,
) -> Floats:
    """Random points about the rough sizes, or from the priors. The first is the plain guess."""
    points, wanted = np.zeros((count, space.size)), {}
    normal, chance = rng.standard_normal(points.T.shape), rng.random((2, *points.T.shape))
    normal[:, 0], chance[:, :, 0] = 0, 0.5
    hurry = (
        fastest * rng.random(count) * (rng.random(points.T.shape) < 0.7) if fastest else 0 * normal
    )
    hurry[:, 0] = 0
    negative = 0.45 if scales.signed else 0.1
    for i, coordinate in enumerate(space.coordinates):
        if coordinate.role == "noise":
            normal[i] = 0
        points[:, i] = spread * normal[i] + hurry[i] * scales.tempo.get(coordinate.name, 0.0)
        guess = np.full(count, np.nan)
        if not coordinate.linear and coordinate.scale != coordinate.size:
            is_start = coordinate.name not in scales.size
            sign = np.where(chance[0, i] < (negative if is_start else 0.1), -1, 1)
            guess = sign * coordinate.size * np.exp(points[:, i] * (0.5 if is_start else 1))
        if coordinate.prior:
            low, high = coordinate.prior.from_normal(np.array([-1.0, 1.0]))
            informative = high - low < 30 * coordinate.size and high < 1e3 * max(
                low, -low, coordinate.size
            )
            drawn = coordinate.prior.from_normal(normal[i] * min(spread / 1.3, 1.5))
            guess = np.where(chance[1, i] < (0.8 if informative else 0.05), drawn, guess)
        wanted[coordinate.name] = guess
    for shape in space.functions:
        at = space.weights[shape.name].start
        points[:, at] = spread * normal[at] if shape.name in scales.exponent else np.exp(normal[at])
    return space.locate(wanted, points)


def _best(objective: Objective, points: Floats, count: int) -> Floats:
    # Alike points go in one group of lanes, so that few groups must wait for a fast one.
    points = points[np.argsort(np.abs(points).max(axis=1, initial=0), kind="stable")]
    density = objective.log_density(points)
    best = np.argsort(-density, kind="stable")[:count]
    return points[best[np.isfinite(density[best])]]


def _descend(
    objective: Objective, starts: Floats, before: Optima | None, **options: float
) -> Optima:
    settings: dict[str, Any] = {"iterations": 80, "damping": 1e-2, "hopeless": _Race(), **options}
    found = objective.minimize(starts, 1e-2, **settings)
    if before is None:
        return distinct(found)
    new = Optima(found.point, found.value, found.curvature, found.converged, np.ones(len(starts)))
    joined = Optima.joined([before, new])
    return distinct(joined, joined.hits)


class _Race:
    """Gives up on starts that, at their recent pace, would take too long to catch the best."""

    def __init__(self) -> None:
        self._history: list[Floats] = []

    def __call__(self, _: Floats, values: Floats, iteration: int) -> Bools:
        self._history.append(values.copy())
        if iteration < 6:
            return np.zeros(len(values), bool)
        pace = (self._history[-5] - values) / 4
        return (values - values.min() > 3) & (values - values.min() > 25 * pace)


def _looks_like_noise(objective: Objective, optima: Optima) -> bool:
    """Whether each observation's residuals at the best optimum are free of serial correlation."""
    if not len(optima.value):
        return False
    marginal = objective.marginal
    if marginal.exact.dataset.subjects > 1:
        return True  # subjects differ from their pool in ways that are all serial
    details = marginal.details(objective.values_at(optima.point[0]))
    measured = marginal.evidence.measurements.value
    if np.nanmean(np.square(measured - details[LOCATION])) > 0.3 * measured.var():
        return False  # sparse rows of an oscillation that has been missed look like noise too
    correlations, errors = serial_correlations(marginal.evidence, details)
    # Of many observations, one or another drifts by chance.
    allowed = np.minimum(2.5 * errors, 0.5) * np.sqrt(1 + np.log(max(len(errors) / 3, 1)) / 3)
    return bool(optima.converged[0] and (correlations <= allowed).all())
