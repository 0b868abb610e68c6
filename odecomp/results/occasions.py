"""A fitted subject under a new regimen, whose occasions may be its own or further ones."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Bools, Floats, Ints
from odecomp.data import Dataset, bind, occasion_codes
from odecomp.inference.outcome import Outcome
from odecomp.language.model import Model
from odecomp.language.occasions import copies
from odecomp.results.intervals import Moves
from odecomp.results.scenarios import Scenario, roots, unit_effects
from odecomp.solver.batch import columns

#: In standard deviations, a move so short that the delta method holds for it.
_SHORT = 1e-4


def bound_alike(outcome: Outcome, design: Dataset) -> tuple[Outcome, Dataset]:
    """The result and a regimen, with one model that has room for the occasions of either."""
    model, design = bind(outcome.model, design, outcome.model.occasions)
    dataset = bind(model, outcome.dataset, model.occasions)[1]
    return replace(outcome, model=model, dataset=dataset), design


def on_occasions(
    outcome: Outcome, design: Dataset, fitted: Scenario, rng: np.random.Generator
) -> Scenario:
    """An occasion keeps its effects if the subject had it in the data. Any other is a new one."""
    model, who = outcome.model, fitted.who
    if not model.occasions:
        return fitted
    scenario, fresh = _with_new_effects(model, design, fitted, rng)
    own = {name: x[who] for name, x in scenario.own.items()}
    before = dict(own)
    for block in model.blocks:
        if block.by is None:
            continue
        same = _same_occasions(outcome, design, who, block.by)
        each = copies(model, block)
        own |= {name: np.array(fresh[name]) for names in each for name in names}
        for number, earlier in np.argwhere(same.any(axis=0)):
            had = same[:, number, earlier]
            for name, source in zip(each[number], each[earlier], strict=True):
                own[name][had] = before[source][had]
    return replace(scenario, own=own, who=np.arange(design.subjects))


def _same_occasions(outcome: Outcome, design: Dataset, who: Ints, column: str) -> Bools:
    """(subject, occasion of the design, occasion of the data): whether their labels agree."""
    known = {label: i for i, label in enumerate(outcome.dataset.occasions[column])}
    # Neither a new label nor the -1 that pads the codes may match anything.
    translated = np.array([*(known.get(label, -2) for label in design.occasions[column]), -2])
    wanted = translated[occasion_codes(outcome.model, design, column)]
    had = occasion_codes(outcome.model, outcome.dataset, column)[who]
    return wanted[:, :, None] == had[:, None, :]


def _with_new_effects(
    model: Model, design: Dataset, scenario: Scenario, rng: np.random.Generator
) -> tuple[Scenario, dict[str, Floats]]:
    """Effects from the population, as (subject, column): draws, or after `fit` further moves."""
    effects, size, spread = unit_effects(model, design), scenario.size, scenario.spread
    at = np.flatnonzero([bool(block.by) for block, names in effects.groups for _ in names])
    root = roots(effects.distribution(scenario.shared, size)[1][np.ix_(at, at)])
    if isinstance(spread, Moves):
        which = np.append(np.arange(size), np.zeros(len(at), np.int64))
        scenario = replace(
            scenario,
            shared=columns(scenario.shared, which),
            own=columns(scenario.own, which),
            size=len(which),
            spread=spread.joined_by(len(at), _SHORT),
        )
        moves = np.pad(_SHORT * root[0], [(0, 0), (size, 0)])
        shifts = moves[:, None].repeat(design.subjects, axis=1)
    else:
        shifts = (root @ rng.standard_normal((size, len(at), design.subjects))).transpose(1, 2, 0)
    return scenario, {effects.varying[i]: shift for i, shift in zip(at, shifts, strict=True)}
