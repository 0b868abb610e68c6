"""The Radau solver: curves that obey the ODE, for batches of parameter sets."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.densities import density_address
from odecomp.compiler.kernel import kernel_of
from odecomp.data import Dataset, Rows, Timeline
from odecomp.data.events.kinds import Events
from odecomp.language.model import TIME, Model
from odecomp.numerics.collocation import Scheme, fast_scheme, radau_scheme
from odecomp.numerics.elimination import coupled_groups
from odecomp.numerics.lanes import WIDTH
from odecomp.numerics.splines import DEFAULT_ORDER
from odecomp.solver.batch import Batch, Values, aligned_cells, to_lanes
from odecomp.solver.event_loop import History, follow_events, work_cells
from odecomp.solver.functions import FunctionBasis
from odecomp.solver.program import OutputTimes, Program
from odecomp.solver.radau import Accuracy

_NO_KNOTS, _NO_DELAYS = np.empty((0, 2)), np.empty((0, 1, WIDTH))


@dataclass(frozen=True)
class Resolution:
    """How finely knots are placed, and how many intervals a segment may try."""

    tolerance: float = 1e-4
    budget: int = 200_000

    @staticmethod
    def near(tolerance: float, steps: int) -> "Resolution":
        """For curves near one that took `steps`. One that needs vastly more is hopeless."""
        return Resolution(tolerance, 1000 + 30 * steps)


class Solved(NamedTuple):
    #: As (group, time, state, lane). A curve that blows up is NaN from there.
    curves: Floats
    knots: int
    #: The most intervals that any segment tried.
    most_steps: int
    #: About the multiplications that it took.
    work: float


def output_times(rows: Rows, segments: int) -> OutputTimes:
    first = np.searchsorted(rows.segment, np.arange(segments + 1))
    inputs = np.array(rows.inputs, float, order="C")
    return OutputTimes(first, np.array(rows.time, float), np.array(rows.order, np.int64), inputs)


def program_of(model: Model, bases: Mapping[str, FunctionBasis]) -> Program:
    """Unknown functions that have no basis are read as further inputs."""
    kernel = kernel_of(model)
    table, cell = np.empty((len(bases), 5)), kernel.slots_at + len(kernel.slots)
    for row, basis in zip(table, bases.values(), strict=True):
        pieces = basis.knots - 1
        row[:] = basis.start, (basis.end - basis.start) / pieces, pieces, basis.order, cell
        cell += pieces * basis.order
    driving = [i for i, name in enumerate(kernel.slots) if name in kernel.driving]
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
        driving=np.array([*driving, *range(len(kernel.slots), cell - kernel.slots_at)], np.int64),
        densities=np.array([density_address(o.distribution) for o in model.observations], np.int64),
    )


class RadauSolver:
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
        self._still: tuple[Events, History] | None = None
        self._accuracies: dict[tuple[Resolution, bool], tuple[Scheme, Accuracy]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """The addresses of compiled code mean nothing in another process."""
        return RadauSolver, (self.model, self.dataset, self.bases, self.knots, self.order)

    def batch(self, values: Values, size: int, neighbours: bool = False) -> Batch:
        """With `neighbours`, each WIDTH sets in a row are a hair apart. They then share their knots
        even where events move, so that their differences are derivatives of one spline."""
        columns = [values.get(name, 0.0) for name in self.kernel.slots]
        subjects = max([1, *(len(c) for c in columns if getattr(c, "ndim", 0) == 2)])
        pieces = [basis.pieces @ values[name] for name, basis in self.bases.items()]
        table = np.empty((subjects, len(columns) + sum(map(len, pieces)), size))
        for slot, column in enumerate(columns):
            table[:, slot] = column
        if pieces:
            table[:, len(columns) :] = np.concatenate(pieces)
        repeats = WIDTH if self.timeline.moves and not neighbours else 1
        slots = np.ascontiguousarray(to_lanes(table, size, repeats).swapaxes(1, 2))
        events = self.timeline.events(values, WIDTH // repeats)
        return Batch(size, repeats, slots, self._history(events, size, repeats))

    def _history(self, events: Events, size: int, repeats: int) -> History:
        if (still := self._still) and still[0] is events:
            return still[1]
        value = to_lanes(events.value, size if events.value.shape[1] > 1 else 1, repeats)
        delay = _NO_DELAYS if events.delay is None else to_lanes(events.delay, size, repeats)
        arrays = events.first, events.kind, events.time, events.order, events.target, value, delay
        copies: list[Any] = [np.array(array, order="C") for array in arrays]
        history = History._make([self.subject, *copies, *self._pieces])
        self._still = events, history
        return history

    def solve(
        self,
        batch: Batch,
        times: OutputTimes,
        resolution: Resolution,
        segments: Ints | None = None,
        doses_only: bool = False,
        knots: Floats = _NO_KNOTS,
    ) -> Solved:
        """With `doses_only` every right-hand side is 0, which leaves initial values and doses.

        `knots` receives (segment, right end) for each interval, while there is room.
        """
        if (resolution, doses_only) not in self._accuracies:
            self._accuracies[resolution, doses_only] = self._accuracy(resolution, doses_only)
        scheme, accuracy = self._accuracies[resolution, doses_only]
        curves = np.empty((batch.groups, len(times.time), self.program.states, WIDTH))
        memory = aligned_cells(work_cells(self.program, scheme, batch.slots.shape[2]))
        count, most_steps, steps = follow_events(
            self.program, scheme, accuracy, batch.history, times,
            self.segments if segments is None else segments, batch.slots, memory, curves, knots,
        )  # fmt: skip
        return Solved(curves, count, most_steps, steps * self._step_work(scheme) + curves.size)

    def _step_work(self, scheme: Scheme) -> int:
        """Newton's method takes about three rounds of the linear algebra and the model's kernel."""
        each = len(scheme.pairs) + len(scheme.steps) + len(scheme.nodes) * self.kernel.operations
        return each * (1 if self.kernel.linear else 3)

    def chosen_knots(self, batch: Batch, resolution: Resolution) -> tuple[Ints, Floats]:
        """The segment and time of each interval's right end, for a batch of one."""
        nowhere = np.zeros(len(self.subject) + 1, np.int64)
        times = OutputTimes(nowhere, np.empty(0), nowhere[:0], np.empty((0, self.program.inputs)))
        knots = np.empty((64 * len(self.subject), 2))
        while (count := self.solve(batch, times, resolution, knots=knots).knots) > len(knots):
            knots = np.empty((count, 2))
        return knots[:count, 0].astype(np.int64), knots[:count, 1]

    def _accuracy(self, resolution: Resolution, doses_only: bool) -> tuple[Scheme, Accuracy]:
        tolerance, fixed = resolution.tolerance, doses_only or self.knots is not None
        budget = resolution.budget
        if self.kernel.jumpy:  # a difference feels a jump move only if the knots close in on it
            tolerance, budget = min(tolerance, 1e-8), 20 * budget
        degree = 5 if self.kernel.jumpy or tolerance > 3e-7 or len(self.model.states) > 30 else 7
        if self.order or self.knots is not None:
            degree = (self.order or DEFAULT_ORDER) - 1
        # Only the usual degree is used for long enough to repay compiling it.
        plan = fast_scheme if degree == 5 and not fixed else radau_scheme
        scheme = plan(len(self.model.states), self.kernel.entries, 1 if doses_only else degree)
        floors, feeds = _error_scales(self.model)
        # A pulse in an otherwise quiet system gives no warning, so it must be sampled.
        timed = self.kernel.timed and not fixed and any(e.has(TIME) for e in self.model.rhs)
        return scheme, Accuracy(
            tolerance=np.inf if fixed else tolerance,
            newton_tolerance=1e-10 if fixed else max(0.05 * tolerance, 1e-14),
            floors=floors * min(1.0, tolerance / 1e-4),
            feeds=feeds,
            longest=min(1.0, 0.1 * tolerance**0.1) if timed else 2.0,
            budget=int(budget),
            doses_only=doses_only,
        )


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
    # Round a loop, a state's sources are held back by the state itself. For a loop of two, the
    # kernel allows for that. In a longer one with no decay, a state is judged by its own peak.
    feeds = [
        (entry[j, k], j, k, entry[j, j], entry[k, k], entry[k, j])
        for group in coupled_groups(pattern)
        for j in sorted(group)
        for k in np.flatnonzero(pattern[j])
        if j != k and not kernel.entry_states[entry[j, k]]
        if k not in group or pattern[k, j] or (pattern[j, j] and pattern[k, k])
    ]
    return floors, np.array(feeds, np.int64).reshape(-1, 6)
