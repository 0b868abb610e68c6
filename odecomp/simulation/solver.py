"""One occasion's curves: scipy's LSODA from each event to the next."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data.instructions import BOLUS, CYCLE, INFUSE, INPUT, REPEAT
from odecomp.data.records import InputPieces
from odecomp.errors import ModelError
from odecomp.language.model import Model
from odecomp.simulation.periodic import fixed_point
from odecomp.simulation.system import System, landmarks

_RTOL = 1e-10
#: Absolute tolerances, as shares of a state's size. The deep one is for a state that is observed
#: after it has fallen by more than seven orders.
_ATOL, _DEEP_ATOL = 1e-14, 1e-40
_MAX_STEPS = 500_000
_PASSES = 5
_EPSILON = float(np.finfo(float).eps)

Slopes = Callable[[float, Floats], Sequence[Any]]


@dataclass(frozen=True)
class Event:
    kind: int
    time: float
    target: int
    value: float
    #: How many of the occasion's rows sort before it.
    rows: int


@dataclass(frozen=True)
class Occasion:
    """All that is needed to solve one occasion."""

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


def solve(occasion: Occasion) -> Floats:
    """The states at the occasion's rows.

    No absolute tolerance suits all units, so a first pass guesses the states' sizes. It is
    repeated with a tighter one if some state turns out far smaller.
    """
    from scipy.integrate import ODEintWarning

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ODEintWarning)  # a failure becomes a ModelError
        atol = np.full(len(occasion.initial), _ATOL * _Reader(occasion).guess_size())
        try:
            states, peak = _Reader(occasion, atol).run()
        except ModelError:  # perhaps only because a small state strayed below 0
            atol *= _DEEP_ATOL / _ATOL
            states, peak = _Reader(occasion, atol).run()
        for _ in range(_PASSES):
            tighter = _tightened(atol, states, peak, occasion.system)
            if (tighter == atol).all():
                break
            try:
                states, peak = _Reader(occasion, tighter, _MAX_STEPS // 10).run()
            except ModelError:  # what is left of that state is rounding noise
                break
            atol = tighter
    return np.where((np.abs(states) < 100 * atol) & (100 * atol < peak), 0.0, states)


def _tightened(atol: Floats, states: Floats, peak: Floats, system: System) -> Floats:
    sizes = np.abs(states)
    faint = ((sizes < 1e7 * atol) & (sizes > 0)).any(axis=0)
    one_signed = (states > -100 * atol).all(axis=0) | (states < 100 * atol).all(axis=0)
    deep = system.watched & faint & one_signed & (atol > 100 * _DEEP_ATOL * peak)
    coarse = (peak > 0) & (atol > 1e4 * _ATOL * peak)
    wanted = np.where(deep, _DEEP_ATOL * peak, np.where(coarse, _ATOL * peak, atol))
    return np.minimum(atol, np.maximum(wanted, 1e-290))


@dataclass
class _Reader:
    """Follows the events, as `odecomp.data.instructions` describes."""

    occasion: Occasion
    atol: Floats = field(default_factory=lambda: np.empty(0))
    max_steps: int = _MAX_STEPS
    piece: int = 0
    #: Within a steady state's period, the time at which the forcing is held.
    held: float | None = None

    def __post_init__(self) -> None:
        self.rates = np.zeros(len(self.occasion.initial))
        self.peak = np.abs(self.occasion.initial)

    def guess_size(self) -> float:
        """The size of the largest state, to within a few orders."""
        events, initial = self.occasion.events, self.occasion.initial
        span = events[-1].time - events[0].time or 1.0
        sizes = [np.abs(initial).max()]
        sizes += [abs(e.value) * (span if e.kind == INFUSE else 1.0) for e in events]
        if max(sizes) == 0:
            self.piece = events[1].target
            slopes = self._slopes(events[0].time, events[-1].time)
            sizes += [span * abs(v) for s in np.linspace(0, span, 8) for v in slopes(s, initial)]
        return max((size for size in sizes if 1e-250 < size < np.inf), default=1.0)

    def run(self) -> tuple[Floats, Floats]:
        """The states at the rows, and the largest size that each reached."""
        events, times = iter(self.occasion.events), self.occasion.times
        states = np.empty((len(times), len(self.rates)))
        x, clock, read = self.occasion.initial, next(events).time, 0
        for event in events:
            states[read : event.rows], x = self._advance(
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
        return states, self.peak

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
        occasion, replaces = self.occasion, period[-1].target == 1
        free = occasion.system.read
        fresh = occasion.initial if replaces else np.zeros(len(before))

        def once(chosen: Floats) -> tuple[Floats, Floats]:
            reader = replace(self, held=period[0].time)
            x, clock = fresh.copy(), period[0].time
            x[free] = chosen
            for event in period[1:]:
                x = reader._act(reader._advance(x, clock, np.empty(0), event.time)[1], event)
                clock = event.time
            return x[free], np.maximum(reader.peak, self.atol)[free]

        found = fixed_point(once, occasion.initial[free], occasion.model.kind == "affine")
        if found is None:
            raise ModelError(
                f"the dose at t = {period[0].time:g}{occasion.whose} has no steady state: the "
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
        slopes, stops = self._slopes(start, end), self._stops(start, end)
        grid, where = np.unique(np.concatenate([times - start, [0.0], stops]), return_inverse=True)

        def integrate(slopes: Slopes) -> tuple[Floats, bool]:
            path, report = odeint(
                slopes,
                x,
                grid,
                rtol=_RTOL,
                atol=self.atol,
                tcrit=stops,
                mxstep=self.max_steps,
                tfirst=True,
                full_output=True,
            )
            return path, report["message"] == "Integration successful." and np.isfinite(path).all()

        path, succeeded = integrate(slopes)
        if not succeeded:
            raise self._diagnose(integrate, slopes, start)
        self.peak = np.maximum(self.peak, np.abs(path).max(axis=0))
        return path[where[: len(times)]], path[-1]

    def _forcing(self) -> Callable[[Any], list[Any]]:
        """t -> the unknown functions, inputs and parameters."""
        functions, pieces = self.occasion.functions, self.occasion.pieces
        lines = list(zip(pieces.value[self.piece], pieces.slope[self.piece], strict=True))
        origin, parameters = pieces.time[self.piece], list(self.occasion.parameters)
        return lambda t: [
            *[function(t) for function in functions],
            *[value + slope * (t - origin) for value, slope in lines],
            *parameters,
        ]

    def _slopes(self, start: float, end: float) -> Slopes:
        f, forcing, rates = self.occasion.system.slopes, self._forcing(), list(self.rates)
        varies = self.occasion.system.forcings or self.occasion.pieces.slope[self.piece].any()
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
        parts, forcing = self.occasion.system.forcings, self._forcing()
        if parts is None or self.held is not None:
            return np.array([end - start])
        marks = landmarks(lambda s: parts(start + s, *forcing(start + s)), end - start)
        return np.append(marks, end - start)

    def _diagnose(
        self, integrate: Callable[[Slopes], Any], slopes: Slopes, start: float
    ) -> ModelError:
        """Solve again, to see which equation fails first."""
        seen: list[Any] = []

        def watching(s: float, x: Floats) -> Sequence[Any]:
            result = slopes(s, x)
            if not seen or np.isfinite(seen[2]).all():
                seen[:] = start + s, x.copy(), np.array(result)
            return result

        integrate(watching)
        time, x, result = seen
        pace = np.abs(result) / (np.abs(x) + self.atol)
        index = int(np.where(np.isfinite(result), pace, np.inf).argmax())
        soared = np.abs(x) > 1e10 * np.maximum(self.peak, self.atol / _ATOL)
        if soared.any() and not np.isnan(result[index]):
            return failure(self.occasion, int(np.abs(x).argmax()), "blows up", time, x)
        problem = "changes too fast to be solved" if np.isfinite(result).all() else "is undefined"
        return failure(self.occasion, index, problem, time, x)


def failure(
    occasion: Occasion, index: int | Ints, problem: str, time: float, x: Floats
) -> ModelError:
    model = occasion.model
    state = model.states[index]
    used = {symbol.name for symbol in model.rhs[index].free_symbols}
    where = ", ".join(f"{n} = {v:.4g}" for n, v in zip(model.states, x, strict=True) if n in used)
    return ModelError(
        f"the equation for {state} {problem} at t = {time:.6g}{occasion.whose}"
        + (f", where {where}" if where else ""),
        model.places.get(f"{state}'"),
        "Check the equation, the initial values and the parameters' values.",
    )
