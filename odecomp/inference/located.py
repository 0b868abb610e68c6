"""The optima found so far, and polishing them until the numerics do not matter."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats
from odecomp.inference.objective import Objective
from odecomp.inference.outcome import Finding
from odecomp.inference.population import PopulationObjective
from odecomp.inference.search import Optima, distinct
from odecomp.inference.space import Space
from odecomp.smoothing.exact import Resolution, Values
from odecomp.smoothing.kernels.observe import LOCATION, ON_LOCATION, ON_SCALE, SCALE
from odecomp.smoothing.marginal import Marginal
from odecomp.smoothing.numerics import Numerics

_FINEST = 1e-12
_TIE = 1e-3
#: The nats left to gain at which polishing ends, by (for sampling, with a noisy objective).
_GAINS = {(True, True): 0.03, (True, False): 1e-3, (False, True): 1e-4, (False, False): 1e-6}
#: The splines' error may shift an estimate by this many standard errors, for sample and for fit.
_ALLOWED = {True: 0.04, False: 0.002}


@dataclass(frozen=True)
class Located:
    objective: Objective
    numerics: Numerics
    optima: Optima
    #: About optima that have been set aside.
    findings: tuple[Finding, ...] = ()
    #: The parameters that only a default prior or bound keeps from growing without end.
    unbounded: tuple[str, ...] = ()

    @property
    def space(self) -> Space:
        return self.objective.space

    @property
    def marginal(self) -> Marginal:
        return self.objective.marginal

    @property
    def best(self) -> Floats:
        return self.optima.point[0]

    def in_space(self, space: Space) -> "Located":
        """The same optima in other coordinates. Their curvatures are stale until polished."""
        optima = replace(self.optima, point=space.carried(self.space, self.optima.point))
        return replace(self, objective=self.objective.changed(space=space), optima=optima)

    def with_marginal(self, marginal: Marginal, **numerics: Any) -> "Located":
        objective = self.objective.changed(marginal=marginal)
        return replace(self, objective=objective, numerics=replace(self.numerics, **numerics))

    def preferring(self, start: Mapping[str, float], within: float = _TIE) -> "Located":
        """Of optima that tie, first the one nearest the start, or else the one whose parameters
        are greatest in the order written. That puts absorption before elimination."""
        optima = self.optima
        tied = np.flatnonzero(optima.value < optima.value[0] + within)
        if len(tied) == 1:
            return self
        points = optima.point[tied]
        distance = np.abs(self.space.locate(start, points) - points).sum(axis=1)
        first = tied[np.lexsort((*(-points.round(1).T[::-1]), distance.round(1)))[0]]
        order = [first, *(i for i in range(len(optima.value)) if i != first)]
        return replace(self, optima=optima.take(order))

    def polished(self, starts: Floats | None = None, **options: Any) -> "Located":
        noisy = bool(self.marginal.slack) or isinstance(self.objective, PopulationObjective)
        tolerance = _GAINS[self.space.density, noisy]
        usual = {"damping": 1e-6, "noise": 0.01, "leap": not (noisy or self.space.constraints)}
        options = usual | {"iterations": 15 if self.marginal.slack else 200} | options
        if isinstance(self.objective, PopulationObjective) and self.objective.linearised:
            options["noise"] = np.inf
        # With slack, a population has no `curvature` better than its guide.
        secants = bool(self.marginal.slack) and isinstance(self.objective, PopulationObjective)
        if secants:
            options |= {"secants": True, "iterations": 60, "damping": 0.03}
        points = self.optima.point if starts is None else starts
        found = self.objective.minimize(points, tolerance, **options)
        if self.marginal.slack and not (secants or found.converged[found.value.argmin()]):
            options.update(thorough=True, iterations=60)
            found = self.objective.minimize(found.point, tolerance, **options)
        if not np.isfinite(found.value).any():
            lost = Optima(
                points, found.value, found.curvature, found.converged, np.ones(len(points))
            )
            return replace(self, optima=lost)
        return replace(self, optima=distinct(found))


def resolved(located: Located) -> tuple[Located, float]:
    """With knots so fine that finer ones move no estimate; and the data's signal-to-noise ratio."""
    values = located.objective.values_at(located.best)
    exact, allowed = replace(located.marginal, slack=None), _ALLOWED[located.space.density]
    tolerance = exact.resolution.tolerance
    # Subjects' errors are summed in squares, though few of them push an estimate the same way.
    allowed *= exact.exact.dataset.subjects**0.25
    while True:
        error, signal = _spline_error(exact, values, tolerance)
        if not error > allowed or tolerance <= _FINEST or exact.exact.knots is not None:
            break
        tolerance = max(tolerance * np.clip(0.5 * allowed / error, 1e-3, 0.4), _FINEST)
    if tolerance == exact.resolution.tolerance:
        return located, signal
    marginal = replace(located.marginal, resolution=Resolution(float(tolerance)))
    return located.with_marginal(marginal, tolerance=float(tolerance)), signal


