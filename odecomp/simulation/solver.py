"""One segment's curves: scipy's LSODA from each event to the next."""

import warnings
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.data import InputPieces
from odecomp.data.events.kinds import BOLUS, CYCLE, INFUSE, INPUT, REPEAT
from odecomp.data.sorting import starts
from odecomp.errors import ModelError
from odecomp.language.model import Model
from odecomp.simulation.periodic import fixed_point
from odecomp.simulation.system import System, landmarks

_RTOL = 1e-10
#: The first absolute tolerance, as a share of a state's size, and the factor that deepens it.
_ATOL, _DEEPER = 1e-14, 1e-26
#: Between two events the solver reports at these shares of the way, and may take so many steps
#: from each to the next.
_PROBES, _MAX_STEPS = np.arange(32) / 32, 50_000
_PASSES, _WATCHED_CALLS = 6, 50
#: Within this many absolute tolerances of 0, a value is noise.
_NOISE = 100
_EPSILON = float(np.finfo(float).eps)

Slopes = Callable[[float, Floats], Sequence[Any]]


@dataclass(frozen=True)
class Event:
    kind: int
    time: float
    target: int
    value: float
    #: How many of the segment's rows sort before it.
    rows: int


@dataclass(frozen=True)
class Segment:
    """All that is needed to solve one segment."""

    model: Model
    system: System
    pieces: InputPieces
    functions: Sequence[Callable[[Any], Any]]
    parameters: Floats
    initial: Floats
    events: list[Event]
    times: Floats
    #: How a message names the subject, such as " for subject 3".
    whose: str


def solve(segment: Segment) -> Floats:
    """The states at the segment's rows.

    No absolute tolerance suits all units, so a first pass guesses the states' sizes. It is
    repeated with a tighter one if some state turns out far smaller, or falls out of its reach.
    """
    from scipy.integrate import ODEintWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ODEintWarning)  # a failure becomes a ModelError
        sizes = _guess_sizes(segment)
        reader = _first_pass(segment, _ATOL * sizes)
        for _ in range(_PASSES):
            atol = _tightened(reader, sizes)
            if (atol == reader.atol).all():
                break
            try:
                reader = _Reader(segment, atol).run()
            except ModelError:  # what is left of that state is rounding noise
                break
    noise = _NOISE * reader.atol
    return np.where((np.abs(reader.states) < noise) & (noise < reader.peak), 0.0, reader.states)


def _guess_sizes(segment: Segment) -> Floats:
    """Each state's start or dose. A state with neither is taken to be like the largest."""
    events, sizes = segment.events, np.abs(segment.initial)
    span = events[-1].time - events[0].time or 1.0
    for event in events:
        if event.kind in (BOLUS, INFUSE):
            amount = abs(event.value) * (span if event.kind == INFUSE else 1.0)
            sizes[event.target] = max(sizes[event.target], amount)
    if not sizes.any():
        reader = _Reader(segment, sizes, piece=events[1].target)
        slopes = reader.slopes(events[0].time, events[-1].time)
        sizes = span * np.abs([slopes(s, sizes) for s in span * _PROBES[::4]]).max(axis=0)
    usable = (sizes > 1e-150) & (sizes < np.inf)
    return np.where(usable, sizes, sizes[usable].max() if usable.any() else 1.0)


def _first_pass(segment: Segment, atol: Floats) -> "_Reader":
    try:
        return _Reader(segment, atol).run()
    except ModelError:
        with suppress(ModelError):  # perhaps a small state only strayed below 0
            return _Reader(segment, atol * _DEEPER).run()
        raise


