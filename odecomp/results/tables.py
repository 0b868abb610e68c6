"""The tables of estimates: one for what subjects share, and one for what each has of its own."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import sympy

from odecomp.arrays import Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.data import Dataset, initial_values, occasion_codes
from odecomp.engines.diagnostics import diagnose
from odecomp.inference.outcome import LEVEL, Outcome
from odecomp.inference.parameters.definitions import (
    covariates,
    definitions_in,
    shared_definitions,
    using,
)
from odecomp.inference.parameters.ranges import ANY, POSITIVE, Range, range_of, staying_positive
from odecomp.inference.profiles.traces import intervals_at
from odecomp.language.model import RANGES, Model
from odecomp.language.occasions import occasion_effects, shifted
from odecomp.parameters import adhesion_name, effect_name, kind_of, on_occasion_name
from odecomp.results.intervals import Described, Draws, Moves, Spread
from odecomp.solver.batch import columns


def column_count(outcome: Outcome) -> int:
    arrays = (*outcome.values.values(), *outcome.functions.values())
    return arrays[0].shape[-1] if arrays else len(outcome.steps) + 1


def own_columns(outcome: Outcome) -> Ints:
    """The columns that go with the subjects' own values."""
    return outcome.subject_columns if outcome.subject_values else np.arange(column_count(outcome))


def spread_of(outcome: Outcome, own: bool = False) -> Spread:
    if outcome.chains:
        return Draws()
    own = own and bool(outcome.subject_values)
    steps, freedoms = outcome.subject_steps if own else outcome.steps, outcome.freedoms
    if not len(freedoms):
        return Moves(steps, outcome.freedom)
    # A subject's own effects are known from its rows.
    return Moves(steps, np.pad(freedoms, (0, len(steps) - len(freedoms)), "maximum"))


def shared_columns(outcome: Outcome) -> dict[str, Floats]:
    """Each row of the summary, as (column,)."""
    derived, inputs = shared_definitions(outcome.model, outcome.dataset, outcome.values)
    found = evaluate(derived.values(), inputs | dict(outcome.values)) if derived else ()
    return dict(outcome.values) | dict(zip(derived, found, strict=True))


def fixed_names(outcome: Outcome) -> set[str]:
    """The rows that were set and not estimated."""
    names = (name for name in map(adhesion_name, outcome.model.states) if name in outcome.values)
    held = {name for name in names if (outcome.values[name] == outcome.values[name][0]).all()}
    model = outcome.model.declared
    return held | {*model.fixed, *using(definitions_in(model, model.fixed), model.fixed)}


def known_ranges(outcome: Outcome, design: Dataset | None = None) -> dict[str, Range]:
    """The bounds of parameters and definitions after `fit`, and with a `design` of the states."""
    if outcome.chains:
        return {}
    model, signed, states = outcome.model, _signed(outcome), {}
    for name, x in zip(model.inputs, (design or outcome.dataset).pieces.value.T, strict=True):
        signed[name] = POSITIVE if x.min() >= 0 else ANY
    if design and not outcome.numerics.tightest:
        slopes = dict(zip(model.states, model.rhs, strict=True))
        for state, start in initial_values(model, design).items():
            written = isinstance(start, sympy.Expr)
            first = start if written else sympy.Symbol(model.initial_name(state))
            if range_of(first, signed)[0] < 0:
                del slopes[state]
        states = staying_positive(slopes, signed)
    definitions = (model if design else model.declared).definitions
    derived = {name: range_of(e, signed | states) for name, e in definitions.items()}
    medians = {name: RANGES[scale] for name, scale in model.scales.items() if name in model.fixed}
    return {**medians, **outcome.bounds, **states, **derived}


def _signed(outcome: Outcome) -> dict[str, Range]:
    """A parameter whose sign is beyond doubt passes it on, so that log(2)/k stays positive."""
    signed = dict(outcome.bounds)
    for name, x in {**outcome.values, **outcome.subject_values}.items():
        steps = outcome.subject_steps if name in outcome.subject_values else outcome.steps
        margin, (low, high) = 2 * Moves(steps, outcome.freedom).sd(x), signed.get(name, ANY)
        if (x[..., 0] > margin).all():
            signed[name] = max(low, 0.0), high
        elif (x[..., 0] < -margin).all():
            signed[name] = low, min(high, 0.0)
    return signed