def _spline_error(marginal: Marginal, values: Values, tolerance: float) -> tuple[float, float]:
    """The distance, in units of the noise, between the curves and those on much finer knots."""
    coarse, fine = (
        replace(marginal, resolution=Resolution(level)).details(values)
        for level in (tolerance, max(tolerance / 300, _FINEST / 10))
    )
    gap = np.nan_to_num(coarse - fine, posinf=0, neginf=0)
    squares = fine[ON_LOCATION] * gap[LOCATION] ** 2 + fine[ON_SCALE] * gap[SCALE] ** 2
    signal = np.nan_to_num(fine[ON_LOCATION] * fine[LOCATION] ** 2, posinf=0)
    return float(np.sqrt(np.nansum(squares))), float(np.sqrt(signal.sum()))


def inverse(curvature: Floats, ridge: float = 1e-11) -> Floats:
    """The covariance, with a vast but finite variance along directions that are flat."""
    scale = 1 / np.sqrt(np.diagonal(curvature, 0, -2, -1) + 1e-30)
    scales = scale[..., :, None] * scale[..., None, :]
    scaled = curvature * scales
    np.einsum("...ii->...i", scaled)[...] = 1 + ridge
    return np.linalg.inv(scaled) * scales


def rescaled(located: Located, signal: float) -> Located:
    """With each unbounded coordinate linear over its uncertainty, and logarithmic beyond."""
    space, curvature = located.space, located.optima.curvature[0]
    plain = [(i, c) for i, c in enumerate(space.coordinates) if not c.linear and not c.bounded]
    if not plain:
        return located
    values, slopes = space.slopes(located.best)
    errors = np.sqrt(np.abs(np.diag(inverse(curvature))))
    # A difference must still move the curves by far more than their rounding error.
    visible = 0.02 * signal / np.sqrt(np.diag(curvature) + 1e-300)
    changes = {
        c.name: {
            "scale": min(slopes[i] * max(2 * errors[i], visible[i]), max(c.size, abs(values[i])))
        }
        for i, c in plain
    }
    return located.in_space(space.changed(changes))


def _held_back(located: Located) -> Located:
    """For an optimum at the very edge of what floats can hold, as when an exponent has run off.

    The least certain parameter is bounded short of that edge, and reported as not identified.
    """
    space, point = located.space, located.best.copy()
    variances = np.diag(inverse(located.optima.curvature[0])) * space.having("parameter")
    i = int(np.nan_to_num(variances[: len(space.names)]).argmax())
    values, name = [], space.names[i]
    for _ in range(2):
        point[i] -= 0.5 * np.sign(point[i])
        values.append(space.slopes(point)[0][i])
    bounded = space.changed({name: {"ceiling" if values[0] > values[1] else "floor": values[0]}})
    inside = replace(located, optima=replace(located.optima.first(), point=point[None]))
    return replace(inside.in_space(bounded).polished(), unbounded=(*located.unbounded, name))


def settled(located: Located) -> tuple[Located, float]:
    """Polish, for as long as that changes what knots and coordinates are needed."""
    for _ in range(8):
        before = located.optima.value[0]
        located, signal = resolved(located)
        found = rescaled(located, signal).polished()
        located = found if np.isfinite(found.optima.value[0]) else _held_back(located)
        if located.optima.converged[0] and not before - located.optima.value[0] > 2:
            break
    return located, signal
