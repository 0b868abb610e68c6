"""`simulate`: draw the subjects, solve each segment, and read off the curves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from odecomp import language
from odecomp.arrays import Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.data import (
    IMPOSSIBLE_DOSE,
    Columns,
    Dataset,
    Rows,
    Timeline,
    bind,
    initial_values,
    read_design,
)
from odecomp.data.events.kinds import Events
from odecomp.data.sorting import pair
from odecomp.distributions.families import FAMILIES
from odecomp.distributions.priors import DISTRIBUTIONS
from odecomp.errors import ModelError
from odecomp.language.model import TIME, Model, Prior
from odecomp.simulation.effects import draw_subjects
from odecomp.simulation.solver import Event, Segment, failure, solve
from odecomp.simulation.system import system
from odecomp.simulation.values import Values, check_values


def simulate(
    model: Any,
    values: Mapping[str, Any],
    times: Any,
    noise: bool = False,
    seed: int | np.random.Generator | None = None,
    columns: Columns | None = None,
) -> pd.DataFrame:
    """Solve the model at `values`, which are named as in a summary.

    `times` is an array, or a table of times, inputs and doses. The result has one row for each
    row given, in their order: `time`, `date` and `id` if there are any, and each state,
    definition and observation. With `noise` the observations are drawn; without it they are their
    centres. Parameters that `vary` are drawn for each id, or for each of its occasions.
    """
    model = language.compile(model)
    design = read_design(model, times, columns)
    curves = simulate_design(model, design, values, noise, np.random.default_rng(seed))
    rows = design.requested
    labels: dict[str, Any] = design.clock.labelled(rows.time)
    if design.ids is not None:
        labels["id"] = np.array(design.ids)[design.segments.subject[rows.segment]]
    given = np.argsort(rows.source)
    return pd.DataFrame({name: column[given] for name, column in (labels | curves).items()})


def simulate_design(
    model: Model, design: Dataset, values: Any, noise: bool, rng: np.random.Generator
) -> dict[str, Floats]:
    """Each state, definition and observation at `design.requested`, in that order of rows."""
    model, design = bind(model, design)
    checked = check_values(model, design, values, noise)
    with np.errstate(all="ignore"):
        subjects = _Subjects(model, design, checked, rng)
        rows = design.requested
        states = dict(zip(model.states, _states(subjects, rng).T, strict=True))
        named = subjects.at(rows.segment, rows.time, rows.inputs) | states
        derived = dict(
            zip(model.definitions, evaluate(model.definitions.values(), named), strict=True)
        )
        observed = _observe(model, named, rng if noise else None)
        _check_defined(model, design, observed)
        if noise and not model.observations:
            observed = _noisy_states(states, checked, rng)
    return {
        n: np.broadcast_to(c, rows.time.shape) for n, c in (states | derived | observed).items()
    }


class _Subjects:
    """Every subject's parameters. One that was not needed and not given is NaN."""

    def __init__(
        self, model: Model, design: Dataset, values: Values, rng: np.random.Generator
    ) -> None:
        self.model, self.design, self.values = model, design, values
        self.parameters = {
            name: np.full(design.subjects, values.numbers.get(name, np.nan))
            for name in model.parameters
        }
        for block in model.blocks:
            if design.ids is not None or model.occasions.get(block.by or "", 1) > 1:
                self.parameters |= draw_subjects(model, block, values.numbers, design.subjects, rng)

    def at(self, segment: Ints, time: Floats, inputs: Floats) -> dict[str, Floats]:
        """Everything but the states, by name, at some moments."""
        subject = self.design.segments.subject[segment]
        return (
            {name: column[subject] for name, column in self.parameters.items()}
            | {name: function(time) for name, function in self.values.functions.items()}
            | dict(zip(self.model.inputs, inputs.T, strict=True))
            | {TIME.name: time}
        )

    def whose(self, segment: int | np.integer) -> str:
        ids = self.design.ids
        return "" if ids is None else f" for subject {ids[self.design.segments.subject[segment]]}"


def _initial_states(subjects: _Subjects, rng: np.random.Generator) -> Floats:
    """(segment, state). An uncertain value that was not given is drawn for each subject."""
    model, design = subjects.model, subjects.design
    segments, every = design.segments, np.arange(len(design.segments.start))
    inputs = design.pieces.value[np.searchsorted(design.pieces.segment, every)]
    named = subjects.at(every, segments.start, inputs)
    initial = np.empty((len(every), len(model.states)))
    for i, (state, start) in enumerate(initial_values(model, design).items()):
        name = model.initial_name(state)
        if name in subjects.values.numbers:
            initial[:, i] = subjects.values.numbers[name]
        elif isinstance(start, Prior):
            quantile = DISTRIBUTIONS[start.family].from_normal
            assert quantile is not None
            z = rng.standard_normal(design.subjects)[segments.subject]
            initial[:, i] = quantile(z, *evaluate(start.arguments, named))
        else:
            initial[:, i] = evaluate([start], named)[0]
        if not (finite := np.isfinite(initial[:, i])).all():
            raise ModelError(
                f"the initial value {name} is undefined{subjects.whose(finite.argmin())}",
                model.places.get(f"{state}(0)"),
                "Check the parameters' values.",
            )
    return initial