def summary_table(outcome: Outcome, level: float) -> pd.DataFrame:
    named, spread = shared_columns(outcome), spread_of(outcome)
    x = np.array(list(named.values()), float).reshape(len(named), column_count(outcome))
    labels = list(Described._fields)
    if isinstance(spread, Moves):
        ranges = known_ranges(outcome)
        rows = [
            spread.describe_spread(own, level, ranges.get(name, ANY), outcome.fitted_means)
            if outcome.fitted_means and kind_of(name) == "sd"
            else spread.describe(own, level, ranges.get(name, ANY))
            for name, own in named.items()
        ]
        table = np.array(rows, float).reshape(len(named), len(labels))
        ends = intervals_at(outcome, level) if outcome.ends and level != LEVEL else outcome.ends
        for name, interval in ends.items():
            table[list(named).index(name), 2:] = interval
    else:
        ess, tail_ess, r_hat = diagnose(x.reshape(len(x), outcome.chains, -1).transpose(1, 2, 0))
        table = np.column_stack([*spread.describe(x, level), ess, r_hat, tail_ess])
        labels += ["ess", "r_hat", "tail_ess"]
    for name in fixed_names(outcome):
        row = table[list(named).index(name)]
        row[:], row[[0, 2, 3]] = np.nan, named[name][0]
    return pd.DataFrame(table, pd.Index(list(named), name="name"), labels)


def subjects_table(outcome: Outcome, level: float) -> pd.DataFrame:
    model, dataset = outcome.model, outcome.dataset
    inputs = {name: x[:, None] for name, x in covariates(model, dataset).items()}
    own = {*outcome.subject_values, *(name for name, x in inputs.items() if (x != x[0]).any())}
    shared = columns(outcome.values, own_columns(outcome))
    known: dict[str, Any] = {**shared, **inputs, **outcome.subject_values}
    steady = definitions_in(model.declared, known)
    derived = using(using(steady, own), outcome.values)
    spread, ranges = spread_of(outcome, own=True), known_ranges(outcome)
    names = [*(n for n in outcome.subject_values if n not in occasion_effects(model)), *derived]
    table = np.empty((len(Described._fields), dataset.subjects, len(names)))
    for i, name in enumerate(names):
        x = evaluate([derived[name]], known)[0] if name in derived else known[name]
        table[:, :, i] = spread.describe(x, level, ranges.get(name, ANY))
    owners: list[Ints] = [np.arange(dataset.subjects).repeat(len(names))]
    labels, tables = names * dataset.subjects, [table.reshape(len(table), -1)]
    for name, who, titles, expression in _on_occasions(model, dataset, steady):
        x = evaluate([expression], known)[0][who]
        tables.append(np.array(spread.describe(x, level, ranges.get(name, ANY))))
        owners.append(who)
        labels += titles
    owner = np.concatenate(owners)
    order = np.argsort(owner, kind="stable")
    return pd.DataFrame(
        {
            "id": pd.Index(dataset.ids or [None]).take(owner[order]),
            "name": np.array(labels, object)[order],
            **dict(zip(Described._fields, np.hstack(tables)[:, order], strict=True)),
        }
    )


def _on_occasions(
    model: Model, dataset: Dataset, definitions: Mapping[str, sympy.Expr]
) -> Iterator[tuple[str, Ints, list[str], sympy.Expr]]:
    """Each name that differs between occasions, on the subjects' first, second, … one: who has
    such an occasion, what its row is called for each of them, and its formula."""
    for column in model.occasion_columns:
        codes, labels = occasion_codes(model, dataset, column), dataset.occasions[column]
        varied = {
            sympy.Symbol(parameter): (name, scale)
            for block in model.blocks
            for name, parameter, scale in zip(
                block.names, block.parameters, block.scales, strict=True
            )
            if block.by == column
        }
        formulas = {symbol.name: symbol for symbol in varied}
        for name, formula in (formulas | using(definitions, formulas)).items():
            for number, code in enumerate(codes.T, 1):
                moved = {
                    symbol: shifted(scale, symbol, sympy.Symbol(effect_name(within, number)))
                    for symbol, (within, scale) in varied.items()
                }
                who = np.flatnonzero(code >= 0)
                titles = [on_occasion_name(name, column, labels[i]) for i in code[who]]
                yield name, who, titles, formula.xreplace(moved)
