"""Variation between subjects: the `vary` scales, and drawing subjects."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from scipy import special

from odecomp.arrays import Floats
from odecomp.errors import ModelError
from odecomp.language.model import Block, Model, Scale
from odecomp.language.occasions import copies
from odecomp.parameters import corr_name, sd_name

_RANGES = {"plain": "finite", "log": "above 0", "logit": "between 0 and 1"}


def to_scale(scale: Scale, x: Any) -> Any:
    """A parameter on the scale on which its subjects' effects are normal."""
    return np.log(x) if scale == "log" else special.logit(x) if scale == "logit" else x


def from_scale(scale: Scale, u: Any) -> Any:
    return np.exp(u) if scale == "log" else special.expit(u) if scale == "logit" else u


def draw_subjects(
    model: Model, block: Block, values: Mapping[str, float], subjects: int, rng: np.random.Generator
) -> dict[str, Floats]:
    """Each subject's value of the block's parameters, or its occasions' effects.

    A correlation left out is 0.
    """
    typical = {
        name: _typical(name, scale, values[name])
        for name, scale in zip(block.parameters, block.scales, strict=True)
        if name in values
    }
    sds = np.array([values.get(sd_name(name), 0.0) for name in block.names])
    drawn = {}
    for names in copies(model, block):
        effects = rng.standard_normal((subjects, len(sds))) @ _root(block, values).T * sds
        for name, scale, effect in zip(names, block.scales, effects.T, strict=True):
            if block.by:
                drawn[name] = effect
            elif name in typical:
                drawn[name] = from_scale(scale, typical[name] + effect)
    return drawn


def _typical(name: str, scale: Scale, value: float) -> float:
    typical = float(to_scale(scale, value))
    if not np.isfinite(typical):
        raise ModelError(
            f"{name} varies on the {scale} scale, so it must be {_RANGES[scale]}, not {value:g}"
        )
    return typical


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
