"""The one piece of code that turns records into events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Bools, Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.data.deliveries import MAX_OVERLAP, Deliveries, Steps
from odecomp.data.inputs import driving_inputs
from odecomp.data.instructions import BREAK, END, INPUT, START, Events
from odecomp.data.records import EARLY, LATE, Dataset
from odecomp.data.rest import initial_values
from odecomp.data.sorting import ends, snap, spread, starts
from odecomp.data.switches import switches
from odecomp.errors import DataError
from odecomp.language.model import TIME, Model, Modifier

__all__ = ["IMPOSSIBLE_DOSE", "Timeline", "initial_values"]

IMPOSSIBLE_DOSE = (
    "a lag and a bioavailability must be 0 or more, and a rate and a duration above 0. At steady "
    f"state, a dose must end within {MAX_OVERLAP} intervals"
)


class _Formulas:
    """Expressions in parameters, inputs and `t`, to be evaluated at fixed moments."""

    def __init__(
        self,
        model: Model,
        expressions: tuple[sympy.Expr, ...],
        subject: Ints,
        time: Floats,
        inputs: Floats,
    ) -> None:
        names = {symbol.name for expression in expressions for symbol in expression.free_symbols}
        self.expressions, self.subject = expressions, subject
        self.parameters = [name for name in model.parameters if name in names]
        self.known = {name: inputs[:, i, None] for i, name in enumerate(model.inputs)}
        self.known[TIME.name] = time[:, None]

    def __call__(self, values: Mapping[str, Any]) -> tuple[Floats, ...]:
        """Each expression, broadcastable to (moment, batch)."""
        named = dict(self.known)
        for name in self.parameters:
            value = np.asarray(values[name])
            named[name] = value[self.subject] if value.ndim == 2 and len(value) > 1 else value
        return evaluate(self.expressions, named)


@dataclass(frozen=True, eq=False)
class _Rule:
    """One modifier of one state, and the doses to which it applies."""

    modifier: Modifier
    doses: Ints
    formula: _Formulas


class Timeline:
    """The events of a dataset under a model. What no parameter affects is computed once.

    `breaks` are further times that become a BREAK in every occasion that spans them.
    """

    def __init__(self, model: Model, dataset: Dataset, breaks: Iterable[float] = ()) -> None:
        self._dataset = dataset
        moments = (dataset.observed.time, dataset.requested.time, dataset.doses.time)
        needs_grid = len(dataset.doses.time) or switches(model)
        self._grid = np.unique(
            np.concatenate([dataset.occasions.end, *(moments if needs_grid else ())])
        )
        self._deliveries = Deliveries(dataset, self._grid) if len(dataset.doses.time) else None
        self._pieces = _driving_pieces(model, dataset)
        self._fixed = _frame(dataset, self._pieces, np.unique(np.array(list(breaks), float)))

        pieces = dataset.pieces
        at = dataset.occasions.subject[pieces.occasion], pieces.time, pieces.value
        at_pieces = [part[self._pieces] for part in at]
        gaps = [_Formulas(model, switch, *at_pieces) for switch in switches(model)]
        self._gaps = [gap for gap in gaps if gap.parameters]
        self._fixed += [self._flips(gap, {}) for gap in gaps if not gap.parameters]

        rules = self._find_rules(model)
        self._rules = [rule for rule in rules if rule.formula.parameters]
        #: Whether the times of the events depend on parameters.
        self.moves: bool = bool(self._gaps) or any(map(self._shifts, self._rules))
        if self._deliveries is not None:
            self._modifiers = self._deliveries.defaults()
            self._modifiers = self._modified([r for r in rules if r not in self._rules], {})
        if not self.moves:
            self._events, self._dose = self._assemble(self._fixed + self._dose_steps(None))

    def events(self, values: Mapping[str, Any]) -> Events:
        """The events at parameter values that broadcast to (subject, batch)."""
        if self.moves:
            flips = [self._flips(gap, values) for gap in self._gaps]
            return self._assemble(self._fixed + flips + self._dose_steps(values))[0]
        if not self._rules:
            return self._events
        # Only bioavailabilities are left, and each scales the values of its doses.
        shares = [rule.formula(values)[0] for rule in self._rules]
        factor = np.ones((len(self._modifiers["lag"]) + 1, max(map(_width, shares))))
        for rule, share in zip(self._rules, shares, strict=True):
            factor[rule.doses] = np.where((share >= 0) & (share < np.inf), share, np.nan)
        return replace(self._events, value=self._events.value * factor[self._dose])

    def _find_rules(self, model: Model) -> list[_Rule]:
        if self._deliveries is None:
            return []
        doses, rules = self._deliveries.doses, []
        subject = self._dataset.occasions.subject[doses.occasion]
        for modifier, by_state in model.modifiers.items():
            for state, expression in by_state.items():
                into = doses.state == model.states.index(state)
                at = np.flatnonzero(into & self._deliveries.affected(modifier))
                if len(at):
                    formula = _Formulas(
                        model, (expression,), subject[at], doses.time[at], doses.inputs[at]
                    )
                    rules.append(_Rule(modifier, at, formula))
        return rules

    def _shifts(self, rule: _Rule) -> bool:
        """At a given rate, a smaller share of the dose ends an infusion sooner."""
        assert self._deliveries is not None
        paced = self._deliveries.infused & ~self._deliveries.timed
        return rule.modifier != "bioavailability" or bool(paced[rule.doses].any())

    def _modified(self, rules: list[_Rule], values: Mapping[str, Any]) -> dict[Modifier, Floats]:
        modifiers = dict(self._modifiers)
        for rule in rules:
            (result,), before = rule.formula(values), modifiers[rule.modifier]
            after = np.empty((len(before), max(_width(result), before.shape[1])))
            after[:] = before
            after[rule.doses] = result
            modifiers[rule.modifier] = after
        return modifiers

    def _dose_steps(self, values: Mapping[str, Any] | None) -> list[Steps]:
        """With no values, the steps at a bioavailability of 1 wherever it is a parameter's."""
        if self._deliveries is None:
            return []
        modifiers = self._modifiers if values is None else self._modified(self._rules, values)
        with np.errstate(all="ignore"):
            steps, impossible = self._deliveries.steps(modifiers)
        if values is None and impossible.any():
            row = int(self._deliveries.doses.source[impossible[:, 0]].min())
            raise DataError(f"the dose cannot be given: {IMPOSSIBLE_DOSE}", self._dataset.file, row)
        return steps

    def _flips(self, gap: _Formulas, values: Mapping[str, Any]) -> Steps:
        """A BREAK wherever the gap, which is a line on each piece of the inputs, crosses 0."""
        pieces, chosen = self._dataset.pieces, self._pieces
        occasion, begin = pieces.occasion[chosen], pieces.time[chosen, None]
        end = np.where(
            ends(starts(occasion)), self._dataset.occasions.end[occasion], np.roll(begin[:, 0], -1)
        )
        level, slope, *by_input = gap(values)
        with np.errstate(all="ignore"):
            for i, derivative in enumerate(by_input):
                drift = pieces.slope[chosen, i, None]
                slope = slope + np.where(drift != 0, derivative * drift, 0.0)
            time = snap(begin - np.divide(level, slope), self._grid)
        return Steps(BREAK, occasion, 0, time, LATE, active=(time > begin) & (time < end[:, None]))

    def _assemble(self, steps: list[Steps]) -> tuple[Events, Ints]:
        """Sort the steps into events. Also gives the dose behind each event of the first column."""
        count = sum(len(step.occasion) for step in steps)
        width = max(max(_width(step.time), _width(step.active)) for step in steps)
        occasion, kind, target, dose = np.empty((4, count), np.int64)
        time, moment = np.empty((2, count, width))
        order, active = np.empty((count, width), np.int64), np.empty((count, width), bool)
        value = np.empty((count, max(width, *(_width(step.value) for step in steps))))
        stop = 0
        for step in steps:
            part = slice(stop, stop := stop + len(step.occasion))
            occasion[part], kind[part], target[part] = step.occasion, step.kind, step.target
            time[part], order[part], value[part] = step.time, step.order, step.value
            moment[part] = step.time if step.moment is None else step.moment
            active[part], dose[part] = step.active, step.dose

        # An event that does not happen in some column waits there as a BREAK before END.
        end = self._dataset.occasions.end[occasion, None]
        active &= moment <= end
        idle: Bools = ~active
        if padded := bool(idle.any()):
            time, moment = np.where(idle, end, time), np.where(idle, end, moment)
            order, value = np.where(idle, LATE, order), np.where(idle, 0.0, value)
        kept = np.flatnonzero(active.any(axis=1))
        index = kept[_sort(occasion[kept], moment[kept], order[kept])]
        kinds, targets = kind[index], target[index]
        cell = index * width + np.arange(width)
        if padded:
            waits = idle.take(cell)
            kinds[waits], targets[waits] = BREAK, 0
        first = np.searchsorted(
            occasion[index[:, 0]], np.arange(len(self._dataset.occasions.end) + 1)
        )
        values = value.take(cell) if value.shape[1] == width else value[index[:, 0]]
        events = Events(first, kinds, time.take(cell), order.take(cell), targets, values)
        return events, dose[index[:, 0]]


