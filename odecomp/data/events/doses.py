"""What each dose does, given its lag, bioavailability, rate and duration."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data.dataset import EARLY, MODELLED, Dataset, cancellations, take
from odecomp.data.events.kinds import BOLUS, CYCLE, INFUSE, REPEAT
from odecomp.data.events.steps import Steps
from odecomp.data.sorting import snap, spread
from odecomp.language.model import Modifier

#: How many earlier doses of a steady state may still be waiting or running at its record.
MAX_OVERLAP = 1000


class DoseSteps:
    """The doses that fall within their segments, and the steps that carry them out."""

    def __init__(self, dataset: Dataset, grid: Floats) -> None:
        segments, doses = dataset.segments, dataset.doses
        self.doses = doses = take(doses, doses.time <= segments.end[doses.segment])
        self.grid = grid
        self.constant: Bools = (doses.steady > 0) & (doses.interval == 0)
        self.infused: Bools = (doses.rate != 0) & ~self.constant
        self.timed: Bools = doses.rate == MODELLED["duration"]
        self._time, self._order = doses.time[:, None], doses.order[:, None]
        self._cancelled = cancellations(doses)[:, None]
        self._cancels = bool(np.isfinite(self._cancelled).any())
        self._single = np.flatnonzero(~self.constant)
        self._cyclic = np.flatnonzero((doses.steady > 0) & ~self.constant)
        # A constant infusion has no period, and any serves: take one on the segment's own scale.
        span = (segments.end - segments.start)[doses.segment]
        self._period = np.where(self.constant, np.where(span > 0, span, 1.0), doses.interval)[
            :, None
        ]

    def affected(self, modifier: Modifier) -> Bools:
        """The doses to which a modifier of their state applies."""
        if modifier not in MODELLED:
            return ~self.constant
        return (self.doses.rate == MODELLED[modifier]) & (self.doses.duration == 0)

    def defaults(self) -> dict[Modifier, Floats]:
        ones = np.ones_like(self._time)
        rate = np.where(self.doses.rate > 0, self.doses.rate, 1.0)[:, None]
        duration = np.where(self.doses.duration > 0, self.doses.duration, 1.0)[:, None]
        return {"lag": 0 * ones, "bioavailability": ones, "rate": rate, "duration": duration}

    def steps(self, modifiers: dict[Modifier, Floats]) -> tuple[list[Steps], Bools]:
        """The steps, and where a dose is impossible. That one comes at once, with a NaN value."""
        lag, amount = modifiers["lag"], self.doses.amount[:, None] * modifiers["bioavailability"]
        rate, duration = modifiers["rate"], modifiers["duration"]
        valid = (lag >= 0) & (modifiers["bioavailability"] >= 0) & (rate > 0) & (duration > 0)
        value, length = amount, np.zeros_like(self._time)
        if self.doses.rate.any():
            timed = self.timed[:, None]
            length = np.where(timed, duration, np.where(self.infused[:, None], amount / rate, 0.0))
            value = np.where(
                timed, amount / duration, np.where(self.doses.rate[:, None] != 0, rate, amount)
            )
        valid = valid & np.isfinite(lag + length + value)
        if len(self._cyclic):
            valid[self._cyclic] &= (lag + length)[self._cyclic] <= MAX_OVERLAP * self._period[
                self._cyclic
            ]
        if not valid.all():
            lag, length = np.where(valid, lag, 0.0), np.where(valid, length, 0.0)
            value = np.where(valid, value, np.nan)
        steps = [*self._cycles(lag, length, value)] if self.doses.steady.any() else []
        steps += self._given(self._single, lag[self._single], length, value)
        if len(self._cyclic):
            steps += self._pending(lag, length, value)
        return steps, ~valid

    def _given(self, dose: Ints, delay: Floats, length: Floats, value: Floats) -> list[Steps]:
        """Doses that begin `delay` after their record. One that began before it may still run."""
        infused, length, value = self.infused[dose], length[dose], value[dose]
        active = (delay >= 0) | (delay + length > 0)
        kind = np.where(infused, INFUSE, BOLUS)
        steps = [self._delayed(kind, dose, np.maximum(delay, 0), value, active)]
        if infused.any():
            stop = np.maximum(delay + length, 0)[infused]
            steps.append(
                self._delayed(INFUSE, dose[infused], stop, -value[infused], active[infused])
            )
        return steps

    def _delayed(self, kind: Any, dose: Ints, delay: Floats, value: Floats, active: Bools) -> Steps:
        record = self._time[dose]
        time = np.where(delay > 0, np.maximum(snap(record + delay, self.grid), record), record)
        order = np.where(time > record, EARLY, self._order[dose])
        if self._cancels:
            cancelled = self._cancelled[dose]
            active = active & (
                (time < cancelled.real) | ((time == cancelled.real) & (order < cancelled.imag))
            )
        doses = self.doses
        return Steps(
            kind, doses.segment[dose], doses.state[dose], time, order, value, active, dose=dose
        )

    def _pending(self, lag: Floats, length: Floats, value: Floats) -> list[Steps]:
        """The earlier doses of a steady state that have not ended by the time of its record."""
        cyclic, period = self._cyclic, self._period
        counts = ((lag + length)[cyclic] // period[cyclic]).max(axis=1).astype(np.int64)
        owner, number = spread(counts)
        dose = cyclic[owner]
        return self._given(dose, lag[dose] - (number[:, None] + 1) * period[dose], length, value)

    def _cycles(self, lag: Floats, length: Floats, value: Floats) -> Iterator[Steps]:
        """One period of each steady state, which ends just before the time of its record."""
        doses, period = self.doses, self._period

        def step(kind: int, chosen: Bools, offset: Any, value: Any = 0.0) -> Steps:
            dose = np.flatnonzero(chosen & (doses.steady > 0))
            target = (
                doses.steady
                if kind == REPEAT
                else 0 * doses.state
                if kind == CYCLE
                else doses.state
            )
            return Steps(
                kind,
                doses.segment[dose],
                target[dose],
                (self._time + offset)[dose],
                self._order[dose],
                value[dose] if np.ndim(value) else value,
                moment=self._time[dose],
                dose=dose,
            )

        every = np.ones(len(period), bool)
        yield step(CYCLE, every, 0.0)
        yield step(INFUSE, self.constant, 0.0, value)
        on = lag % period
        yield step(BOLUS, doses.rate == 0, on, value)
        # Some whole number of infusions always runs, and one more between `on` and `off`.
        always, extra = np.divmod(length, period)
        wraps = on + extra >= period
        off = on + extra - wraps * period
        sign = np.where(wraps, -1.0, 1.0)
        yield step(INFUSE, self.infused, 0.0, (always + wraps) * value)
        yield step(INFUSE, self.infused, np.minimum(on, off), sign * value)
        yield step(INFUSE, self.infused, np.maximum(on, off), -sign * value)
        yield step(REPEAT, every, period)
