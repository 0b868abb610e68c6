"""Wide, proper priors for what the model leaves without one, scaled from the data."""

from dataclasses import replace

import numpy as np

from odecomp.inference.coordinates import Belief, Coordinate
from odecomp.inference.located import Located, inverse
from odecomp.inference.population import PopulationObjective
from odecomp.inference.space import LEVEL_SD, Space

_WIDE = 10.0
_WIDE_LOG = 2.5


def with_default_priors(located: Located) -> Located:
    """Each is scaled from the optimum where the data pin that down, else from the rough size."""
    space = located.space
    lacking = [c for c in space.coordinates if not (c.prior or c.name in space.in_blocks)]
    if not lacking:
        return located
    values, slopes = space.slopes(located.best)
    errors = np.sqrt(np.abs(np.diag(inverse(located.optima.curvature[0]))))
    changes, unbounded = {}, list(located.unbounded)
    for coordinate in lacking:
        i = space.names.index(coordinate.name)
        share = errors[i] * slopes[i] / abs(values[i])
        pinned = share < 1 or (coordinate.linear and errors[i] < 2)
        estimate = values[i] if pinned else None
        if not share < 0.1 and _levels_off(located, i):
            # The prior must at least reach well onto the level ground.
            estimate = np.sign(values[i]) * np.clip(
                abs(values[i]), coordinate.size, 1e3 * coordinate.size
            )
            unbounded.append(coordinate.name)
        changes[coordinate.name] = {"prior": _default(coordinate, estimate)}
    located = located.in_space(space.changed(changes)).polished()
    return replace(located, unbounded=tuple(unbounded))


def _levels_off(located: Located, i: int) -> bool:
    """Whether a parameter could be hundreds of times as large and fit about as well."""
    space, coordinate = located.space, located.space.coordinates[i]
    if coordinate.role != "parameter" or coordinate.linear or coordinate.upper < np.inf:
        return False
    if isinstance(located.objective, PopulationObjective) or coordinate.below:
        return False
    far = located.best.copy()
    far[i] += 6 if coordinate.bounded else np.copysign(6, far[i])
    objective = located.objective
    far = objective.minimize(far[None], 0.05, np.arange(space.size) != i, iterations=10).point[0]
    near_misfit, far_misfit = objective.misfit(np.array([located.best, far]))[0]
    return bool(far_misfit < near_misfit + 2)


def _default(coordinate: Coordinate, estimate: float | None) -> Belief:
    low, high, size = coordinate.lower, coordinate.upper, coordinate.size
    reach = max(abs(estimate or 0), size)
    if np.isfinite([low, high]).all():
        return Belief("uniform", (low, high))
    if coordinate.role == "spread":
        return Belief("halfnormal", (size,))
    if coordinate.linear:
        return Belief("normal", (estimate or coordinate.centre, _WIDE_LOG * size))
    if coordinate.role == "noise" and low == 0:
        return Belief("halfnormal", (max(_WIDE * (estimate or 0), 3 * size),))
    if low == 0:
        return Belief("lognormal", (float(np.log(estimate or size)), _WIDE_LOG))
    return Belief("normal", (float(np.clip(0, low, high)), _WIDE * reach))


def describe_priors(space: Space) -> dict[str, str]:
    described = {}
    for coordinate in space.coordinates:
        if prior := coordinate.prior:
            name = coordinate.name
            described["precision" + name[2:] if prior.on_precision else name] = str(prior)
    for block in space.blocks:
        names = ",".join(block.names)
        if block.wishart:
            scale = [list(row) for row in block.wishart.scale]
            described[f"precision({names})"] = f"wishart({block.wishart.df:g}, {scale})"
        elif len(block.names) > 1 and space.density:
            described[f"corr({names})"] = "lkj(2) (default)"
    for shape in space.functions if space.density else ():
        level = Belief("normal", (shape.centre, LEVEL_SD * shape.size))
        described[shape.name] = f"smooth, with level and trend {level}"
    return described
