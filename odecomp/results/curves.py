"""Everything that changes with time, at a design's requested rows, a bounded chunk at a time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.data import Dataset, select, take
from odecomp.language.model import TIME, Model, Observation
from odecomp.likelihood.states import states_at
from odecomp.results.intervals import Moves, Spread
from odecomp.results.scenarios import Scenario
from odecomp.solver.batch import columns

#: The numbers that one chunk's states may hold.
_CHUNK = 2_000_000
#: For a curve that is wanted in its own right, also where it has decayed far below the noise.
_TOLERANCE = 1e-7
#: Curves drawn at an optimum to measure how far slack lets them roam.
_SLACK_DRAWS = 400


@dataclass(frozen=True)
class Curves:
    """Some rows of a design. Each named array broadcasts to `shape`, which is (row, column)."""

    rows: slice
    named: dict[str, Floats]
    shape: tuple[int, int]
    spread: Spread

    def of(self, expression: object) -> Floats:
        return np.broadcast_to(evaluate([expression], self.named)[0], self.shape)

    def arguments(self, observation: Observation) -> tuple[Floats, Floats]:
        return self.of(observation.location), self.of(observation.scale)


def curves_of(
    model: Model,
    design: Dataset,
    scenario: Scenario,
    rng: np.random.Generator,
    beside_noise: bool = False,
) -> Iterator[Curves]:
    """The fit's own tolerance is enough for curves that are only seen `beside_noise`."""
    if not beside_noise:
        tolerance = min(scenario.numerics.tolerance, _TOLERANCE)
        scenario = replace(scenario, numerics=replace(scenario.numerics, tolerance=tolerance))
    rows = design.requested
    subject = design.segments.subject[rows.segment]
    step = max(_CHUNK // (scenario.size * len(model.states)), 16)
    for at in range(0, len(subject), step):
        part = slice(at, min(at + step, len(subject)))
        wanted = replace(design, requested=take(rows, np.arange(part.start, part.stop)))
        subjects = np.unique(subject[part])
        if len(subjects) < design.subjects:
            wanted = select(wanted, subjects)
        with np.errstate(all="ignore"):
            chunk = _chunk(model, wanted, scenario, scenario.values(subjects), part, rng)
        yield chunk


def _chunk(
    model: Model,
    design: Dataset,
    scenario: Scenario,
    values: dict[str, Floats],
    part: slice,
    rng: np.random.Generator,
) -> Curves:
    numerics, spread, rows = scenario.numerics, scenario.spread, design.requested
    moves = isinstance(spread, Moves)
    states = states_at(model, design, numerics, values, scenario.size, None if moves else rng)
    if isinstance(spread, Moves) and numerics.tightest:
        # Each drawn curve joins as one more move, so short that the delta method holds for it.
        optimum, short = np.zeros(_SLACK_DRAWS, np.int64), 1e-3
        drawn = states_at(model, design, numerics, columns(values, optimum), _SLACK_DRAWS, rng)
        states = np.dstack([states, states[..., :1] + short * (drawn - states[..., :1])])
        values = columns(values, np.append(np.arange(scenario.size), optimum))
        spread = spread.joined_by(_SLACK_DRAWS, short * np.sqrt(_SLACK_DRAWS))

    subject = design.segments.subject[rows.segment]
    named = {name: x[subject] if name in scenario.own else x for name, x in values.items()}
    named |= {name: basis.at(rows.time) @ values[name] for name, basis in numerics.bases.items()}
    named |= {name: rows.inputs[:, i, None] for i, name in enumerate(model.inputs)}
    named |= {name: states[:, i] for i, name in enumerate(model.states)}
    named[TIME.name] = rows.time[:, None]
    return Curves(part, named, (len(subject), states.shape[2]), spread)