def _tightened(reader: "_Reader", sizes: Floats) -> Floats:
    atol, peak, system = reader.atol, reader.peak, reader.segment.system

    def faint(values: Floats) -> Bools:
        return ((values != 0) & (np.abs(values) < 1e7 * atol[:, None])).any(axis=1)

    # By state, since NumPy reduces long columns several times more slowly than long rows.
    path = np.concatenate([reader.states.T, *(part.T for part in reader.paths)], axis=1)
    path = np.ascontiguousarray(path)
    one_signed = (path.min(axis=1) > -_NOISE * atol) | (path.max(axis=1) < _NOISE * atol)
    lost = system.watched & one_signed & faint(path[:, : len(reader.states)])
    if system.regrows.any():
        lost |= system.regrows & faint(path)
    lost &= atol > system.depth * np.minimum(peak, sizes)
    coarse = (peak > 0) & (atol > 1e4 * _ATOL * peak)
    wanted = np.where(coarse, _ATOL * peak, np.where(lost, _DEEPER * atol, atol))
    return np.maximum(wanted, 1e-290)


@dataclass
class _Reader:
    """Follows the events, as `odecomp.data.events.kinds` describes."""

    segment: Segment
    atol: Floats
    piece: int = 0
    #: Within a steady state's period, the time at which the forcing is held.
    held: float | None = None

    def __post_init__(self) -> None:
        self.rates = np.zeros(len(self.segment.initial))
        self.peak = np.abs(self.segment.initial)
        self.states = np.empty((len(self.segment.times), len(self.atol)))
        self.paths: list[Floats] = []

    def run(self) -> Self:
        """Fill in the `states` at the rows, the `paths` between events and each state's `peak`."""
        events, times = iter(self.segment.events), self.segment.times
        x, clock, read = self.segment.initial, next(events).time, 0
        for event in events:
            self.states[read : event.rows], x = self._advance(
                x, clock, times[read : event.rows], event.time
            )
            clock, read = event.time, max(read, event.rows)
            if event.kind == CYCLE:
                period = [event]
                while period[-1].kind != REPEAT:
                    period.append(next(events))
                x = self._steady(x, period)
            else:
                x = self._act(x, event)
        return self

    def _act(self, x: Floats, event: Event) -> Floats:
        if event.kind == INPUT:
            self.piece = event.target
        elif event.kind == BOLUS:
            x = x.copy()
            x[event.target] += event.value
            self.peak = np.maximum(self.peak, np.abs(x))
        elif event.kind == INFUSE:
            rate = self.rates[event.target] + event.value
            self.rates[event.target] = rate if abs(rate) > 1e-13 * abs(event.value) else 0.0
        return x

    def _steady(self, before: Floats, period: list[Event]) -> Floats:
        """A state that only accumulates has no steady state, and starts afresh."""
        segment, replaces = self.segment, period[-1].target == 1
        free = segment.system.read
        fresh = segment.initial if replaces else np.zeros(len(before))

        def once(chosen: Floats) -> tuple[Floats, Floats]:
            reader = replace(self, held=period[0].time)
            x, clock = fresh.copy(), period[0].time
            x[free] = chosen
            for event in period[1:]:
                x = reader._act(reader._advance(x, clock, np.empty(0), event.time)[1], event)
                clock = event.time
            return x[free], np.maximum(reader.peak, self.atol)[free]

        found = fixed_point(once, segment.initial[free], segment.model.kind == "affine")
        if found is None:
            raise ModelError(
                f"the dose at t = {period[0].time:g}{segment.whose} has no steady state: the "
                "states do not settle when it is repeated",
                None,
                "Check that elimination can keep up with the dose, or use ADDL instead of SS.",
            )
        x = fresh.copy()
        x[free] = found
        if replaces:
            self.rates[:] = 0.0
        return x if replaces else before + x

    def _advance(self, x: Floats, start: float, times: Floats, end: float) -> tuple[Floats, Floats]:
        """The states at `times` and at `end`. The solver's own clock starts at 0."""
        from scipy.integrate import odeint

        if end <= start:
            return x, x
        slopes, stops = self.slopes(start, end), self._stops(start, end)
        wanted = np.concatenate([times - start, (end - start) * _PROBES, stops])
        order = np.argsort(wanted, kind="stable")  # which merges sorted runs in linear time
        new, where = starts(wanted[order]), np.empty_like(order)
        grid, where[order] = wanted[order][new], np.cumsum(new) - 1

        def integrate(slopes: Slopes) -> tuple[Floats, bool]:
            path, report = odeint(
                slopes,
                x,
                grid,
                rtol=_RTOL,
                atol=self.atol,
                tcrit=stops,
                mxstep=_MAX_STEPS,
                tfirst=True,
                full_output=True,
            )
            # When its step overflows, LSODA can stop short and still report success.
            arrived = (report["tcur"] >= grid[1:] * (1 - 1e-12)).all() and np.isfinite(path).all()
            return path, arrived and report["message"] == "Integration successful."

        path, succeeded = integrate(slopes)
        if not succeeded:
            raise self._diagnose(integrate, slopes, start)
        self.peak = np.maximum(self.peak, np.abs(path.T, order="C").max(axis=1))
        self.paths.append(path)
        return path[where[: len(times)]], path[-1]

    def _forcing(self) -> Callable[[Any], list[Any]]:
        """t -> the unknown functions, inputs and parameters."""
        functions, pieces = self.segment.functions, self.segment.pieces
        lines = list(zip(pieces.value[self.piece], pieces.slope[self.piece], strict=True))
        origin, parameters = pieces.time[self.piece], list(self.segment.parameters)
        return lambda t: [
            *[function(t) for function in functions],
            *[value + slope * (t - origin) for value, slope in lines],
            *parameters,
        ]

    def slopes(self, start: float, end: float) -> Slopes:
        f, forcing, rates = self.segment.system.slopes, self._forcing(), list(self.rates)
        varies = self.segment.system.forcings or self.segment.pieces.slope[self.piece].any()
        if self.held is not None or not varies:
            t = np.float64(start if self.held is None else self.held)
            constants = (*forcing(t), *rates)
            return lambda _, x: f(t, *x, *constants)
        # Stay a hair inside, so that a switch at either end is on its proper side.
        margin = min(16 * _EPSILON * max(abs(start), abs(end)), (end - start) / 2)
        low, high = start + margin, end - margin

        def slopes(s: float, x: Floats) -> Sequence[Any]:
            t = np.float64(min(max(start + s, low), high))
            return f(t, *x, *forcing(t), *rates)

        return slopes

    def _stops(self, start: float, end: float) -> Floats:
        parts, forcing = self.segment.system.forcings, self._forcing()
        if parts is None or self.held is not None:
            return np.array([end - start])
        marks = landmarks(lambda s: parts(start + s, *forcing(start + s)), end - start)
        return np.append(marks, end - start)

    def _diagnose(
        self, integrate: Callable[[Slopes], Any], slopes: Slopes, start: float
    ) -> ModelError:
        """Solve again, to see which equation fails first."""
        seen: deque[tuple[float, Floats, Floats]] = deque(maxlen=_WATCHED_CALLS)

        def watching(s: float, x: Floats) -> Sequence[Any]:
            result = slopes(s, x)
            if not seen or np.isfinite(seen[-1][2]).all():
                seen.append((start + s, x.copy(), np.array(result)))
            return result

        integrate(watching)
        time, x, result = seen[-1]
        recent = np.array([call[2] for call in seen])
        jitter = np.ptp(recent, axis=0) / (np.abs(recent).max(axis=0) + 1e-300)
        index = int(np.where(np.isfinite(result), jitter, np.inf).argmax())
        soared = np.abs(x) > 1e10 * max(self.peak.max(), self.atol.max() / _ATOL)
        if soared.any() and not np.isnan(result[index]):
            return failure(self.segment, int(np.abs(x).argmax()), "blows up", time, x)
        problem = "changes too fast to be solved" if np.isfinite(result).all() else "is undefined"
        return failure(self.segment, index, problem, time, x)


def failure(segment: Segment, index: int, problem: str, time: float, x: Floats) -> ModelError:
    model = segment.model
    state = model.states[index]
    used = {symbol.name for symbol in model.rhs[index].free_symbols}
    where = ", ".join(f"{n} = {v:.4g}" for n, v in zip(model.states, x, strict=True) if n in used)
    return ModelError(
        f"the equation for {state} {problem} at t = {time:.6g}{segment.whose}"
        + (f", where {where}" if where else ""),
        model.places.get(f"{state}'"),
        "Check the equation, the initial values and the parameters' values.",
    )
