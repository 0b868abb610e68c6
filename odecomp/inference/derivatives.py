"""Gradients and Fisher information, from parameter sets that share their knots."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.numerics.lanes import WIDTH
from odecomp.smoothing.exact import Values
from odecomp.smoothing.kernels import integrate, observe
from odecomp.smoothing.kernels.score import NEIGHBOURS, accumulate
from odecomp.smoothing.marginal import Evaluation, Marginal

_PRIOR_STEP = 1e-3


@dataclass
class Expansion:
    """Minus the log likelihood about some points. Arrays begin with (subject or 1, point)."""

    value: Floats
    gradient: Floats
    information: Floats
    evaluation: Evaluation


@lru_cache(maxsize=64)
def stencil(size: int) -> Floats:
    """Unit offsets, as (lane, coordinate). Each group of lanes starts with the point itself."""
    offsets = np.zeros((max(-(-size // NEIGHBOURS), 1) * WIDTH, size))
    j = np.arange(size)
    offsets[j // NEIGHBOURS * WIDTH + 1 + j % NEIGHBOURS, j] = 1
    return offsets


def step_for(marginal: Marginal) -> float:
    """The slack's factorisations, and still more a jump, leave more error than smooth curves."""
    if marginal.exact.kernel.jumpy:
        return 2e-4
    return 3e-5 if marginal.slack else 3e-7


def differences(values: Floats, size: int) -> Floats:
    """(..., point * lane) as (..., point, coordinate): each neighbour less its point."""
    groups = values.reshape(*values.shape[:-1], -1, len(stencil(size)) // WIDTH, WIDTH)
    return (groups[..., 1:] - groups[..., :1]).reshape(*groups.shape[:-2], -1)[..., :size]


def expand(
    marginal: Marginal,
    values: Values,
    points: int,
    size: int,
    subjects: Ints | None = None,
    start: Floats | None = None,
) -> Expansion:
    """`values` are those at each point + `step_for(marginal) * stencil(size)`.

    With `subjects`, the results are for each subject, and rubbish for those not listed.
    Otherwise they are summed. Given a `start` for the splines, they are profiled, not integrated.
    """
    span, step = len(stencil(size)), step_for(marginal)
    found = marginal.evaluate(values, points * span, True, subjects, start)
    details, total = np.ascontiguousarray(found.details), found.log_likelihood
    if start is not None and found.totals is not None:
        total = np.where(np.isfinite(total), found.totals[integrate.PROFILE], -np.inf)
    first = marginal.first_row
    listed = np.zeros(1, np.int64) if subjects is None else subjects
    if subjects is None:
        first, total = first[[0, -1]], total.sum(axis=0, keepdims=True)
    gradient = np.zeros((len(total), points, size))
    information, slopes = np.zeros((len(total), points, size, size)), np.empty(size)
    for value, score, weight in (
        (observe.LOCATION, observe.BY_LOCATION, observe.ON_LOCATION),
        (observe.SCALE, observe.BY_SCALE, observe.ON_SCALE),
    ):
        parts = details[value], details[score], details[weight]
        accumulate(first, listed, *parts, slopes, gradient, information)

    if marginal.slack and found.residuals is not None:
        # The splines follow the parameters, so the ODE's residuals carry part of the information.
        nodes = marginal.slack.mesh.nodes.first[marginal.first_segment]
        nodes = (nodes[[0, -1]] if subjects is None else nodes) * marginal.exact.program.states
        residuals = np.ascontiguousarray(found.residuals)
        if start is None and not marginal.slack.about_exact:
            # What the splines cannot fit even with no data is their own error, not information.
            blind = replace(marginal, evidence=marginal.evidence.weightless())
            own_error = blind.evaluate(values, points * span, True, subjects).residuals
            assert own_error is not None
            residuals = residuals - own_error
        weights = np.ones_like(residuals)
        accumulate(nodes, listed, residuals, -residuals, weights, slopes, gradient, information)
        if start is None:
            gradient = differences(total, size) + np.diagonal(information, 0, 2, 3) / 2
    return Expansion(-total[:, ::span], gradient / -step, information / step**2, found)


@lru_cache(maxsize=64)
def prior_stencil(size: int) -> Floats:
    return _PRIOR_STEP * np.concatenate([np.zeros((1, size)), np.eye(size), -np.eye(size)])


def prior_expansion(log_prior: Floats) -> tuple[Floats, Floats, Floats]:
    """From (point, `prior_stencil`): minus the log prior, its gradient, and its curvature along
    each coordinate where that is positive."""
    size = log_prior.shape[1] // 2
    centre, up, down = log_prior[:, :1], log_prior[:, 1 : size + 1], log_prior[:, size + 1 :]
    # Next to a constraint, one side is forbidden and the other has to do.
    up, down = np.where(up > -np.inf, up, centre), np.where(down > -np.inf, down, centre)
    bend = np.maximum(2 * centre - up - down, 0) / _PRIOR_STEP**2
    return -centre[:, 0], (down - up) / (2 * _PRIOR_STEP), bend


def hessian(function: Callable[[Floats], Floats], point: Floats, steps: Floats) -> Floats:
    """Second differences of a batched function."""
    size, moves = len(point), np.diag(steps)
    i, j = np.triu_indices(size, 1)
    offsets = np.concatenate([moves, moves[i] + moves[j]])
    found = function(point + np.concatenate([np.zeros((1, size)), offsets, -offsets]))
    bends = found[1 : len(offsets) + 1] + found[len(offsets) + 1 :] - 2 * found[0]
    matrix = np.diag(bends[:size])
    matrix[i, j] = matrix[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
    return matrix / np.outer(steps, steps)
