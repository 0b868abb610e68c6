"""What each subject has of its own: random effects and uncertain starts, as one normal vector."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.data import Dataset
from odecomp.distributions.priors import DISTRIBUTIONS
from odecomp.language.model import Block, Model, Prior, Scale
from odecomp.language.occasions import copies
from odecomp.parameters import corr_name, sd_name
from odecomp.simulation.effects import from_scale, to_scale


@dataclass(frozen=True)
class Effects:
    """The vector holds the varying parameters on their `vary` scales, each divided by its unit,
    and then for each start the standard normal number whose quantile it is.

    An occasion's effect is a parameter like any other, with a mean of 0 on the plain scale.
    """

    #: Each block once for the subject, or once for each of its occasions, with its effects' names.
    groups: tuple[tuple[Block, tuple[str, ...]], ...]
    units: Floats
    starts: Mapping[str, Prior]
    #: The inputs at each subject's start, as (subject, 1).
    inputs: Mapping[str, Floats]
    subjects: int

    @staticmethod
    def none(subjects: int) -> "Effects":
        return Effects((), np.empty(0), {}, {}, subjects)

    @property
    def varying(self) -> list[str]:
        return [name for _, names in self.groups for name in names]

    @property
    def names(self) -> list[str]:
        return [*self.varying, *self.starts]

    @property
    def size(self) -> int:
        return len(self.units) + len(self.starts)

    def distribution(self, values: Mapping[str, Any], size: int) -> tuple[Floats, Floats]:
        """The vector's mean and covariance, as (effect, batch) and (effect, effect, batch)."""
        mean, covariance = np.zeros((self.size, size)), np.zeros((self.size, self.size, size))
        covariance[range(self.size), range(self.size)] = 1
        at = 0
        for block, _ in self.groups:
            sds = {}
            for i, (name, scale) in enumerate(zip(block.names, block.scales, strict=True), at):
                mean[i] = 0 if block.by else to_scale(scale, values[name]) / self.units[i]
                sds[i] = values[sd_name(name)] / self.units[i]
                covariance[i, i] = sds[i] ** 2 + 1e-20
            for (i, first), (j, second) in combinations(enumerate(block.names, at), 2):
                # Shrunk by a hair, so that a correlation of 1 has a precision that can be squared.
                shared = (1 - 1e-6) * values.get(corr_name(first, second), 0.0) * sds[i] * sds[j]
                covariance[i, j] = covariance[j, i] = shared
            at += len(block.names)
        return mean, covariance

    def own(self, values: Mapping[str, Any], vectors: Floats) -> dict[str, Floats]:
        """Each subject's values, as (subject, batch), from (effect, subject, batch)."""
        scales: list[Scale] = [
            "plain" if block.by else scale for block, _ in self.groups for scale in block.scales
        ]
        own = {
            name: from_scale(scale, unit * vector)
            for name, scale, unit, vector in zip(
                self.varying, scales, self.units, vectors, strict=False
            )
        }
        for (name, prior), vector in zip(
            self.starts.items(), vectors[len(self.units) :], strict=True
        ):
            quantile = DISTRIBUTIONS[prior.family].from_normal
            assert quantile is not None
            own[name] = quantile(
                vector, *evaluate(prior.arguments, {**values, **own, **self.inputs})
            )
        return own


def effects_of(
    model: Model, dataset: Dataset, units: Mapping[str, float], starts: Mapping[str, Prior]
) -> Effects:
    """`units` has a rough standard deviation for each name of each block."""
    first = np.searchsorted(dataset.segments.subject, np.arange(dataset.subjects))
    inputs = dataset.pieces.value[np.searchsorted(dataset.pieces.segment, first)]
    named = {name: inputs[:, i, None] for i, name in enumerate(model.inputs)}
    named["t"] = dataset.segments.start[first, None]
    groups = tuple((block, names) for block in model.blocks for names in copies(model, block))
    sizes = np.array([units[name] for block, _ in groups for name in block.names], float)
    return Effects(groups, sizes, starts, named, dataset.subjects)


def wide_start(mean: float, sd: float) -> Prior:
    return Prior("normal", (sympy.Float(mean), sympy.Float(sd)))
