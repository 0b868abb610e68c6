"""`predict`: bands for states, observations, unknown functions and definitions."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import sympy

from odecomp.arrays import Floats, Ints
from odecomp.data import Columns, Dataset, is_table, select
from odecomp.data.sorting import starts
from odecomp.errors import DataError, did_you_mean
from odecomp.inference.outcome import Outcome
from odecomp.inference.parameters.definitions import covariates, definitions_in
from odecomp.inference.parameters.ranges import ANY, POSITIVE, Range, range_of
from odecomp.language.model import TIME, Observation
from odecomp.language.occasions import occasion_effects
from odecomp.results import designs, occasions, scenarios
from odecomp.results.curves import Curves, curves_of
from odecomp.results.intervals import Described, Draws, Moves
from odecomp.results.scenarios import Scenario
from odecomp.results.tables import known_ranges

_IMAGINED = ("typical", "new")
_NOISE_DRAWS = 2000


def generator(outcome: Outcome) -> np.random.Generator:
    """The same stream at every call, and not one that the sampler used."""
    return np.random.default_rng([outcome.settings.get("seed", 0), 1])


def prediction_table(
    outcome: Outcome, times: Any, subject: Any, level: float, noise: bool, columns: Columns | None
) -> pd.DataFrame:
    rng = generator(outcome)
    outcome, design, scenario = plan(outcome, times, subject, columns, rng)
    found = bands(outcome, design, scenario, level, noise, rng)
    rows, runs = design.requested, designs.clock_runs(design)
    owner = design.segments.subject[rows.segment]
    name, row = np.divmod(np.arange(len(found) * len(owner)), len(owner))
    order = np.argsort(owner[row], kind="stable")
    name, row = name[order], row[order]
    table: dict[str, Any] = {}
    if design.ids is not None:
        table["id"] = pd.Index(design.ids).take(owner[row])
    if runs[-1] >= design.subjects:
        first = runs[starts(design.segments.subject)]
        table["occasion"] = (runs[rows.segment] - first[owner] + 1)[row]
    table |= {"name": pd.Index(list(found)).take(name), **design.clock.labelled(rows.time[row])}
    values = np.concatenate(list(found.values()), axis=1)[:, order]
    return pd.DataFrame(table | dict(zip(("estimate", "lower", "upper"), values, strict=True)))


def position(dataset: Dataset, subject: Any) -> int:
    """An id may be given as text, as it is on the command line."""
    if dataset.ids is None:
        raise DataError(f"there is no subject {subject!r}: the data are one series with no id")
    labels = list(map(str, dataset.ids))
    if np.ndim(subject) == 0 and subject in dataset.ids:
        return dataset.ids.index(subject)
    if str(subject) in labels:
        return labels.index(str(subject))
    known = ", ".join(labels[:10]) + ", …" * (len(labels) > 10)
    raise DataError(
        f'there is no subject {subject!r}. Give "typical", "new" or one of the ids: {known}. '
        f"{did_you_mean(str(subject), _IMAGINED)}".rstrip()
    )


def plan(
    outcome: Outcome, times: Any, subject: Any, columns: Columns | None, rng: np.random.Generator
) -> tuple[Outcome, Dataset, Scenario]:
    """The outcome comes back with room for the design's occasions."""
    model, data = outcome.model, outcome.dataset
    imagined = isinstance(subject, str) and subject in _IMAGINED
    if imagined and data.subjects == 1:
        subject, imagined = None, False
    everyone = subject is None or imagined
    who = np.arange(data.subjects) if everyone else np.array([position(data, subject)])
    if is_table(times):
        begins = data.segments.start[starts(data.segments.subject)][who]
        design = designs.regimen(model, data, times, columns, float(np.median(begins)))
        if not imagined:
            design, who = _assigned(design, data, who, everyone)
        outcome, design = occasions.bound_alike(outcome, design)
    else:
        chosen = designs.typical_subject(model, data) if imagined else select(data, who)
        design = designs.at_times(model, chosen, designs.checked_times(model, data, times, columns))
    if not imagined:
        scenario = scenarios.fitted(outcome, who)
        if is_table(times):
            scenario = occasions.on_occasions(outcome, design, scenario, rng)
        return outcome, design, scenario
    design = replace(design, ids=design.ids or (subject,))
    if subject == "typical":
        return outcome, design, scenarios.typical(outcome, design)
    return outcome, design, scenarios.new(outcome, design, rng, scenarios.draws_for(design))


