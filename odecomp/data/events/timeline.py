"""The one piece of code that turns records into events."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data.dataset import EARLY, LATE, Dataset, take
from odecomp.data.events.doses import MAX_OVERLAP, DoseSteps
from odecomp.data.events.formulas import Formulas, names_in
from odecomp.data.events.kinds import BREAK, END, INPUT, START, Events
from odecomp.data.events.steps import Steps, assemble, columns_of
from odecomp.data.events.switches import switches
from odecomp.data.sorting import ends, snap, spread, starts
from odecomp.errors import DataError
from odecomp.language.model import Model, Modifier

IMPOSSIBLE_DOSE = (
    "a lag and a bioavailability must be 0 or more, and a rate and a duration above 0. At steady "
    f"state, a dose must end within {MAX_OVERLAP} intervals"
)


@dataclass(frozen=True, eq=False)
class _Rule:
    """One modifier of one state, and the doses to which it applies."""

    modifier: Modifier
    doses: Ints
    formula: Formulas


class Timeline:
    """The events of a dataset under a model. What no parameter affects is computed once.

    `breaks` are further times that become a BREAK in every segment that spans them.
    """

    def __init__(self, model: Model, dataset: Dataset, breaks: Iterable[float] = ()) -> None:
        self._dataset = dataset
        moments = (dataset.observed.time, dataset.requested.time, dataset.doses.time)
        needs_grid = len(dataset.doses.time) or switches(model)
        self._grid = np.unique(
            np.concatenate([dataset.segments.end, *(moments if needs_grid else ())])
        )
        self._doses = DoseSteps(dataset, self._grid) if len(dataset.doses.time) else None
        self._pieces = _driving_pieces(model, dataset)
        self._fixed = _frame(dataset, self._pieces, np.unique(np.array(list(breaks), float)))

        gaps = _gaps(model, dataset, self._pieces)
        self._gaps = [gap for gap in gaps if gap.parameters]
        self._fixed += [self._flips(gap, {}) for gap in gaps if not gap.parameters]

        rules = self._find_rules(model)
        self._rules = [rule for rule in rules if rule.formula.parameters]
        #: Whether the times of the events depend on parameters.
        self.moves: bool = bool(self._gaps) or any(map(self._shifts, self._rules))
        if self._doses is not None:
            self._modifiers = self._doses.defaults()
            self._modifiers = self._modified([r for r in rules if r not in self._rules], {})
        if not self.moves:
            self._events, self._dose = assemble(
                self._fixed + self._dose_steps(None), dataset.segments.end
            )

    def events(self, values: Mapping[str, Any], group: int = 1) -> Events:
        """The events at parameter values that broadcast to (subject, batch).

        With a `group`, so many sets in a row are a hair apart, and meet their events in one order.
        """
        if self.moves:
            flips = [self._flips(gap, values) for gap in self._gaps]
            return assemble(
                self._fixed + flips + self._dose_steps(values), self._dataset.segments.end, group
            )[0]
        if not self._rules:
            return self._events
        # Only bioavailabilities are left, and each scales the values of its doses.
        shares = [rule.formula(values)[0] for rule in self._rules]
        factor = np.ones((len(self._modifiers["lag"]) + 1, max(map(columns_of, shares))))
        for rule, share in zip(self._rules, shares, strict=True):
            factor[rule.doses] = np.where((share >= 0) & (share < np.inf), share, np.nan)
        return replace(self._events, value=self._events.value * factor[self._dose])

    def _find_rules(self, model: Model) -> list[_Rule]:
        if self._doses is None:
            return []
        doses, rules = self._doses.doses, []
        subject = self._dataset.segments.subject[doses.segment]
        for modifier, by_state in model.modifiers.items():
            for state, expression in by_state.items():
                into = doses.state == model.states.index(state)
                at = np.flatnonzero(into & self._doses.affected(modifier))
                if len(at):
                    formula = Formulas(
                        model, (expression,), subject[at], doses.time[at], doses.inputs[at]
                    )
                    rules.append(_Rule(modifier, at, formula))
        return rules

    def _shifts(self, rule: _Rule) -> bool:
        """At a given rate, a smaller share of the dose ends an infusion sooner."""
        assert self._doses is not None
        paced = self._doses.infused & ~self._doses.timed
        return rule.modifier != "bioavailability" or bool(paced[rule.doses].any())

    def _modified(self, rules: list[_Rule], values: Mapping[str, Any]) -> dict[Modifier, Floats]:
        modifiers = dict(self._modifiers)
        for rule in rules:
            (result,), before = rule.formula(values), modifiers[rule.modifier]
            after = np.empty((len(before), max(columns_of(result), before.shape[1])))
            after[:] = before
            after[rule.doses] = result
            modifiers[rule.modifier] = after
        return modifiers

    def _dose_steps(self, values: Mapping[str, Any] | None) -> list[Steps]:
        """With no values, the steps at a bioavailability of 1 wherever it is a parameter's."""
        if self._doses is None:
            return []
        modifiers = self._modifiers if values is None else self._modified(self._rules, values)
        with np.errstate(all="ignore"):
            steps, impossible = self._doses.steps(modifiers)
        if values is None and impossible.any():
            row = int(self._doses.doses.source[impossible[:, 0]].min())
            raise DataError(f"the dose cannot be given: {IMPOSSIBLE_DOSE}", self._dataset.file, row)
        return steps

    def _flips(self, gap: Formulas, values: Mapping[str, Any]) -> Steps:
        """A BREAK wherever the gap, which is a line on each piece of the inputs, crosses 0."""
        pieces, chosen = self._dataset.pieces, self._pieces
        segment, begin = pieces.segment[chosen], pieces.time[chosen, None]
        end = np.where(
            ends(starts(segment)), self._dataset.segments.end[segment], np.roll(begin[:, 0], -1)
        )
        level, slope, *by_input = gap(values)
        with np.errstate(all="ignore"):
            for i, derivative in enumerate(by_input):
                drift = pieces.slope[chosen, i, None]
                slope = slope + np.where(drift != 0, derivative * drift, 0.0)
            time = snap(begin - np.divide(level, slope), self._grid)
        return Steps(BREAK, segment, 0, time, LATE, active=(time > begin) & (time < end[:, None]))


