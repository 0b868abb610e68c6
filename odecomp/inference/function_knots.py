"""Doubling an unknown function's knots until they no longer matter."""

import logging
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from odecomp.arrays import Floats
from odecomp.engines.mcmc.arguments import MOST_DIMENSIONS
from odecomp.inference.adaptive_penalties import Candidate, Drift, Regression, averaged
from odecomp.inference.refinement import signal_of
from odecomp.inference.smoothing_penalties import ridge_of
from odecomp.inference.solution import Solution
from odecomp.language.limits import MAX_SMOOTH_KNOTS
from odecomp.likelihood.condensing import condense
from odecomp.likelihood.loosening import chosen_knots
from odecomp.likelihood.numerics import exact_likelihood
from odecomp.likelihood.observations import observations_of
from odecomp.likelihood.residuals import in_noise_units
from odecomp.parameters import roughness_name
from odecomp.solver.functions import FunctionBasis
from odecomp.solver.solver import Resolution

log = logging.getLogger(__name__)

#: Finer knots matter if they gain so many nats of restricted likelihood. Smooth functions seldom
#: gain one by chance. Later trials are kept in any case, and their gain only asks for another.
_FIRST_GAIN, _LATER_GAIN = 1.0, 2.0
#: Shares of the first basis that a fit spends. At the first it may be straining after a step or a
#: pulse. At the second the knots do the penalty's work, and the bands know nothing of their bias.
_CROWDED, _FULL = 0.6, 0.82
#: The variance must rise by many e-folds within a few knots of a jump. A spectrum is gentler.
_IN_TIME, _IN_FREQUENCY = Drift(1.5, 3.0), Drift(0.7, 2.0)
#: The chance that white residuals show a cycle, which costs only a needless trial.
_FALSE_CYCLE = 0.01
_KNOTS_A_CYCLE = 3
#: As a share of the data. Derivatives have seven digits, and so many weights would fit their error.
_LEAST_NOISE = 2e-6
#: Waves of all the frequencies that the rows resolve could pass for noise, which keeps the highest.
_WAVES_A_TIME = 0.75


class Grown(NamedTuple):
    #: Its optimum is stale. None if the first knots do.
    solution: Solution | None
    #: Whether yet more knots may matter.
    mattered: bool


def grown(solution: Solution, name: str) -> Grown:
    """With finer knots for one function, and a penalty that is adapted to the data.

    The bases are nested, so one linearisation in the finer serves to compare them.
    """
    basis, times = (
        solution.numerics.bases[name],
        len(np.unique(solution.target.dataset.observed.time)),
    )
    most = min(2 * times, MAX_SMOOTH_KNOTS)  # which leaves room for what happens between the rows
    first = basis.knots == solution.target.model.functions[name].knots
    cycles = _cycles_left(solution, basis, most)
    # One doubling of the first knots can be as blind as they are.
    wanted, finer = max(_KNOTS_A_CYCLE * cycles, (3 if first else 1.5) * basis.knots), basis
    while finer.knots < wanted and finer.doubled().knots <= most:
        finer = finer.doubled()
    if (first and finer is basis) or _is_exact(solution):
        return Grown(None, False)

    fine = _regression(solution, name, finer)
    coarse = fine.on(finer.weights_of(basis)[2:, 2:])
    if first:
        spent = solution.statistics[f"df({name})"] / basis.size
        needed = -np.inf if spent > _FULL else coarse.even().evidence + _FIRST_GAIN
        if not (cycles or spent > _CROWDED or fine.even().evidence > needed):
            return Grown(None, False)
    else:
        needed = np.inf if finer is basis else _adapted(coarse, basis, times).evidence + _LATER_GAIN
    evidence, root = _adapted(fine, finer, times)
    log.debug("%d knots for %s: evidence %.1f, against %.1f", finer.knots, name, evidence, needed)
    if first and not evidence > needed:
        return Grown(None, False)

    wiggles = fine.components(root, finer.sizes[2:])
    roughness = float(np.linalg.norm(finer.sizes[2:] * wiggles[:, 0]))
    shapes = np.column_stack([finer.shapes[:, :2], finer.shapes[:, 2:] @ wiggles / roughness])
    solution = _rebased(solution, name, finer, shapes[:, : _most_weights(solution, name)])
    space = solution.space.fixing({roughness_name(name): roughness})
    floors = {c.name: {"floor": _LEAST_NOISE * c.size} for c in space.coordinates if c.floor}
    target = solution.target.over(space.changed(floors))
    return Grown(solution.of(target), bool(evidence > needed))


