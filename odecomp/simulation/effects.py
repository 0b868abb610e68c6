"""Variation between subjects: the `vary` scales, and drawing subjects."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from odecomp.arrays import Floats
from odecomp.errors import ModelError
from odecomp.language.model import Block, Scale
from odecomp.parameters import corr_name, sd_name

_RANGES = {"plain": "finite", "log": "above 0", "logit": "between 0 and 1"}


def to_scale(scale: Scale, x: Any) -> Any:
    """A parameter on the scale on which its subjects' effects are normal."""
    return np.log(x) if scale == "log" else special.logit(x) if scale == "logit" else x


def from_scale(scale: Scale, u: Any) -> Any:
    return np.exp(u) if scale == "log" else special.expit(u) if scale == "logit" else u


def draw_subjects(
    block: Block, values: Mapping[str, float], subjects: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Each subject's value of the block's parameters. A correlation left out is 0."""
    sds = np.array([values.get(sd_name(name), 0.0) for name in block.names])
    effects = rng.standard_normal((subjects, len(sds))) @ _root(block, values).T * sds
    drawn = {}
    for name, scale, effect in zip(block.names, block.scales, effects.T, strict=True):
        if name not in values:
            continue
        typical = to_scale(scale, values[name])
        if not np.isfinite(typical):
            raise ModelError(
                f"{name} varies on the {scale} scale, so it must be {_RANGES[scale]}, "
                f"not {values[name]:g}"
            )
        drawn[name] = from_scale(scale, typical + effect)
    return drawn


def _root(block: Block, values: Mapping[str, float]) -> Floats:
    """The symmetric square root of the correlation matrix, which may be singular."""
    correlation = np.eye(len(block.names))
    for (i, first), (j, second) in combinations(enumerate(block.names), 2):
        correlation[i, j] = correlation[j, i] = values.get(corr_name(first, second), 0.0)
    sizes, axes = np.linalg.eigh(correlation)
    if sizes[0] < -1e-12:
        raise ModelError(
            f"the correlations of {', '.join(block.names)} are impossible: each must lie between "
            "-1 and 1, and together they must form a positive semidefinite matrix"
        )
    return axes * np.sqrt(np.maximum(sizes, 0.0)) @ axes.T