def _states(subjects: _Subjects, rng: np.random.Generator) -> Floats:
    """(row, state) at the requested rows."""
    model, design, rows = subjects.model, subjects.design, subjects.design.requested
    initial = _initial_states(subjects, rng)
    events = Timeline(model, design).events({n: v[:, None] for n, v in subjects.parameters.items()})
    if not (possible := np.isfinite(events.value[:, 0])).all():
        at = possible.argmin()
        whose = subjects.whose(np.searchsorted(events.first, at, "right") - 1)
        raise ModelError(
            f"the dose at t = {events.time[at, 0]:g}{whose} cannot be given: {IMPOSSIBLE_DOSE}"
        )
    parameters = np.array(list(subjects.parameters.values())).reshape(-1, design.subjects)
    functions = [subjects.values.functions.get(name, np.zeros_like) for name in model.functions]
    first_row = np.searchsorted(rows.segment, np.arange(len(events.first)))
    states = np.empty((len(rows.time), len(model.states)))
    for i, subject in enumerate(design.segments.subject):
        own = slice(first_row[i], first_row[i + 1])
        segment = Segment(
            model,
            system(model),
            design.pieces,
            functions,
            parameters[:, subject],
            initial[i],
            _listed(events, i, rows, own),
            rows.time[own],
            subjects.whose(i),
        )
        states[own] = solve(segment)
        if segment.system.clipped:
            _check_powers(
                segment,
                subjects.at(rows.segment[own], rows.time[own], rows.inputs[own]),
                states[own],
            )
    return states


def _listed(events: Events, segment: int, rows: Rows, own: slice) -> list[Event]:
    part = slice(events.first[segment], events.first[segment + 1])
    time = events.time[part, 0]
    before = np.searchsorted(
        pair(rows.time[own], rows.order[own]), pair(time, events.order[part, 0])
    )
    fields = (events.kind[part, 0], time, events.target[part, 0], events.value[part, 0], before)
    return [Event(*one) for one in zip(*(field.tolist() for field in fields), strict=True)]


def _check_powers(segment: Segment, named: dict[str, Floats], states: Floats) -> None:
    """The solver forgives a root of a state that dips below 0. A real excursion is an error."""
    model = segment.model
    nudge = 1e-6 * np.maximum(np.abs(states).max(axis=0), np.abs(segment.initial))
    undefined = np.ones(states.T.shape, bool)
    for moved in (states, states + nudge, states - nudge):
        slopes = evaluate(model.rhs, named | dict(zip(model.states, moved.T, strict=True)))
        undefined &= np.isnan(np.broadcast_arrays(segment.times, *slopes)[1:])
    if undefined.any():
        row, index = np.argwhere(undefined.T)[0]
        raise failure(segment, index, "is undefined", segment.times[row], states[row])


def _observe(
    model: Model, named: dict[str, Floats], rng: np.random.Generator | None
) -> dict[str, Floats]:
    observed, time = {}, named[TIME.name]
    for observation in model.observations:
        name, family = observation.name, observation.distribution
        location, scale = evaluate([observation.location, observation.scale], named)
        location = np.broadcast_to(location, time.shape)
        if rng is None:
            observed[name] = family.centre(location)
            continue
        negative = location < family.least_location - 1e-6 * np.abs(location).max()
        for bad, what in ((scale < 0, "noise scale"), (negative, "mean count")):
            if np.any(bad):
                raise ModelError(
                    f"the {what} of {name} is negative at t = {time[np.argmax(bad)]:g}",
                    model.places.get(f"{name} ~"),
                    "Check the parameters' values.",
                )
        observed[name] = family.draw(location, scale, rng)
    return observed


def _check_defined(model: Model, design: Dataset, observed: dict[str, Floats]) -> None:
    """An observation may be undefined, like 0/0 at a dose, only where none is planned."""
    rows, planned = design.requested, design.observed
    for i, (name, values) in enumerate(observed.items()):
        if (undefined := np.isnan(values)).any():
            undefined &= np.isin(rows.source, planned.source[planned.observation == i])
        if undefined.any():
            raise ModelError(
                f"the observation {name} is undefined at t = {rows.time[undefined.argmax()]:g}",
                model.places.get(f"{name} ~"),
                "Check the parameters' values, or leave that time out.",
            )


def _noisy_states(
    states: dict[str, Floats], values: Values, rng: np.random.Generator
) -> dict[str, Floats]:
    sigmas = {s: values.numbers[f"sigma_{s}"] for s in states if f"sigma_{s}" in values.numbers}
    if not sigmas or min(sigmas.values()) < 0:
        names = ", ".join(f"sigma_{state}" for state in states)
        raise ModelError(
            f"the model has no observation, so noise needs a value of 0 or more for one of {names}"
        )
    return {
        s: FAMILIES["normal"].draw(states[s], np.asarray(sigma), rng) for s, sigma in sigmas.items()
    }