def _sort(occasion: Ints, moment: Floats, order: Ints) -> Ints:
    """Each column's stable order by (occasion, moment, order)."""
    index = np.lexsort((order[:, 0], moment[:, 0], occasion))
    result = np.repeat(index[:, None], moment.shape[1], axis=1)
    if moment.shape[1] == 1:
        return result
    # Nearby parameter sets mostly agree on the order, so sort only the occasions that do not.
    occasion, moment, order = occasion[index], moment[index], order[index]
    swapped = (order[1:] < order[:-1]) | (
        (order[1:] == order[:-1]) & (index[1:] < index[:-1])[:, None]
    )
    wrong = (moment[1:] < moment[:-1]) | ((moment[1:] == moment[:-1]) & swapped)
    disputed = np.zeros(occasion[-1] + 1, bool)
    disputed[occasion[1:][wrong.any(axis=1) & (occasion[1:] == occasion[:-1])]] = True
    rows = np.flatnonzero(disputed[occasion])
    if len(rows):
        keys = np.broadcast_arrays(result[rows], order[rows], moment[rows], occasion[rows, None])
        result[rows] = index[rows][np.lexsort(keys, axis=0)]
    return result


def _width(array: Any) -> int:
    return np.shape(array)[-1] if np.ndim(array) else 1


def _driving_pieces(model: Model, dataset: Dataset) -> Ints:
    """The pieces at which an input of the right-hand sides changes. The others need no knot."""
    pieces, driving = dataset.pieces, driving_inputs(model)
    if driving.all():
        return np.arange(len(pieces.time))
    return np.flatnonzero(pieces.changes(driving))


def _frame(dataset: Dataset, chosen: Ints, breaks: Floats) -> list[Steps]:
    """Each occasion's START and END, its INPUTs, and the breaks that it spans."""
    start, end, pieces = dataset.occasions.start, dataset.occasions.end, dataset.pieces
    every = np.arange(len(start))
    first = np.searchsorted(breaks, start, "right")
    occasion, offset = spread(np.maximum(np.searchsorted(breaks, end) - first, 0))
    return [
        Steps(START, every, 0, start[:, None], EARLY),
        Steps(
            INPUT,
            pieces.occasion[chosen],
            chosen,
            pieces.time[chosen, None],
            pieces.order[chosen, None],
        ),
        Steps(BREAK, occasion, 0, breaks[first[occasion] + offset, None], LATE),
        Steps(END, every, 0, end[:, None], LATE + 1),
    ]
