"""Each subject's effects integrated out by Laplace's approximation, with Fisher's information.

With noise that depends on the curve this is NONMEM's FOCE with interaction.
"""

import numpy as np
from scipy import special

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
#: The points that a subject's modes are sought from, and their spread in the population's.
_SCANNED, _WIDER = 48, 1.3


def moments(effects: Effects, values: Values, size: int) -> tuple[Floats, Floats]:
    """The effects' means and covariances, with the parameter set as the first axis."""
    mean, covariance = effects.distribution(values, size)
    return mean.T, np.moveaxis(covariance, 2, 0)


def expand_effects(
    likelihood: Likelihood, effects: Effects, values: Values, vectors: Floats, subjects: Ints
) -> Expansion:
    """About `vectors`, as (subject, set, effect), where `values` has one column for each set."""
    sets, q = vectors.shape[1:]

    def near(offsets: Floats) -> Values:
        shared = columns(values, np.repeat(np.arange(sets), offsets.shape[1]))
        return {**shared, **effects.own(shared, moved(vectors, offsets))}

    return expand(likelihood, near, sets, np.ones(q, bool), subjects)


def moved(vectors: Floats, offsets: Floats) -> Floats:
    """(subject, set, effect) plus (set, neighbour, effect), as `Effects.own` takes them."""
    near = np.moveaxis(vectors, 2, 0)[..., None] + np.moveaxis(offsets, 2, 0)[:, None]
    return near.reshape(*near.shape[:2], -1)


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


def log_likelihoods(
    likelihood: Likelihood, effects: Effects, values: Values, vectors: Floats
) -> Floats:
    """At one parameter set and (subject, point, effect), as (subject, point)."""
    own = effects.own(values, np.moveaxis(vectors, 2, 0))
    return likelihood.log_likelihood({**values, **own}, vectors.shape[1])


def lattice(count: int, size: int) -> Floats:
    """Evenly spread points in the unit cube: even steps, and then Kronecker's sequence."""
    root = 2.0
    for _ in range(30):  # the generalised golden ratio
        root = (1 + root) ** (1 / max(size, 2))
    return np.arange(count)[:, None] * np.append(1 / count, root ** -np.arange(1.0, size)) % 1


def best_modes(
    likelihood: Likelihood,
    effects: Effects,
    values: Values,
    start: Floats | None = None,
    tolerance: float = 1e-6,
) -> Floats:
    """From the likeliest of points that cover the population, and from any `start`.

    A subject can have several modes, as when its period is one of the effects.
    """
    (mean,), (covariance,) = moments(effects, values, 1)
    normal = _WIDER * special.ndtri((lattice(_SCANNED, effects.size) + 0.5 / _SCANNED) % 1)
    normal[_SCANNED // 2] = 0
    scanned = mean + normal @ np.linalg.cholesky(covariance).T
    everyones = np.broadcast_to(scanned, (effects.subjects, *scanned.shape))
    joint = log_likelihoods(likelihood, effects, values, everyones) - (normal**2).sum(axis=1) / 2
    best, value = find_modes(likelihood, effects, values, scanned[joint.argmax(axis=1)], tolerance)
    if start is not None:
        point, other = find_modes(likelihood, effects, values, start, tolerance)
        best = np.where((other < value + 1e-3)[:, None], point, best)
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