def _adapted(regression: Regression, basis: FunctionBasis, times: int) -> Candidate:
    waves = basis.waves[..., : int(_WAVES_A_TIME * times)]
    uneven = [(basis.bends, _IN_TIME), (waves, _IN_FREQUENCY)]
    return averaged([regression.even(), *(regression.uneven(*each) for each in uneven)])


def _is_exact(solution: Solution) -> bool:
    """Whether the fit leaves so little that the derivatives' error would pass for wiggles."""
    signal = signal_of(solution.likelihood.details(solution.values()))
    return _LEAST_NOISE * signal > np.sqrt(solution.likelihood.observations.measured)


def _most_weights(solution: Solution, name: str) -> int | None:
    """A sampler takes only so many, which the functions that may grow share alike."""
    space, smooths = solution.space, solution.target.model.functions
    if not space.density:
        return None
    written = sum(shape.count for shape in space.functions if not smooths[shape.name].grows)
    # Each function adds its roughness, and each equation perhaps its adhesion.
    taken = written + len(space.names) + len(smooths) + len(solution.target.model.states)
    return max((MOST_DIMENSIONS - 1 - taken) // sum(s.grows for s in smooths.values()), 3)


def _cycles_left(solution: Solution, basis: FunctionBasis, most: int) -> float:
    """How many fit into the span, at the highest peak of the residuals' periodogram; or 0 if it
    could be chance (Schuster's test)."""
    target, bins = solution.target, 8 * most
    observations = observations_of(target.model, target.dataset)
    details = target.likelihood.using(observations).details(solution.values())
    residuals = np.nan_to_num(in_noise_units(details), posinf=0, neginf=0)
    at = np.rint((observations.rows.time - basis.start) / (basis.end - basis.start) * bins)
    sums = np.zeros((len(target.model.observations), bins + 1))
    np.add.at(sums, (which := observations.measurements.observation, at.astype(int)), residuals)
    # In quarters of a cycle, up to that of two rows or of the finest knots.
    quarters = min(2 * len(np.unique(at)), 2 * most)
    power = np.abs(np.fft.rfft(sums, 4 * bins)[:, :quarters]) ** 2
    power = (power / (np.bincount(which, residuals**2, len(sums))[:, None] + 1e-300)).max(axis=0)
    return power.argmax() / 4 * (power.max() > np.log(len(sums) * quarters / 2 / _FALSE_CYCLE))


def _regression(solution: Solution, name: str, basis: FunctionBasis) -> Regression:
    """On one function's wiggles, with all other unknowns integrated out."""
    function = [shape.name for shape in solution.space.functions].index(name)
    # Differences along shapes that are all of one size lose the fewest digits.
    rebased = _rebased(solution, name, basis, basis.shapes / basis.sizes)
    ridge, _ = ridge_of(rebased, heed_priors=False)  # the present noise may be mostly signal
    return ridge.regression(solution.space.log_penalties, function).on(np.diag(basis.sizes[2:]))


def _rebased(solution: Solution, name: str, basis: FunctionBasis, shapes: Floats) -> Solution:
    """The same optimum in a basis that holds the present one."""
    space, old = solution.space, solution.numerics.bases[name]
    values = space.values(solution.optima.point)
    values[name] = basis.holding(old) @ values[name]
    functions = [replace(f, shapes=shapes) if f.name == name else f for f in space.functions]
    space = replace(space, functions=tuple(functions))
    point = space.locate({f.name: values[f.name] for f in functions}, np.zeros((1, space.size)))
    point[0, : len(space.names)] = solution.best[: len(space.names)]

    numerics = replace(solution.numerics, bases={**solution.numerics.bases, name: basis})
    likelihood = exact_likelihood(solution.target.model, solution.target.dataset, numerics)
    if likelihood.observations.crowded:
        own = solution.values() | {name: values[name]}
        likelihood = condense(likelihood, chosen_knots(likelihood.solver, own, Resolution(1e-6)))
    target, optima = solution.target.over(space), replace(solution.optima, point=point)
    return replace(solution, target=target.given(likelihood), numerics=numerics, optima=optima)
