"""Curves that obey the ODE exactly, for batches of parameter sets."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.kernel import kernel_of
from odecomp.data import Dataset, Rows, Timeline
from odecomp.data.events.kinds import Events
from odecomp.language.model import TIME, Model
from odecomp.numerics.collocation import fast_scheme, radau_scheme
from odecomp.numerics.elimination import coupled_groups
from odecomp.numerics.lanes import WIDTH
from odecomp.numerics.splines import DEFAULT_ORDER
from odecomp.smoothing.functions import FunctionBasis
from odecomp.smoothing.kernels import trace
from odecomp.smoothing.kernels.interval import Accuracy
from odecomp.smoothing.kernels.program import Moments, Program

#: Each name's values, broadcastable to (subject, batch). An unknown function has its B-spline
#: coefficients, as (coefficient, batch).
Values = Mapping[str, Any]

_NO_KNOTS = np.empty((0, 2))


@dataclass(frozen=True)
class Resolution:
    """How finely knots are placed, and how many intervals a segment may try for each event."""

    tolerance: float = 1e-4
    budget: int = 200_000


@dataclass(frozen=True)
class Batch:
    """Parameter sets laid out in lanes. If events move, each set has a group to itself."""

    size: int
    repeats: int
    #: (subject or 1, group, slot, lane).
    slots: Floats
    history: trace.History
    #: All the sets have the same curves, as when only their adhesions differ.
    alike: bool

    @property
    def groups(self) -> int:
        return self.slots.shape[1]

    def to_lanes(self, columns: Floats) -> Floats:
        """(..., batch) as (..., group, lane)."""
        return _to_lanes(columns, self.size, self.repeats)

    def from_lanes(self, array: Floats) -> Floats:
        """(..., group, lane) as (..., batch)."""
        flat = array.reshape(*array.shape[:-2], self.groups * WIDTH)
        return flat[..., : self.size * self.repeats : self.repeats]


def _to_lanes(columns: Floats, size: int, repeats: int) -> Floats:
    if repeats > 1 or size % WIDTH or columns.shape[-1] != size:
        padded = np.arange(-(-size * repeats // WIDTH) * WIDTH) // repeats
        columns = columns.take(padded, axis=-1, mode="clip")
    return columns.reshape(*columns.shape[:-1], columns.shape[-1] // WIDTH, WIDTH)


def moments_of(rows: Rows, segments: int) -> Moments:
    first = np.searchsorted(rows.segment, np.arange(segments + 1))
    inputs = np.array(rows.inputs, float, order="C")
    return Moments(first, np.array(rows.time, float), np.array(rows.order, np.int64), inputs)


def program_of(model: Model, bases: Mapping[str, FunctionBasis]) -> Program:
    """Unknown functions that have no basis are read as further inputs."""
    kernel = kernel_of(model)
    table, cell = np.empty((len(bases), 5)), kernel.slots_at + len(kernel.slots)
    for row, basis in zip(table, bases.values(), strict=True):
        pieces = basis.knots - 1
        row[:] = basis.start, (basis.end - basis.start) / pieces, pieces, basis.order, cell
        cell += pieces * basis.order
    return Program(
        address=kernel.compiled.address,
        states=len(model.states),
        inputs=len(model.inputs) + len(model.functions) - len(bases),
        outputs_at=kernel.outputs_at,
        slots_at=kernel.slots_at,
        linear=kernel.linear,
        timed=kernel.timed,
        entries=np.array(kernel.entries, np.int64).reshape(-1, 2),
        functions=table,
    )


class ExactCurves:
    """A model and its subjects' histories. With `knots`, those are used and never refined."""

    def __init__(
        self,
        model: Model,
        dataset: Dataset,
        bases: Mapping[str, FunctionBasis],
        knots: Floats | None = None,
        order: int | None = None,
    ) -> None:
        self.model, self.dataset, self.bases = model, dataset, bases
        self.knots, self.order = knots, order
        self.kernel, self.program = kernel_of(model), program_of(model, bases)
        breaks = [basis.points for basis in bases.values()]
        breaks += [] if knots is None else [knots]
        self.timeline = Timeline(model, dataset, np.concatenate([[], *breaks]))
        self.subject = np.array(dataset.segments.subject, np.int64)
        self.segments = np.arange(len(self.subject))
        pieces = dataset.pieces
        self._pieces = [
            np.array(a, float, order="C") for a in (pieces.time, pieces.value, pieces.slope)
        ]
        self._still: tuple[Events, trace.History] | None = None
        self._accuracies: dict[tuple[Resolution, bool], tuple[Any, Accuracy]] = {}
        #: The most intervals that a segment tried in the last call.
        self.effort = 0

    def batch(self, values: Values, size: int) -> Batch:
        columns = [values.get(name, 0.0) for name in self.kernel.slots]
        subjects = max([1, *(len(c) for c in columns if getattr(c, "ndim", 0) == 2)])
        pieces = [basis.pieces @ values[name] for name, basis in self.bases.items()]
        table = np.empty((subjects, len(columns) + sum(map(len, pieces)), size))
        for slot, column in enumerate(columns):
            table[:, slot] = column
        if pieces:
            table[:, len(columns) :] = np.concatenate(pieces)
        repeats = WIDTH if self.timeline.moves else 1
        slots = np.ascontiguousarray(_to_lanes(table, size, repeats).swapaxes(1, 2))
        alike = not any(getattr(c, "shape", ())[-1:] > (1,) for c in (*columns, *pieces))
        return Batch(size, repeats, slots, self._history(values, size, repeats), alike)

    def _history(self, values: Values, size: int, repeats: int) -> trace.History:
        events = self.timeline.events(values)
        if self._still and self._still[0] is events:
            return self._still[1]
        value = _to_lanes(events.value, size if events.value.shape[1] > 1 else 1, repeats)
        arrays: tuple[Any, ...] = (
            events.first,
            events.kind,
            events.time,
            events.order,
            events.target,
            value,
        )
        history = trace.History(
            self.subject, *(np.array(a, order="C") for a in arrays), *self._pieces
        )
        self._still = events, history
        return history

    def read(
        self,
        batch: Batch,
        moments: Moments,
        resolution: Resolution,
        segments: Ints | None = None,
        frozen: bool = False,
    ) -> Floats:
        """The states as (group, moment, state, lane). A curve that blows up is NaN from there."""
        if batch.groups > 1 and batch.alike:
            first = replace(batch, slots=batch.slots[:, :1].copy())
            return self.read(first, moments, resolution, segments, frozen).repeat(batch.groups, 0)
        return self._trace(batch, moments, resolution, segments, frozen, _NO_KNOTS)[0]

    def chosen_knots(self, batch: Batch, resolution: Resolution) -> tuple[Ints, Floats]:
        """The segment and time of each interval's right end, for a batch of one."""
        nowhere = np.zeros(len(self.subject) + 1, np.int64)
        moments = Moments(nowhere, np.empty(0), nowhere[:0], np.empty((0, self.program.inputs)))
        knots = np.empty((64 * len(self.subject), 2))
        while (count := self._trace(batch, moments, resolution, None, False, knots)[1]) > len(
            knots
        ):
            knots = np.empty((count, 2))
        return knots[:count, 0].astype(np.int64), knots[:count, 1]

    def _trace(
        self,
        batch: Batch,
        moments: Moments,
        resolution: Resolution,
        segments: Ints | None,
        frozen: bool,
        knots: Floats,
    ) -> tuple[Floats, int]:
        if (resolution, frozen) not in self._accuracies:
            self._accuracies[resolution, frozen] = self._accuracy(resolution, frozen)
        scheme, accuracy = self._accuracies[resolution, frozen]
        curves = np.empty((batch.groups, len(moments.time), self.program.states, WIDTH))
        memory = aligned_cells(trace.work_cells(self.program, scheme, batch.slots.shape[2]))
        segments = self.segments if segments is None else segments
        count, self.effort = trace.trace(
            self.program, scheme, accuracy, batch.history, moments, segments,
            batch.slots, memory, curves, knots,
        )  # fmt: skip
        return curves, count

    def _accuracy(self, resolution: Resolution, frozen: bool) -> tuple[Any, Accuracy]:
        tolerance, fixed = resolution.tolerance, frozen or self.knots is not None
        budget = resolution.budget
        if self.kernel.jumpy:  # a difference feels a jump move only if the knots close in on it
            tolerance, budget = min(tolerance, 1e-8), 20 * budget
        degree = 5 if self.kernel.jumpy or tolerance > 3e-7 or len(self.model.states) > 30 else 7
        if self.order or self.knots is not None:
            degree = (self.order or DEFAULT_ORDER) - 1
        # Only the usual degree is used for long enough to repay compiling it.
        plan = fast_scheme if degree == 5 and not fixed else radau_scheme
        scheme = plan(len(self.model.states), self.kernel.entries, 1 if frozen else degree)
        floors, feeds = _error_scales(self.model)
        # A pulse in an otherwise quiet system gives no warning, so it must be sampled.
        timed = self.kernel.timed and not fixed and any(e.has(TIME) for e in self.model.rhs)
        events = np.diff(self._still[1].first).max() if self._still else 0
        return scheme, Accuracy(
            tolerance=np.inf if fixed else tolerance,
            newton_tolerance=1e-10 if fixed else max(0.05 * tolerance, 1e-14),
            floors=floors * min(1.0, tolerance / 1e-4),
            feeds=feeds,
            longest=min(1.0, 0.1 * tolerance**0.1) if timed else 2.0,
            budget=int(budget + min(budget, 100) * events),
            frozen=frozen,
        )


