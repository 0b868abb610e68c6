"""Gradients and Fisher's information. No other module knows how they are made.

They are forward differences between the lanes of one group. Those share their knots and their
Newton steps, so a difference is the derivative of one and the same spline: Bock's internal
numerical differentiation. Lags, steady states and unknown functions need no code of their own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.likelihood import observe
from odecomp.likelihood.likelihood import Evaluation, Likelihood
from odecomp.likelihood.profiling.marginalise import PROFILE
from odecomp.likelihood.score import NEIGHBOURS, accumulate
from odecomp.numerics.lanes import WIDTH
from odecomp.solver.batch import Values

#: offsets as (point, neighbour, coordinate) -> the values there, with the first two axes as one.
Near = Callable[[Floats], Values]

#: A step that moves the predictions by more than this share of themselves has left their tangent.
_LINEAR = 3e-5
#: Curves that are solved as roughly as this are only a search's, which needs no such care.
_FINE = 1e-3


@dataclass(frozen=True)
class Expansion:
    """Minus the log likelihood about some points. Arrays begin with (subject or 1, point)."""

    value: Floats
    gradient: Floats
    information: Floats
    #: About the multiplications, on lanes, that it took.
    work: float
    #: With profiled splines: their coefficients, as (coefficient, point).
    splines: Floats | None = None


def cells_of(likelihood: Likelihood, size: int) -> int:
    """The memory that `expand` needs for each point, in cells."""
    return likelihood.cells * _groups(size)


def expand(
    likelihood: Likelihood,
    near: Near,
    points: int,
    driving: Bools,
    subjects: Ints | None = None,
    splines: Floats | None = None,
    room: Floats | None = None,
) -> Expansion:
    """By each coordinate, of which those that move the curves are `driving`.

    With `subjects`, the results are for each subject, and rubbish for those not listed. Otherwise
    they are summed. Given `splines` to start from, those are profiled and not integrated out.
    `room` says how far each coordinate of each point may rise.
    """
    steps = np.full((points, len(driving)), _step(likelihood))
    if room is not None:
        steps[room < steps] *= -1
    found, moved = _differences(likelihood, near, steps, driving, subjects, splines)
    if subjects is None and likelihood.resolution.tolerance < _FINE and moved().max() > _LINEAR:
        # Chaos amplifies a step. The shortest here still has four digits beside its coordinate.
        steps /= (100 * moved() / _LINEAR).clip(1, 1e5)
        found, _ = _differences(likelihood, near, steps, driving, subjects, splines)
    return found


def row_slopes(
    likelihood: Likelihood, near: Near, driving: Bools, room: Floats
) -> tuple[Floats, Floats, Floats]:
    """About one point of exact curves: the details, the states as (row, state), and the slopes of
    the rows' locations as (row, coordinate)."""
    offsets, lane = _stencil(driving.tobytes())
    steps = np.where(room < _step(likelihood), -1, 1) * _step(likelihood)
    found = likelihood.evaluate(near((offsets * steps)[None]), len(offsets), True, neighbours=True)
    location = found.details[observe.LOCATION]
    slopes = (location[:, lane] - location[:, lane - lane % WIDTH]) / steps
    return found.details[..., 0].copy(), found.solved.curves[0, :, :, 0].copy(), slopes


def _step(likelihood: Likelihood) -> float:
    """The slack's factorisations, and still more a jump, leave more error than smooth curves."""
    if likelihood.solver.kernel.jumpy:
        return 2e-4
    return 3e-5 if likelihood.slack else 3e-7


def _groups(size: int) -> int:
    return max(-(-size // NEIGHBOURS), 1)


@lru_cache(maxsize=256)
def _stencil(driving: bytes) -> tuple[Floats, Ints]:
    """Unit offsets as (lane, coordinate), and each coordinate's lane.

    Each group of lanes starts with the point itself. Coordinates that move no curve come last,
    so that the solver can skip their groups.
    """
    rank = np.argsort(np.argsort(~np.frombuffer(driving, bool), kind="stable"))
    lane = rank // NEIGHBOURS * WIDTH + 1 + rank % NEIGHBOURS
    offsets = np.zeros((_groups(len(rank)) * WIDTH, len(rank)))
    offsets[lane, np.arange(len(rank))] = 1
    return offsets, lane


def _differences(
    likelihood: Likelihood,
    near: Near,
    steps: Floats,
    driving: Bools,
    subjects: Ints | None,
    splines: Floats | None,
) -> tuple[Expansion, Callable[[], Floats]]:
    """Also a function for the share by which each step moved the predictions."""
    (offsets, lane), (points, size) = _stencil(driving.tobytes()), steps.shape
    span, values = len(offsets), near(offsets * steps[:, None])
    start = None if splines is None else splines.repeat(span, axis=1)
    found = likelihood.evaluate(values, points * span, True, subjects, start, neighbours=True)
    details, total = np.ascontiguousarray(found.details), found.log_likelihood
    if splines is not None:
        total = np.where(np.isfinite(total), found.profile.totals[PROFILE], -np.inf)
    first, listed = likelihood.first_row, np.zeros(1, np.int64) if subjects is None else subjects
    if subjects is None:
        first, total = first[[0, -1]], total.sum(axis=0, keepdims=True)
    gradient = np.zeros((len(total), points, size))
    information, scratch = np.zeros((len(total), points, size, size)), np.empty(size)

    def add(first: Ints, value: Floats, score: Floats, weight: Floats) -> None:
        accumulate(first, listed, lane, value, score, weight, scratch, gradient, information)

    add(first, *(details[i] for i in (observe.LOCATION, observe.BY_LOCATION, observe.ON_LOCATION)))
    add(first, *(details[i] for i in (observe.SCALE, observe.BY_SCALE, observe.ON_SCALE)))
    if likelihood.slack:
        # The splines follow the parameters, so the ODE's residuals carry part of the information.
        nodes = likelihood.slack.mesh.nodes.first[likelihood.first_segment]
        nodes = (nodes[[0, -1]] if subjects is None else nodes) * len(likelihood.model.states)
        residuals = _residuals(likelihood, found, values, subjects, splines is None)
        add(nodes, residuals, -residuals, np.ones_like(residuals))
        if splines is None:
            by_point = total.reshape(len(total), points, span)
            gradient = by_point[..., lane] - by_point[..., lane - lane % WIDTH]
            gradient += np.diagonal(information, 0, 2, 3) / 2

    def moved() -> Floats:
        centre = details[:, :, ::span]
        signal = np.nansum(centre[observe.ON_LOCATION] * centre[observe.LOCATION] ** 2 + 1, axis=0)
        share = np.sqrt(np.diagonal(information[0], 0, 1, 2) / signal[:, None])
        return np.nan_to_num(share * (_step(likelihood) < 1e-6), posinf=0)

    return Expansion(
        -total[:, ::span],
        gradient / -steps,
        information / (steps[:, :, None] * steps[:, None]),
        found.work + len(details[0]) * points * size * size / WIDTH,
        None if splines is None else found.profile.coefficients[:, ::span],
    ), moved


def _residuals(
    likelihood: Likelihood, found: Evaluation, values: Values, subjects: Ints | None, whole: bool
) -> Floats:
    residuals = np.ascontiguousarray(found.profile.residuals)
    if not whole or (likelihood.slack and likelihood.slack.about_solution):
        return residuals
    # What the splines cannot fit even with no data is their own error, not information.
    blind = likelihood.using(likelihood.observations.weightless())
    own = blind.evaluate(values, residuals.shape[1], True, subjects, neighbours=True)
    return residuals - own.profile.residuals