def _driving_pieces(model: Model, dataset: Dataset) -> Ints:
    """The pieces at which an input of the right-hand sides changes. The others need no knot."""
    pieces, used = dataset.pieces, names_in(model.rhs)
    driving = np.array([name in used for name in model.inputs], bool)
    if driving.all():
        return np.arange(len(pieces.time))
    return np.flatnonzero(pieces.changes(driving))


def _gaps(model: Model, dataset: Dataset, chosen: Ints) -> list[Formulas]:
    """The switches that time can flip, itself or through an input, at the chosen pieces."""
    if not switches(model):
        return []
    pieces = take(dataset.pieces, chosen)
    subject = dataset.segments.subject[pieces.segment]
    drifts = np.append(True, pieces.slope.any(axis=0))
    return [
        Formulas(model, switch, subject, pieces.time, pieces.value)
        for switch in switches(model)
        if any(drifting and slope != 0 for drifting, slope in zip(drifts, switch[1:], strict=True))
    ]


def _frame(dataset: Dataset, chosen: Ints, breaks: Floats) -> list[Steps]:
    """Each segment's START and END, its INPUTs, and the breaks that it spans."""
    start, end, pieces = dataset.segments.start, dataset.segments.end, dataset.pieces
    every = np.arange(len(start))
    first = np.searchsorted(breaks, start, "right")
    segment, offset = spread(np.maximum(np.searchsorted(breaks, end) - first, 0))
    return [
        Steps(START, every, 0, start[:, None], EARLY),
        Steps(
            INPUT,
            pieces.segment[chosen],
            chosen,
            pieces.time[chosen, None],
            pieces.order[chosen, None],
        ),
        Steps(BREAK, segment, 0, breaks[first[segment] + offset, None], LATE),
        Steps(END, every, 0, end[:, None], LATE + 1),
    ]
