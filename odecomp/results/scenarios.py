"""The values with which curves are computed: a fitted subject's, the typical ones, or new ones."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.data import Dataset, names_in
from odecomp.distributions.priors import DISTRIBUTIONS
from odecomp.inference.outcome import FLAT_MOVE, Outcome
from odecomp.inference.parameters.effects import Effects, effects_of
from odecomp.inference.parameters.ranges import ANY, Range
from odecomp.language.model import Model, Prior
from odecomp.language.occasions import occasion_effects
from odecomp.likelihood.numerics import Numerics
from odecomp.results.intervals import Draws, Moves, Spread
from odecomp.results.tables import column_count, own_columns, spread_of
from odecomp.solver.batch import columns

#: The draws behind a band: fewer where they are repeated for each of many subjects.
MOST_DRAWS = 4000
FEWEST_DRAWS = 400
#: An estimate's moves are stretched so that they stand well clear of the curves' own error.
_STRETCH = 100.0


@dataclass(frozen=True)
class Scenario:
    #: As (column,), and unknown functions as (coefficient, column).
    shared: dict[str, Floats]
    #: As (subject or 1, column).
    own: dict[str, Floats]
    size: int
    spread: Spread
    numerics: Numerics
    #: For each subject of the design, its row in `own`.
    who: Ints

    def values(self, subjects: Ints) -> dict[str, Floats]:
        """For some of the design's subjects."""
        rows = self.who[subjects]
        return self.shared | {name: np.asarray(x[rows], float) for name, x in self.own.items()}


