"""What can be profiled: each unknown, and each definition that is a function of them alone."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.inference.parameters.coordinates import Coordinate
from odecomp.inference.parameters.definitions import shared_definitions
from odecomp.inference.parameters.ranges import ANY, Range, bounds_in, range_of
from odecomp.inference.parameters.space import Space
from odecomp.inference.targets.base import ModelTarget
from odecomp.parameters import corr_names

#: For differences of plain formulas.
_STEP = 1e-6


@dataclass(frozen=True)
class Quantities:
    space: Space
    definitions: dict[str, sympy.Expr]
    #: The inputs that are the same on every row.
    inputs: dict[str, Any]
    #: The unknown powers, such as Hill's, that no constraint limits.
    powers: frozenset[str]

    @staticmethod
    def of(target: ModelTarget) -> "Quantities":
        space = target.space
        found = shared_definitions(target.model, target.dataset, space.names, space.fixed)
        parts = [*target.model.rhs, *(o.location for o in target.model.observations)]
        powers = {node.exp for part in parts for node in part.atoms(sympy.Pow)}
        limited = {symbol for margin in space.constraints for symbol in margin.free_symbols}
        names = {symbol.name for power in powers for symbol in power.free_symbols - limited}
        return Quantities(space, *found, frozenset(names))

    @cached_property
    def names(self) -> list[str]:
        return [*self.space.names, *self._correlations, *self.definitions]

    @cached_property
    def _correlations(self) -> list[str]:
        return [name for block in self.space.blocks for name in corr_names(block.names)]

    @cached_property
    def ranges(self) -> dict[str, Range]:
        known = {name: (x, x) for name, x in {**self.space.fixed, **self.inputs}.items()}
        known |= dict.fromkeys(self._correlations, (-1.0, 1.0)) | bounds_in(self.space)
        derived = {name: range_of(formula, known) for name, formula in self.definitions.items()}
        return {name: derived.get(name) or known.get(name, ANY) for name in self.names}

    def at(self, points: Floats) -> Floats:
        """As (quantity, point)."""
        values = self.space.values(points) | self.inputs
        if self.definitions:
            found = evaluate(self.definitions.values(), values)
            values |= zip(self.definitions, found, strict=True)
        return np.array([values[name] for name in self.names]).reshape(-1, len(points))

    def near(self, points: Floats) -> Floats:
        """As (quantity, point, neighbour), for `slopes`."""
        size = self.space.size
        moved = points[:, None] + _STEP * np.eye(size + 1, size, -1)
        return self.at(moved.reshape(-1, size)).reshape(-1, len(points), size + 1)

    def axis(self, index: int, estimate: float, sd: float) -> Coordinate:
        """The scale along which a quantity is moved, where a change of 1 is a large step."""
        name, coordinates = self.names[index], self.space.coordinates
        if index < len(coordinates) and not coordinates[index].dependent:
            return coordinates[index]
        low, high = self.ranges[name]
        if index < len(coordinates):
            own = replace(coordinates[index], above=(), below=(), lower=low, upper=high)
        else:
            own = Coordinate(name, "parameter", abs(estimate) or 1.0, 1.0, lower=low, upper=high)
        return replace(own, scale=float(np.fmin(own.size, sd) or own.size))


def slopes(near: Floats) -> Floats:
    """The gradients of what was computed from `Quantities.near`."""
    return (near[..., 1:] - near[..., :1]) / _STEP