def aligned_cells(count: int) -> Floats:
    """Scratch memory in which no cell straddles two cache lines."""
    memory = np.empty((count + 1) * WIDTH)
    skip = -memory.__array_interface__["data"][0] // 8 % WIDTH
    return memory[skip : skip + count * WIDTH].reshape(count, WIDTH)


@lru_cache(maxsize=128)
def _error_scales(model: Model) -> tuple[Floats, Ints]:
    """`Accuracy`'s floors and feeds.

    A linear state matters only next to its own peak. One that enters nonlinearly can come back
    from a trough, and one that is seen on a relative scale counts however small it gets.
    """
    kernel, d = kernel_of(model), len(model.states)
    floors = np.ones(d)
    floors[sorted(set().union(*kernel.entry_states))] = 1e-2
    for observation in () if kernel.gaussian else model.observations:
        names = {s.name for s in observation.location.free_symbols | observation.scale.free_symbols}
        floors[[state in names for state in model.states]] = 1e-8

    entry, pattern = np.full((d, d), -1), np.zeros((d, d), bool)
    for number, position in enumerate(kernel.entries):
        entry[position], pattern[position] = number, True
    feeds = [
        (entry[j, k], j, k, entry[j, j], entry[k, k])
        for group in coupled_groups(pattern)
        for j in sorted(group)
        for k in np.flatnonzero(pattern[j])
        if j != k and not kernel.entry_states[entry[j, k]]
    ]
    return floors, np.array(feeds, np.int64).reshape(-1, 5)
