"""All the unknowns that subjects share, as one vector of free coordinates, with their prior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats
from odecomp.compiler.printer import evaluate
from odecomp.inference.coordinates import Coordinate
from odecomp.language.model import Block

#: The shape of the default prior on correlations (Lewandowski, Kurowicka and Joe).
LKJ = 2.0
#: The default prior's standard deviation for an unknown function's level and trend, in its sizes.
LEVEL_SD = 10.0
#: While searching, the standard deviation that keeps a coordinate with no prior from running off.
_LEASH = 8.0


def roughness_name(function: str) -> str:
    return f"roughness({function})"


def partial_name(first: str, second: str) -> str:
    return f"partial({first},{second})"


@dataclass(frozen=True)
class Shape:
    """An unknown function's coefficients are centre + size * shapes @ weights."""

    name: str
    shapes: Floats
    size: float
    centre: float = 0.0


@dataclass(frozen=True)
class Space:
    """A point is the coordinates, and then the weights of each unknown function."""

    coordinates: tuple[Coordinate, ...]
    functions: tuple[Shape, ...] = ()
    blocks: tuple[Block, ...] = ()
    fixed: Mapping[str, float] = field(default_factory=dict)
    #: Constraints that no coordinate's bounds enforce. Each must be positive.
    constraints: tuple[sympy.Expr, ...] = ()
    #: The prior is a density over points, for sampling. Otherwise it is that of the values.
    density: bool = False
    #: Optimisation leaves the noise alone, since the curves could otherwise absorb it all.
    noise_held: bool = False

    @cached_property
    def names(self) -> list[str]:
        return [coordinate.name for coordinate in self.coordinates]

    @cached_property
    def weights(self) -> dict[str, slice]:
        """Where each unknown function's weights lie in a point."""
        ends = np.cumsum([len(self.coordinates), *(len(f.shapes) for f in self.functions)]).tolist()
        return {f.name: slice(*ends[i : i + 2]) for i, f in enumerate(self.functions)}

    @cached_property
    def size(self) -> int:
        return len(self.coordinates) + sum(len(f.shapes) for f in self.functions)

    @cached_property
    def wiggles(self) -> Bools:
        """(function, entry of a point): the weights that a function's roughness governs."""
        wiggles = np.zeros((len(self.functions), self.size), bool)
        for row, where in zip(wiggles, self.weights.values(), strict=True):
            row[where.start + 2 : where.stop] = True
        return wiggles

    def having(self, *roles: str) -> Bools:
        """Which entries of a point have these roles. A function's weights are parameters."""
        own = [coordinate.role in roles for coordinate in self.coordinates]
        return np.array(own + ["parameter" in roles] * (self.size - len(own)), bool)

    def evaluate(self, points: Floats) -> tuple[dict[str, Any], Floats]:
        """The named values at (batch, size) points, and the log prior up to a constant."""
        values: dict[str, Any] = dict(self.fixed)
        prior, columns = np.zeros(len(points)), np.ascontiguousarray(points.T)
        for coordinate, z in zip(self.coordinates, columns, strict=False):
            values[coordinate.name] = x = coordinate.value(z, values)
            # An adhesion has no likeliest value except on the log scale, where its prior peaks.
            stretched = self.density or coordinate.role == "adhesion"
            if coordinate.prior:
                prior += coordinate.prior.log_density(x, stretched)
            if stretched and (coordinate.prior or coordinate.name in self.in_blocks):
                prior += coordinate.log_slope(z, values)
                continue
            if self.density:
                prior -= 0.5 * (z / _LEASH) ** 2
            if coordinate.above or coordinate.below:  # such bounds may leave no room
                prior += 0 * coordinate.log_slope(z, values)
        for shape in self.functions:
            weights = columns[self.weights[shape.name]]
            roughness = values[roughness_name(shape.name)]
            values[shape.name] = shape.centre + (shape.size * shape.shapes) @ weights
            prior -= 0.5 * ((weights[2:] / roughness) ** 2).sum(axis=0)
            if self.density:
                prior -= (len(weights) - 2) * np.log(roughness)
                prior -= 0.5 * ((weights[:2] / LEVEL_SD) ** 2).sum(axis=0)
        for block in self.blocks:
            if len(block.names) > 1 or block.wishart:
                prior += self._correlate(block, values, len(points))
        for margin in evaluate(self.constraints, values) if self.constraints else ():
            prior[~np.broadcast_to(margin > 0, prior.shape)] = -np.inf
        prior[~(prior < np.inf)] = -np.inf
        return values, prior

    @cached_property
    def in_blocks(self) -> set[str]:
        """The coordinates whose prior is that of their block."""
        spreads = {f"sd({name})" for block in self.blocks if block.wishart for name in block.names}
        return spreads | {c.name for c in self.coordinates if c.role == "partial"}

    def _correlate(self, block: Block, values: dict[str, Any], size: int) -> Floats:
        """Add the block's correlations to `values`, and return their log prior."""
        m = len(block.names)
        root, left = np.zeros((size, m, m)), np.ones((size, m))
        log_det, stretch = np.zeros(size), np.zeros(size)
        pairs = list(combinations(enumerate(block.names), 2))
        for (j, first), (i, second) in pairs:
            partial = values[partial_name(first, second)]
            root[:, i, j] = partial * np.sqrt(left[:, i])
            left[:, i] *= 1 - partial**2
            log_det += np.log1p(-(partial**2))
            stretch += (m - j - 2) / 2 * np.log1p(-(partial**2))
        root[:, range(m), range(m)] = np.sqrt(left)
        for (j, first), (i, second) in pairs:
            values[f"corr({first},{second})"] = (root[:, i] * root[:, j]).sum(axis=1)
        if not block.wishart:
            return (LKJ - 1) * log_det + stretch if self.density else np.zeros(size)

        sds = np.stack([values[f"sd({name})"] for name in block.names], axis=1)
        log_det += 2 * np.log(sds).sum(axis=1)
        inverse = np.linalg.inv(np.nan_to_num(root * sds[:, :, None]) + 1e-150 * np.eye(m))
        trace = ((inverse @ np.linalg.inv(block.wishart.scale)) * inverse).sum(axis=(1, 2))
        prior = -(block.wishart.df - m - 1) / 2 * log_det - trace / 2
        stretch += m * np.log(sds).sum(axis=1) - (m + 1) * log_det
        return prior + stretch if self.density else prior

    def locate(self, wanted: Mapping[str, Any], otherwise: Floats) -> Floats:
        """The points with the `wanted` values, keeping `otherwise` where there is none or it is
        out of bounds. Functions are wanted by their coefficients."""
        points = np.array(otherwise, float)
        values: dict[str, Any] = dict(self.fixed)
        for coordinate, z in zip(self.coordinates, points.T, strict=False):
            if coordinate.name in wanted:
                found = coordinate.free(wanted[coordinate.name], values)
                z[:] = np.where(np.isfinite(found), found, z)
            values[coordinate.name] = coordinate.value(z, values)
        for shape in self.functions:
            if shape.name in wanted:
                relative = (wanted[shape.name] - shape.centre) / shape.size
                points[:, self.weights[shape.name]] = np.linalg.solve(shape.shapes, relative).T
        return points

    def carried(self, other: "Space", points: Floats) -> Floats:
        """The points of another space, in this one."""
        # A value that has been rounded onto its bound keeps its coordinate.
        otherwise = np.zeros((len(points), self.size))
        for i, name in enumerate(self.names):
            if name in other.names:
                otherwise[:, i] = points[:, other.names.index(name)]
        return self.locate(other.evaluate(points)[0], otherwise)

    def slopes(self, point: Floats) -> tuple[Floats, Floats]:
        """The coordinates' values at a point, and their derivatives."""
        values: dict[str, Any] = dict(self.fixed)
        found = np.empty((2, len(self.coordinates)))
        for i, coordinate in enumerate(self.coordinates):
            found[0, i] = values[coordinate.name] = coordinate.value(point[i], values)
            found[1, i] = coordinate.log_slope(point[i], values)
        return found[0], np.exp(found[1])

    def changed(self, changes: Mapping[str, Mapping[str, Any]]) -> "Space":
        """With some fields of the named coordinates replaced."""
        coordinates = tuple(
            replace(c, **changes[c.name]) if c.name in changes else c for c in self.coordinates
        )
        return replace(self, coordinates=coordinates)
