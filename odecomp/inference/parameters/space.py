"""All the unknowns that subjects share, as one vector of free coordinates, with their prior."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.engines.target import Box, Quadratic
from odecomp.inference.parameters.coordinates import LINEAR, Coordinate, SoftLog, Transform
from odecomp.language.model import Block
from odecomp.parameters import corr_name, partial_name, roughness_name, sd_name

#: The shape of the default prior on correlations (Lewandowski, Kurowicka and Joe).
LKJ = 2.0
#: The default prior's standard deviation for an unknown function's level and trend, in its sizes.
LEVEL_SD = 10.0
#: While searching, the standard deviation that keeps a coordinate with no prior from running off.
_LEASH = 8.0
#: In e-folds: no logarithm is optimised further, so that products of a few cannot overflow.
FARTHEST = 200.0
#: For differences of the prior, which is smooth and has no error of its own.
_STEP = 1e-3


@dataclass(frozen=True)
class Shape:
    """An unknown function's coefficients are centre + size * shapes @ weights."""

    name: str
    shapes: Floats
    size: float
    centre: float = 0.0

    @property
    def count(self) -> int:
        """Of the weights. The finest wiggles of a basis may be left out."""
        return self.shapes.shape[1]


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
    #: In a density, a coordinate with no prior has a weak one that keeps it from running off.
    leashed: bool = True
    #: Optimisation leaves the noise alone, since the curves could otherwise absorb it all.
    noise_held: bool = False
    #: Rough sizes of the medians that are fixed, as a coordinate has for its own.
    fixed_sizes: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [coordinate.name for coordinate in self.coordinates]

    @cached_property
    def weights(self) -> dict[str, slice]:
        """Where each unknown function's weights lie in a point."""
        ends = np.cumsum([len(self.coordinates), *(f.count for f in self.functions)]).tolist()
        return {f.name: slice(*ends[i : i + 2]) for i, f in enumerate(self.functions)}

    @cached_property
    def size(self) -> int:
        return len(self.coordinates) + sum(f.count for f in self.functions)

    @cached_property
    def wiggles(self) -> Bools:
        """(function, entry of a point): the weights that a function's roughness governs."""
        wiggles = np.zeros((len(self.functions), self.size), bool)
        for row, where in zip(wiggles, self.weights.values(), strict=True):
            row[where.start + 2 : where.stop] = True
        return wiggles

    @property
    def log_penalties(self) -> Floats:
        """Of the functions' wiggles, while their roughnesses are fixed."""
        return -2 * np.log([self.fixed[roughness_name(shape.name)] for shape in self.functions])

    def having(self, *roles: str) -> Bools:
        """Which entries of a point have these roles. A function's weights are parameters."""
        own = [coordinate.role in roles for coordinate in self.coordinates]
        return np.array(own + ["parameter" in roles] * (self.size - len(own)), bool)

    @property
    def free(self) -> Bools | None:
        """The entries that an optimiser moves, if not all."""
        return ~self.having("noise") if self.noise_held else None

    @cached_property
    def box(self) -> Box:
        box = Box.everywhere(self.size)
        for i, coordinate in enumerate(self.coordinates):
            low, high = coordinate.box
            most = np.inf if coordinate.transform is LINEAR else FARTHEST
            box.lower[i] = -most if low == -np.inf else low
            box.upper[i] = most if high == np.inf else high
        return box

    @cached_property
    def _by_transform(self) -> list[tuple[Transform | SoftLog, Ints, Floats, Floats]]:
        """The coordinates whose bounds are numbers, with their offsets and factors as columns."""
        groups: dict[Transform | SoftLog, list[tuple[float, ...]]] = {}
        for i, c in enumerate(self.coordinates):
            if not c.dependent:
                groups.setdefault(c.transform, []).append((i, *c.placing({})))
        tables = {transform: np.array(rows, float) for transform, rows in groups.items()}
        return [(f, a[:, 0].astype(np.int64), a[:, 1:2], a[:, 2:]) for f, a in tables.items()]

    @cached_property
    def _dependent(self) -> list[tuple[int, Coordinate]]:
        return [(i, c) for i, c in enumerate(self.coordinates) if c.dependent]

    def values(self, points: Floats) -> dict[str, Any]:
        """The named values at (batch, size) points."""
        columns, table = points.T, np.empty((len(self.coordinates), len(points)))
        for transform, index, offset, factor in self._by_transform:
            table[index] = offset + factor * transform.forward(columns[index])
        values: dict[str, Any] = dict(zip(self.names, table, strict=True), **self.fixed)
        for i, coordinate in self._dependent:
            table[i] = coordinate.value(columns[i], values)
        for shape in self.functions:
            weights = columns[self.weights[shape.name]]
            values[shape.name] = shape.centre + (shape.size * shape.shapes) @ weights
        for block in self.blocks:
            if len(block.names) > 1:
                root = _correlation_root(block, values, len(points))
                for (j, first), (i, second) in combinations(enumerate(block.names), 2):
                    values[corr_name(first, second)] = (root[:, i] * root[:, j]).sum(axis=1)
        return values

    def evaluate(self, points: Floats) -> tuple[dict[str, Any], Floats]:
        """The named values, and the log prior up to a constant."""
        values = Space.values(self, points)
        prior, columns = np.zeros(len(points)), np.ascontiguousarray(points.T)
        for i, coordinate, stretched in self._with_priors:
            if coordinate.prior:
                prior += coordinate.prior.log_density(values[coordinate.name], stretched)
            if stretched:
                prior += coordinate.log_slope(columns[i], values)
        if len(self._leashed):
            prior -= 0.5 / _LEASH**2 * np.square(columns[self._leashed]).sum(axis=0)
        for _, coordinate in self._dependent:  # such bounds may leave no room
            prior += 0 * values[coordinate.name]
        for shape in self.functions:
            weights = columns[self.weights[shape.name]]
            roughness = values[roughness_name(shape.name)]
            prior -= 0.5 * ((weights[2:] / roughness) ** 2).sum(axis=0)
            if self.density:
                prior -= (len(weights) - 2) * np.log(roughness)
                prior -= 0.5 * ((weights[:2] / LEVEL_SD) ** 2).sum(axis=0)
        for block in self.blocks:
            if len(block.names) > 1 or block.wishart:
                prior += self._block_prior(block, values, len(points))
        for margin in evaluate(self.constraints, values) if self.constraints else ():
            prior[~np.broadcast_to(margin > 0, prior.shape)] = -np.inf
        prior[~(prior < np.inf)] = -np.inf
        return values, prior

    @cached_property
    def _with_priors(self) -> list[tuple[int, Coordinate, bool]]:
        """Also whether each prior is a density over the coordinate. An adhesion's always is, as it
        has no likeliest value except on the log scale, where its prior peaks."""
        return [
            (i, c, self.density or c.role == "adhesion")
            for i, c in enumerate(self.coordinates)
            if c.prior or c.name in self.in_blocks
        ]

    @cached_property
    def _leashed(self) -> Ints:
        held = [i for i, *_ in self._with_priors]
        return np.setdiff1d(np.arange(len(self.coordinates) * self.density * self.leashed), held)

    @cached_property
    def _prior_offsets(self) -> Floats:
        """None but the point itself, if the prior is flat."""
        sloped = bool(self._with_priors or len(self._leashed) or self.functions)
        moves = _STEP * np.eye(self.size * sloped, self.size)
        return np.concatenate([np.zeros((1, self.size)), moves, -moves])

    def prior(self, points: Floats) -> Quadratic:
        """Minus the log prior, with its curvature along each coordinate where that is positive."""
        offsets, (count, size) = self._prior_offsets, points.shape
        value, (slope, bend) = np.zeros(count), np.zeros((2, count, size))
        if len(offsets) > 1 or self.constraints or self._dependent:
            near = (points[:, None] + offsets).reshape(-1, size)
            logs = self.evaluate(near)[1].reshape(count, len(offsets))
            value -= logs[:, 0]
        if len(offsets) > 1:
            # Next to a constraint, one side is forbidden and the other has to do.
            logs = np.where(logs > -np.inf, logs, logs[:, :1])
            up, down = logs[:, 1 : size + 1], logs[:, size + 1 :]
            slope, bend = (down - up) / (2 * _STEP), np.maximum(2 * logs[:, :1] - up - down, 0)
        curvature = np.zeros((count, size, size))
        curvature.reshape(count, -1)[:, :: size + 1] = bend / _STEP**2
        return Quadratic(value, slope, curvature)

    @cached_property
    def in_blocks(self) -> set[str]:
        """The coordinates whose prior is that of their block."""
        spreads = {sd_name(name) for block in self.blocks if block.wishart for name in block.names}
        return spreads | {c.name for c in self.coordinates if c.role == "partial"}

    def _block_prior(self, block: Block, values: Mapping[str, Any], size: int) -> Floats:
        """That of the block's correlations, and under a Wishart prior of its spreads too."""
        m, log_det, stretch = len(block.names), np.zeros(size), np.zeros(size)
        for (j, first), (_, second) in combinations(enumerate(block.names), 2):
            left = np.log1p(-(values[partial_name(first, second)] ** 2))
            log_det += left
            stretch += (m - j - 2) / 2 * left
        if not block.wishart:
            return (LKJ - 1) * log_det + stretch if self.density else np.zeros(size)

        sds = np.stack([values[sd_name(name)] for name in block.names], axis=1)
        log_det += 2 * np.log(sds).sum(axis=1)
        root = _correlation_root(block, values, size)
        inverse = np.linalg.inv(np.nan_to_num(root * sds[:, :, None]) + 1e-150 * np.eye(m))
        trace = ((inverse @ np.linalg.inv(block.wishart.scale)) * inverse).sum(axis=(1, 2))
        prior = -(block.wishart.df - m - 1) / 2 * log_det - trace / 2
        stretch += m * np.log(sds).sum(axis=1) - (m + 1) * log_det
        return prior + stretch if self.density else prior

    def locate(self, wanted: Mapping[str, Any], otherwise: Floats) -> Floats:
        """The points with the `wanted` values, keeping `otherwise` where there is none or no
        coordinate gives it, and moved into the box. Functions are wanted by their coefficients."""
        points = np.array(otherwise, float)
        values: dict[str, Any] = dict(self.fixed)
        for coordinate, z in zip(self.coordinates, points.T, strict=False):
            if coordinate.name in wanted:
                found = coordinate.free(wanted[coordinate.name], values)
                z[:] = np.where(np.isfinite(found), found, z)
            if self._dependent:
                values[coordinate.name] = coordinate.value(z.clip(*coordinate.box), values)
        for shape in self.functions:
            if shape.name in wanted:
                relative = (wanted[shape.name] - shape.centre) / shape.size
                axes, sizes = np.linalg.qr(shape.shapes)
                points[:, self.weights[shape.name]] = np.linalg.solve(sizes, axes.T @ relative).T
        return self.box.clip(points)

    def carried(self, other: "Space", points: Floats) -> Floats:
        """The points of another space, in this one."""
        # A value that has been rounded onto its bound keeps its coordinate.
        otherwise = np.zeros((len(points), self.size))
        for i, name in enumerate(self.names):
            if name in other.names:
                otherwise[:, i] = points[:, other.names.index(name)]
        return self.locate(other.values(points), otherwise)

    def slopes(self, point: Floats) -> tuple[Floats, Floats]:
        """The coordinates' values at a point, and the sizes of their derivatives."""
        named = Space.values(self, point[None])
        slopes = np.empty(len(self.coordinates))
        for transform, index, _, factor in self._by_transform:
            slopes[index] = np.abs(factor[:, 0]) * np.exp(transform.log_slope(point[index]))
        for i, coordinate in self._dependent:
            slopes[i] = np.exp(coordinate.log_slope(point[i : i + 1], named))[0]
        return np.array([named[name][0] for name in self.names]), slopes

    def changed(self, changes: Mapping[str, Mapping[str, Any]]) -> "Space":
        """With some fields of the named coordinates replaced."""
        coordinates = tuple(
            replace(c, **changes[c.name]) if c.name in changes else c for c in self.coordinates
        )
        return replace(self, coordinates=coordinates)

    def fixing(self, values: Mapping[str, float]) -> "Space":
        return replace(self, fixed={**self.fixed, **values})

    def unboxed(self) -> "Space":
        """With no box, for a sampler. The same object if it has none."""
        changes = {
            c.name: {"boxed": False, "linear": False, "scale": c.size, "soft": c.role == "spread"}
            for c in self.coordinates
            if c.box != (-np.inf, np.inf) or (c.boxed and c.role == "spread")
        }
        return self.changed(changes) if changes else self


def _correlation_root(block: Block, values: Mapping[str, Any], size: int) -> Floats:
    """The Cholesky factors of the block's correlations, from their partial ones."""
    m = len(block.names)
    root, left = np.zeros((size, m, m)), np.ones((size, m))
    for (j, first), (i, second) in combinations(enumerate(block.names), 2):
        partial = values[partial_name(first, second)]
        root[:, i, j] = partial * np.sqrt(left[:, i])
        left[:, i] *= 1 - partial**2
    root[:, range(m), range(m)] = np.sqrt(left)
    return root
