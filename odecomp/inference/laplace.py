"""Each subject's effects integrated out by Laplace's approximation, with Fisher's information.

With noise that depends on the curve this is NONMEM's FOCE with interaction.
"""

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines import stacked
from odecomp.engines.newton import minimize
from odecomp.inference.derivatives import Expansion, expand, stencil, step_for
from odecomp.inference.effects import Effects
from odecomp.smoothing.exact import Values
from odecomp.smoothing.marginal import Marginal, columns

#: Cells of curves for one expansion, which bounds its memory at some 100 MB.
_MOST_CELLS = 200_000


def moments(effects: Effects, values: Values, size: int) -> tuple[Floats, Floats]:
    """The effects' means and covariances, with the parameter set as the first axis."""
    mean, covariance = effects.distribution(values, size)
    return mean.T, np.moveaxis(covariance, 2, 0)


def expand_effects(
    marginal: Marginal, effects: Effects, values: Values, vectors: Floats, subjects: Ints
) -> Expansion:
    """About `vectors`, as (subject, set, effect), where `values` has one column for each set."""
    count, sets, q = vectors.shape
    offsets = step_for(marginal) * stencil(q).T
    near = (np.moveaxis(vectors, 2, 0)[..., None] + offsets[:, None, None]).reshape(q, count, -1)
    shared = columns(values, np.repeat(np.arange(sets), offsets.shape[1]))
    return expand(marginal, {**shared, **effects.own(shared, near)}, sets, q, subjects)


def find_modes(
    marginal: Marginal, effects: Effects, values: Values, start: Floats, tolerance: float
) -> tuple[Floats, Floats]:
    """Each subject's likeliest effects at one parameter set, and how unlikely they are."""
    mean, covariance = moments(effects, values, 1)
    precision, current = np.linalg.inv(covariance[0]), np.array(start)

    def joint(points: Floats, which: Ints) -> tuple[Floats, Floats, Floats]:
        current[which] = points
        found = expand_effects(marginal, effects, values, current[:, None], which)
        pull = (points - mean) @ precision
        value = found.value[which, 0] + 0.5 * (pull * (points - mean)).sum(axis=1)
        return value, found.gradient[which, 0] + pull, found.information[which, 0] + precision

    found = minimize(joint, start, tolerance=tolerance, iterations=60, longest_step=2, damping=1e-6)
    return found.point, found.value


def best_modes(
    marginal: Marginal,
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
        marginal, effects, values, centre if start is None else start, tolerance
    )
    root = np.linalg.cholesky(covariance[0])
    for attempt in range(start is None, 10):
        if attempt >= tries and np.isfinite(value).all():
            break
        again = centre + min(attempt, 1) * rng.standard_normal(centre.shape) @ root.T
        if attempt >= tries:
            again[np.isfinite(value)] = best[np.isfinite(value)]
        point, other = find_modes(marginal, effects, values, again, tolerance)
        better = other < value - 1e-3
        best[better], value[better] = point[better], other[better]
    return best


def integrated(
    marginal: Marginal, effects: Effects, values: Values, near: Floats, steps: int = 1
) -> Floats:
    """Minus the log likelihood for each parameter set, and the log determinants' part of it.

    The effects start `near` the modes, as (subject, set, effect). Every set takes the same number
    of Newton steps, so that the results are smooth enough to be differenced.
    """
    sets, q = near.shape[1:]
    chunk = max(_MOST_CELLS // (marginal.cells * len(stencil(q)) // 8), 1)
    if sets > chunk:
        parts = (slice(at, at + chunk) for at in range(0, sets, chunk))
        return np.hstack(
            [
                integrated(marginal, effects, columns(values, part), near[:, part], steps)
                for part in parts
            ]
        )

    mean, prior = moments(effects, values, sets)
    precision, everyone = np.linalg.inv(prior), np.arange(effects.subjects)
    for step in range(steps + 1):
        found = expand_effects(marginal, effects, values, near, everyone)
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
