"""Student's degrees of freedom."""

import numpy as np

from odecomp.arrays import Floats
from odecomp.data import occasion_codes
from odecomp.inference.solution import Solution
from odecomp.inference.targets.base import ModelTarget
from odecomp.parameters import parts_of


def unbiased(solution: Solution, spent: float) -> tuple[Solution, float]:
    """With noise at RSS / (n - p) where that is the custom; and Student's degrees of freedom."""
    noise, rows = solution.space.having("noise"), round(solution.likelihood.observations.measured)
    freedom = max(rows - spent, 1.0)
    target = solution.target.spending(max(rows - freedom, 0))
    if not noise.any() or target is solution.target:
        return solution, np.inf
    widening = 0 if target.model.functions else np.log(rows / freedom) / 2
    return solution.of(target).polished(solution.optima.point + noise * widening, noise), freedom


def among_subjects(
    target: ModelTarget, steps: Floats, within: Floats, parts: Floats
) -> tuple[Floats, Floats, float]:
    """The `Outcome`'s `steps`, `freedoms` and `fitted_means`.

    A population's information comes from comparing subjects, occasions and rows. Each direction
    mixes the three, as in Satterthwaite's rule.

    Of each direction's information, a share lies `within` subjects, and `parts` in each coordinate.
    Comparing S subjects leaves S - p degrees of freedom once each effect has its median and
    covariates. Maximum likelihood leaves out those p, so its errors are widened.
    """
    model, space, dataset = target.model, target.space, target.dataset
    counts = [(occasion_codes(model, dataset, c) >= 0).sum() for c in model.occasion_columns]
    occasions = min(counts, default=dataset.subjects)
    nested = any(block.by is None for block in model.blocks)
    # Where only occasions vary, it is they that are compared.
    units = dataset.subjects if nested else occasions
    effects = {parameter for block in model.blocks for parameter in block.parameters}
    variation = space.having("spread", "partial")
    spent = max(np.rint(((1 - within)[steps > 0].sum() - variation.sum()) / len(effects)), 1)
    left = max(units - spent, 1)

    lower = [i for i, name in enumerate(space.names) if nested and parts_of(name)[1]]
    with np.errstate(invalid="ignore"):
        share = np.nan_to_num(parts[:, lower].sum(axis=1) / parts.sum(axis=1)).clip(0, 1)
    of_units, of_occasions = (1 - within) * (1 - share), (1 - within) * share
    own = sum(len(b.names) * (occasions if b.by else dataset.subjects) for b in model.blocks)
    own += dataset.subjects * len(target.effects.starts)
    rows = max(target.likelihood.observations.measured - own, left)
    freedoms = 1 / (of_units / left + of_occasions / max(occasions - units, 1) + within / rows)
    return steps / np.sqrt(1 + of_units * (units / left - 1)), freedoms, float(units - left)
