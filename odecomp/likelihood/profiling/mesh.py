"""B-spline bases for the slack of every segment at once."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset, Rows
from odecomp.likelihood.profiling.assemble import Basis, Blocks
from odecomp.likelihood.profiling.marginalise import Mesh
from odecomp.numerics.collocation import radau_rule
from odecomp.numerics.splines import gauss_legendre, local_basis
from odecomp.solver.program import OutputTimes

#: A moment as segment + 1j * time. NumPy sorts these by segment and then by time.
Keys = np.ndarray

_CLOSEST = 1e-4


def keys(segment: Ints, time: Floats) -> Keys:
    return segment + 1j * time


@dataclass(frozen=True)
class Splines:
    """Sorted breakpoints, each segment's ends among them, and how often each is tied."""

    points: Keys
    ties: Ints
    order: int

    def __post_init__(self) -> None:
        edge = np.diff(self.points.real, prepend=-1, append=-1) != 0
        self.ties[edge[:-1] | edge[1:]] = self.order

    def basis(self, moments: Keys, weight: Floats | None = None) -> Basis:
        segment = moments.real.astype(np.int64)
        bounds = np.searchsorted(self.points.real, np.arange(self.points.real[-1] + 2))
        left = np.searchsorted(self.points, moments, "right") - 1
        left = np.clip(left, bounds[segment], bounds[segment + 1] - 2)
        counted = np.concatenate([[0], np.cumsum(self.ties)])
        first = counted[left + 1] - self.order
        time = np.maximum(moments.imag, self.points.imag[left])
        value, slope = local_basis(np.repeat(self.points.imag, self.ties), first, time, self.order)
        weight = np.empty(0) if weight is None else weight
        return Basis(first - counted[bounds[segment]], value, slope, weight)

    def sizes(self) -> Ints:
        """The number of basis functions of each segment."""
        return (
            np.bincount(self.points.real.astype(np.int64), self.ties).astype(np.int64) - self.order
        )


def segment_ends(dataset: Dataset) -> tuple[Keys, Keys]:
    """A segment with a single time is given a little length, to carry a basis."""
    start, end = dataset.segments.start, dataset.segments.end
    number = np.arange(len(start))
    least = 1e-6 * (np.ptp(np.concatenate([start, end])) or max(np.abs(end).max(), 1.0))
    return keys(number, start), keys(number, np.where(end > start, end, start + least))


def tied_splines(dataset: Dataset, wanted: Keys, order: int, splits: int = 1) -> Splines:
    """Splines that may kink at each breakpoint, as the slack does at each measurement."""
    start, end = segment_ends(dataset)
    segment = wanted.real.astype(np.int64)
    # Snapped, because an interval far shorter than the rest would only add rounding error.
    grain = _CLOSEST * (end.imag - start.imag)[segment] / splits
    slot = np.rint((wanted.imag - start.imag[segment]) / grain)
    inside = (slot > 0) & (slot < splits / _CLOSEST)
    _, kept = np.unique(keys(segment, slot)[inside], return_index=True)
    points = np.sort(np.concatenate([start, wanted[inside][kept], end]))
    apart = (
        np.diff(points.imag, prepend=-np.inf)
        > 0.1 * _CLOSEST / splits * ((end.imag - start.imag)[points.real.astype(np.int64)])
    )
    points = points[apart | (np.diff(points.real, prepend=-1) != 0)]
    points = subdivided(points, splits)
    return Splines(points, np.full(len(points), order - 1), order)


def subdivided(points: Keys, splits: int) -> Keys:
    within = np.diff(points.real) == 0
    shares = np.arange(1, splits) / splits
    extra = points[:-1][within, None] + np.diff(points)[within, None] * shares
    return np.sort(np.concatenate([points, extra.ravel()]))


