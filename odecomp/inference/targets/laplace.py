"""Each subject's effects integrated out by Laplace's approximation, with Fisher's information.

With noise that depends on the curve this is NONMEM's FOCE with interaction.
"""

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.optimise.trust_region import minimise, settings
from odecomp.engines.target import Box, Quadratic
from odecomp.inference.parameters.effects import Effects
from odecomp.likelihood.derivatives import Expansion, cells_of, expand
from odecomp.likelihood.likelihood import Likelihood
from odecomp.numerics import stacked
from odecomp.numerics.batches import parts
from odecomp.solver.batch import Values, columns

#: Cells of curves for one expansion, which bounds its memory at some 100 MB.
_MOST_CELLS = 200_000


def moments(effects: Effects, values: Values, size: int) -> tuple[Floats, Floats]:
    """The effects' means and covariances, with the parameter set as the first axis."""
    mean, covariance = effects.distribution(values, size)
    return mean.T, np.moveaxis(covariance, 2, 0)


def expand_effects(
    likelihood: Likelihood, effects: Effects, values: Values, vectors: Floats, subjects: Ints
) -> Expansion:
    """About `vectors`, as (subject, set, effect), where `values` has one column for each set."""
    count, sets, q = vectors.shape

    def near(offsets: Floats) -> Values:
        moved = np.moveaxis(vectors, 2, 0)[..., None] + np.moveaxis(offsets, 2, 0)[:, None]
        shared = columns(values, np.repeat(np.arange(sets), offsets.shape[1]))
        return {**shared, **effects.own(shared, moved.reshape(q, count, -1))}

    return expand(likelihood, near, sets, np.ones(q, bool), subjects)


def find_modes(
    likelihood: Likelihood, effects: Effects, values: Values, start: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Each subject's likeliest effects at one parameter set, and how unlikely they are."""
    mean, covariance = moments(effects, values, 1)
    precision, current = np.linalg.inv(covariance[0]), np.array(start)

    def joint(points: Floats, which: Ints) -> Quadratic:
        current[which] = points
        found = expand_effects(likelihood, effects, values, current[:, None], which)
        pull = (points - mean) @ precision
        value = found.value[which, 0] + 0.5 * (pull * (points - mean)).sum(axis=1)
        return Quadratic(
            value, found.gradient[which, 0] + pull, found.information[which, 0] + precision
        )

    box = Box.everywhere(effects.size)
    found = minimise(joint, start, box, settings(tolerance), iterations=60, radius=2.0)
    return found.point, found.value


def best_modes(
    likelihood: Likelihood,
    effects: Effects,
    values: Values,
    start: Floats | None = None,
    tries: int = 0,
    tolerance: float = 1e-6,
) -> Floats:
    """The best of the modes reached from `start`, the mean, and some seeded random starts."""
    mean, covariance = moments(effects, values, 1)
    centre, rng = np.repeat(mean, effects.subjects, axis=0), np.random.default_rng(0)
    best, value = find_modes(
        likelihood, effects, values, centre if start is None else start, tolerance
    )
    root = np.linalg.cholesky(covariance[0])
    for attempt in range(start is None, 10):
        if attempt >= tries and np.isfinite(value).all():
            break
        again = centre + min(attempt, 1) * rng.standard_normal(centre.shape) @ root.T
        if attempt >= tries:
            again[np.isfinite(value)] = best[np.isfinite(value)]
        point, other = find_modes(likelihood, effects, values, again, tolerance)
        better = other < value - 1e-3
        best[better], value[better] = point[better], other[better]
    return best


def integrated(
    likelihood: Likelihood, effects: Effects, values: Values, near: Floats, steps: int = 1
) -> Floats:
    """Minus the log likelihood for each parameter set, and the log determinants' part of it.

    The effects start `near` the modes, as (subject, set, effect). Every set takes the same number
    of Newton steps, so that the results are smooth enough to be differenced.
    """
    sets, q = near.shape[1:]
    cuts = list(parts(sets, cells_of(likelihood, q), _MOST_CELLS))
    if len(cuts) > 1:
        each = (
            integrated(likelihood, effects, columns(values, c), near[:, c], steps) for c in cuts
        )
        return np.hstack(list(each))

    mean, prior = moments(effects, values, sets)
    precision, everyone = np.linalg.inv(prior), np.arange(effects.subjects)
    for step in range(steps + 1):
        found = expand_effects(likelihood, effects, values, near, everyone)
        pull = (precision @ (near - mean)[..., None])[..., 0]
        curvature = np.nan_to_num(found.information, posinf=0, neginf=0) + precision
        root = stacked.cholesky(curvature.T)
        lifted = stacked.solve_lower(root, (found.gradient + pull).T)
        gain = 0.5 * (lifted**2).sum(axis=0).T
        # A subject whose mode sits on a kink has a gradient there, but nowhere better to go.
        trusted = gain < 1e-2
        if step < steps:
            near = near - stacked.solve_upper(root, lifted).T * trusted[..., None]
    joint = found.value + 0.5 * (pull * (near - mean)).sum(axis=2) - gain * trusted
    volume = stacked.log_diagonal(root).sum(axis=1) + len(near) / 2 * np.linalg.slogdet(prior)[1]
    return np.array([joint.sum(axis=0) + volume, volume])