def _assigned(design: Dataset, data: Dataset, who: Ints, everyone: bool) -> tuple[Dataset, Ints]:
    """A regimen for each of its ids, or its only regimen for each subject."""
    if design.ids is None:
        designs.check_size(len(who) * len(design.requested.time))
        ids = data.ids and tuple(data.ids[i] for i in who)
        return replace(select(design, np.zeros_like(who)), ids=ids), who
    if data.subjects > 1 and everyone:
        places = {str(label): i for i, label in enumerate(data.ids or ())}
        found = [places.get(str(label)) or position(data, label) for label in design.ids]
        return design, np.array(found)
    return design, np.repeat(who, design.subjects)


def quantities(outcome: Outcome, design: Dataset) -> dict[str, sympy.Expr | Observation]:
    """What changes with time. Where names coincide, the observation."""
    model = outcome.model
    steady = covariates(model, design).keys() & covariates(model, outcome.dataset).keys()
    moving = {TIME.name, *model.states, *model.functions, *model.inputs}
    constant = definitions_in(model, {*outcome.values, *steady})
    known = definitions_in(model, {*outcome.values, *occasion_effects(model), *moving})
    return (
        {name: sympy.Symbol(name) for name in (*model.states, *model.functions)}
        | {name: expression for name, expression in known.items() if name not in constant}
        | {observation.name: observation for observation in model.observations}
    )


def bands(
    outcome: Outcome,
    design: Dataset,
    scenario: Scenario,
    level: float,
    noise: bool,
    rng: np.random.Generator,
    wanted: dict[str, sympy.Expr | Observation] | None = None,
) -> dict[str, Floats]:
    """The estimate, lower and upper end at `design.requested`, as (3, row), by name."""
    wanted = quantities(outcome, design) if wanted is None else wanted
    ranges = known_ranges(outcome, design)
    found: dict[str, Floats] = {name: np.empty((3, len(design.requested.time))) for name in wanted}
    noise_rng = rng.spawn(1)[0]
    for curves in curves_of(outcome.model, design, scenario, rng):
        for name, what in wanted.items():
            if isinstance(what, Observation):
                with np.errstate(all="ignore"):
                    within = range_of(what.location, ranges)
                    band = _observed(curves, what, level, within, noise_rng if noise else None)
            else:
                band = curves.spread.describe(curves.of(what), level, ranges.get(name, ANY))
            found[name][:, curves.rows] = band.estimate, band.lower, band.upper
    if isinstance(scenario.spread, Draws) and (outcome.steps == 0).any():
        # Draws about an estimate cannot follow a flat direction, but the typical band does.
        typical = bands(
            outcome, design, scenarios.typical(outcome, design), level, False, rng, wanted
        )
        for ends, other in zip(found.values(), typical.values(), strict=True):
            ends[1], ends[2] = np.fmin(ends[1], other[1]), np.fmax(ends[2], other[2])
    return found


def _observed(
    curves: Curves,
    observation: Observation,
    level: float,
    within: Range,
    rng: np.random.Generator | None,
) -> Described:
    """Noise widens the band and leaves the estimate as it is."""
    family, spread = observation.distribution, curves.spread
    location, scale = curves.arguments(observation)
    middle = family.centre(location)
    band = spread.describe(middle, level, POSITIVE if family.positive else within)
    if rng is None:
        return band
    if isinstance(spread, Moves) and family.gaussian:
        sd = np.hypot(np.nan_to_num(spread.sd(location), posinf=np.inf), scale[:, 0])
        ends = family.centre(np.array(spread.around(location[:, 0], sd, level)[2:]))
        return band._replace(lower=ends[0], upper=ends[1])
    if isinstance(spread, Moves):
        z = rng.standard_normal(_NOISE_DRAWS)
        relative = np.nan_to_num(band.sd / band.estimate).clip(0, 10)
        location, scale = middle[:, :1] * np.exp(relative[:, None] * z), scale[:, :1]
    noisy = Draws().describe(family.draw(location, scale, rng), level)
    return band._replace(lower=noisy.lower, upper=np.where(band.sd == np.inf, np.inf, noisy.upper))