def draws_for(dataset: Dataset) -> int:
    return max(FEWEST_DRAWS, min(MOST_DRAWS, 100_000 // dataset.subjects))


def fitted(outcome: Outcome, who: Ints, most: int | None = None) -> Scenario:
    """Subjects of the data, by position."""
    which, own = own_columns(outcome), dict(outcome.subject_values)
    shared = columns({**outcome.values, **outcome.functions}, which)
    whole = Scenario(shared, own, len(which), spread_of(outcome, own=True), outcome.numerics, who)
    return _ready(whole, most or draws_for(outcome.dataset))


def typical(outcome: Outcome, design: Dataset) -> Scenario:
    """No effects, and no departure from the equations. Starts are the subjects' median."""
    anyone = np.zeros(design.subjects, np.int64)
    numerics = replace(outcome.numerics, tightest=(), about_solution=True)
    shared = {**outcome.values, **outcome.functions}
    shared |= dict.fromkeys(occasion_effects(outcome.model), np.zeros(column_count(outcome)))
    if not (starts := _own_starts(outcome)):
        whole = Scenario(shared, {}, column_count(outcome), spread_of(outcome), numerics, anyone)
        return _ready(whole, MOST_DRAWS)
    own = {name: np.median(x, axis=0, keepdims=True) for name, x in starts.items()}
    which, spread = own_columns(outcome), spread_of(outcome, own=True)
    whole = Scenario(columns(shared, which), own, len(which), spread, numerics, anyone)
    return _with_written_starts(outcome, design, _ready(whole, MOST_DRAWS), None)


def new(outcome: Outcome, design: Dataset, rng: np.random.Generator, size: int) -> Scenario:
    """Each column draws the population's values, and then each subject of the design from it."""
    model, count = outcome.model, design.subjects
    shared = population_draws(outcome, size, rng)
    effects = unit_effects(model, design)
    mean, covariance = effects.distribution(shared, size)
    shifts = roots(covariance) @ rng.standard_normal((size, effects.size, count))
    own = effects.own(shared, mean[:, None, :] + shifts.transpose(1, 2, 0))
    like = rng.integers(outcome.dataset.subjects, size=(count, size))
    entry = rng.integers(len(own_columns(outcome)), size=size) if outcome.chains else 0
    own |= {name: x[like, entry] for name, x in _own_starts(outcome).items()}
    drawn = Scenario(shared, own, size, Draws(), outcome.numerics, np.arange(count))
    return _with_written_starts(outcome, design, drawn, rng)


def central(outcome: Outcome) -> dict[str, Floats]:
    """One column: the optimum, or the posterior mean, on the log scale for what is positive."""
    named = {**outcome.values, **outcome.subject_values, **outcome.functions}
    if not outcome.chains:
        return columns(named, slice(1))
    found = {}
    for name, x in named.items():
        logged = name not in outcome.functions and x.min() > 0
        mean = (np.log(x) if logged else x).mean(axis=-1, keepdims=True, dtype=float)
        found[name] = np.exp(mean) if logged else mean
    return found


def _own_starts(outcome: Outcome) -> dict[str, Floats]:
    names = map(outcome.model.initial_name, outcome.model.states)
    return {name: outcome.subject_values[name] for name in names if name in outcome.subject_values}


def _with_written_starts(
    outcome: Outcome, design: Dataset, scenario: Scenario, rng: np.random.Generator | None
) -> Scenario:
    """A start whose prior depends on a dose or a parameter follows that, not other subjects."""
    model = outcome.model
    written = {
        model.initial_name(state): prior
        for state, prior in model.initial.items()
        if isinstance(prior, Prior) and names_in(prior.arguments) and outcome.subject_values
    }
    if not written:
        return scenario
    everyone, shape = np.arange(design.subjects), (design.subjects, scenario.size)
    own = {name: x[scenario.who] for name, x in scenario.own.items()}
    known = {**scenario.shared, **own, **unit_effects(model, design).inputs}
    for name, prior in written.items():
        quantile = DISTRIBUTIONS[prior.family].from_normal
        assert quantile is not None
        z = rng.standard_normal(shape) if rng else np.zeros(shape)
        own[name] = quantile(z, *evaluate(prior.arguments, known))
    return replace(scenario, own=own, who=everyone)


def unit_effects(model: Model, design: Dataset) -> Effects:
    """Each in the units of its `vary` scale."""
    units = {name: 1.0 for block in model.blocks for name in block.names}
    return effects_of(model, design, units, {})


def roots(covariance: Floats) -> Floats:
    """R with R R' = covariance, which may be singular, as (column, effect, direction)."""
    variances, axes = np.linalg.eigh(covariance.transpose(2, 0, 1))
    return axes * np.sqrt(np.maximum(variances, 0))[:, None, :]


def _ready(scenario: Scenario, most: int) -> Scenario:
    """Draws are thinned evenly, and moves are stretched."""
    spread = scenario.spread
    if isinstance(spread, Moves):
        shared, own = _stretched(scenario.shared), _stretched(scenario.own)
        spread = Moves(spread.steps * _STRETCH, spread.freedom, FLAT_MOVE * _STRETCH)
        numerics = replace(scenario.numerics, tolerance=1e-9)
        return replace(scenario, shared=shared, own=own, spread=spread, numerics=numerics)
    if scenario.size <= most:
        return scenario
    kept = np.arange(most) * scenario.size // most
    shared, own = columns(scenario.shared, kept), columns(scenario.own, kept)
    return replace(scenario, shared=shared, own=own, size=most)


def _stretched(named: dict[str, Floats]) -> dict[str, Floats]:
    return {name: x[..., :1] + _STRETCH * (x - x[..., :1]) for name, x in named.items()}


def population_draws(outcome: Outcome, size: int, rng: np.random.Generator) -> dict[str, Floats]:
    """Posterior draws, or after `fit` draws from the estimate's normal approximation."""
    named = {**outcome.values, **outcome.functions}
    if outcome.chains:
        return columns(named, np.arange(size) * column_count(outcome) // size)
    steps = np.where(outcome.steps > 0, outcome.steps, np.inf)
    weights = rng.standard_normal((len(steps), size)) / steps[:, None]
    return {
        name: _shifted(
            x[..., :1], (x[..., 1:] - x[..., :1]) @ weights, outcome.bounds.get(name, ANY)
        )
        for name, x in named.items()
    }


def _shifted(estimate: Any, shift: Floats, within: Range) -> Floats:
    """Shifts are reflected at the bounds, or relative to a lower bound that is far enough."""
    low, high = within
    if np.isfinite(low) and np.isinf(high) and shift.std() < (room := estimate[0] - low):
        return low + room * np.exp(shift / room)
    x = estimate + shift
    x = np.where(x < low, 2 * low - x, x)
    return np.where(x > high, 2 * high - x, x).clip(low, high)