def smooth_splines(
    dataset: Dataset, knots: Floats, order: int, kinks: Keys, overhang: bool
) -> Splines:
    """The papers' splines on the user's knots, tied only at `kinks`.

    With `overhang` they run on to the last knot, past the segment's end.
    """
    start, end = segment_ends(dataset)
    if overhang:
        end = keys(end.real, np.maximum(end.imag, knots[-1]))
    grid = keys(start.real[:, None], knots[None, :]).ravel()
    points = np.concatenate([grid, kinks])
    segment = points.real.astype(np.int64)
    hair = 1e-9 * (end.imag - start.imag)[segment]
    inside = (points.imag > start.imag[segment] + hair) & (points.imag < end.imag[segment] - hair)
    tied = np.arange(len(points)) >= len(grid)
    if len(kinks):
        kinks = np.sort(kinks)
        after = np.searchsorted(kinks, points - 1j * hair).clip(max=len(kinks) - 1)
        inside &= (
            tied | (np.abs((kinks[after] - points).imag) > hair) | (kinks[after].real != segment)
        )
    points = np.unique(np.concatenate([start, points[inside], end]))
    return Splines(points, np.where(np.isin(points, kinks), order - 1, 1), order)


def build_mesh(dataset: Dataset, splines: Splines, rows: Rows, states: int, count: int = 0) -> Mesh:
    """With a `count`, Gauss-Legendre quadrature, split where inputs kink.

    Otherwise Radau's, with one node for each coefficient of tied splines. Every residual can then
    be zero, so that no equation's spline error is passed to another, whatever their adhesions.
    """
    cuts = splines.points
    if count:
        pieces = keys(dataset.pieces.segment, dataset.pieces.time)
        start, end = segment_ends(dataset)
        inside = (pieces > start[dataset.pieces.segment]) & (pieces < end[dataset.pieces.segment])
        cuts = np.union1d(cuts, pieces[inside])
    within, weights = gauss_legendre(count) if count else radau_rule(splines.order - 1)
    same = np.diff(cuts.real) == 0
    left, width = cuts[:-1][same, None], np.diff(cuts)[same, None]
    nodes = (left + width * np.minimum(within, 1 - 1e-7)).ravel()
    segment, time = nodes.real.astype(np.int64), nodes.imag.copy()
    at_nodes = splines.basis(nodes, (width.imag * weights).ravel())

    sizes = splines.sizes()
    first = np.concatenate([[0], np.cumsum(sizes)])
    leads = at_nodes.lead + first[segment]
    neighbour = leads[np.searchsorted(leads, np.arange(first[-1]) - splines.order + 1)]
    moments = OutputTimes(
        np.searchsorted(segment, np.arange(len(first))),
        time,
        np.zeros(len(time), np.int64),
        np.ascontiguousarray(dataset.pieces.at(segment, time)),
    )
    outline = np.repeat((neighbour - np.repeat(first[:-1], sizes)) * states, states)
    return Mesh(
        first * states, outline, moments, at_nodes, splines.basis(keys(rows.segment, rows.time))
    )


@lru_cache(maxsize=128)
def penalty_blocks(states: int, entries: tuple[tuple[int, int], ...]) -> Blocks:
    number = {position: i for i, position in enumerate(entries)}
    terms: dict[tuple[int, int], list[tuple[int, int, int]]] = {(k, k): [] for k in range(states)}
    by_equation: list[list[int]] = [[] for _ in range(states)]
    for j, k in entries:
        by_equation[j].append(k)
        terms.setdefault((j, k), [])
        terms.setdefault((k, j), [])
    for j, used in enumerate(by_equation):
        for k in used:
            for l in used:
                terms.setdefault((k, l), []).append((j, number[j, k], number[j, l]))
    couples, products = [], []
    for (k, l), found in sorted(terms.items()):
        products += found
        couples.append((k, l, number.get((k, l), -1), number.get((l, k), -1), len(products)))
    return Blocks(np.array(couples, np.int64), np.array(products, np.int64).reshape(-1, 3))
