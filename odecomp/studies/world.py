"""What is true in a study, and the data sets that it gives rise to."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from odecomp import language
from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.data import (
    Columns,
    Dataset,
    censoring_name,
    input_columns,
    measurable,
    names_in,
    read_design,
)
from odecomp.errors import ModelError
from odecomp.inference.parameters.definitions import covariates
from odecomp.language.model import Family, Model, Prior
from odecomp.parameters import corr_name
from odecomp.simulation.driver import simulate_design
from odecomp.simulation.values import Values, check_values

#: Unknown functions are scored at this many equally spaced times.
GRID_POINTS = 201


class World:
    """A model, its true values and a design. Bad input is refused when one is made."""

    def __init__(self, model: Any, truth: Any, times: Any, columns: Columns | None = None) -> None:
        self.model = _observing(language.compile(model), truth)
        self.design = read_design(self.model, times, columns)
        values = check_values(self.model, self.design, truth, noise=True)
        self.given = dict(truth)
        self.grid = np.linspace(
            self.design.segments.start.min(), self.design.segments.end.max(), GRID_POINTS
        )
        #: What can be scored, by summary name: numbers, and unknown functions on the grid.
        self.numbers = _true_numbers(self.model, self.design, values.numbers)
        self.curves = {name: np.array(f(self.grid)) for name, f in values.functions.items()}
        for name, curve in self.curves.items():
            if not np.isfinite(curve).all():
                time = self.grid[np.isfinite(curve).argmin()]
                raise ModelError(f"the true {name}(t) is not a finite number at t = {time:g}")
        self.template = _template(self.model, self.design)
        # A truth that cannot be simulated is refused here, and not in every replicate.
        simulate_design(self.model, self.design, truth, True, np.random.default_rng(0))
        self._fixed = _fixed_distributions(self.model, self.design, values)
        rows, planned = self.design.requested, self.design.observed
        self._order = np.argsort(rows.source)
        self._planned = {
            observation.name: np.isin(rows.source, planned.source[planned.observation == i])
            for i, observation in enumerate(self.model.observations)
        }

    def data(self, rng: np.random.Generator) -> pd.DataFrame:
        """The design in the wide layout, with a draw for each measurement that it plans."""
        if self._fixed:
            with np.errstate(all="ignore"):
                drawn = {n: family.draw(a, b, rng) for n, (family, a, b) in self._fixed.items()}
        else:
            drawn = simulate_design(self.model, self.design, self.given, True, rng)
        measured = {
            name: np.where(planned, drawn[name], np.nan)[self._order]
            for name, planned in self._planned.items()
        }
        return pd.DataFrame(self.template | measured)


def _fixed_distributions(
    model: Model, design: Dataset, values: Values
) -> dict[str, tuple[Family, Floats, Floats]]:
    """Each observation's distribution, if only noise is random: one solution then serves all."""
    uncertain = {model.initial_name(s) for s, x in model.initial.items() if isinstance(x, Prior)}
    drawn = model.occasion_columns or (model.blocks and design.ids is not None)
    if drawn or uncertain - values.numbers.keys():
        return {}
    parts = {f"location of {o.name}": o.location for o in model.observations}
    parts |= {f"scale of {o.name}": o.scale for o in model.observations}
    given = {**values.numbers, **values.functions}
    defining = replace(model, definitions=parts)
    found = simulate_design(defining, design, given, False, np.random.default_rng(0))
    return {
        o.name: (o.distribution, found[f"location of {o.name}"], found[f"scale of {o.name}"])
        for o in model.observations
    }


def _observing(model: Model, truth: Any) -> Model:
    """With no observation written, the states that have a true `sigma_X` are measured."""
    if model.observations or not isinstance(truth, Mapping | pd.Series):
        return model
    noisy = [state for state in model.states if f"sigma_{state}" in truth]
    return language.observing(model, noisy) if noisy else model


def _true_numbers(model: Model, design: Dataset, given: Mapping[str, float]) -> dict[str, float]:
    """The given numbers, and what follows from them: definitions, starts, absent correlations."""
    numbers = dict(given)
    for block in model.blocks:
        for a, b in combinations(block.names, 2):
            numbers.setdefault(corr_name(a, b), 0.0)
    starts = {model.initial_name(state): start for state, start in model.initial.items()}
    inputs = covariates(model, design)
    known = {name: x[0] for name, x in inputs.items() if (x == x[0]).all()} | dict(given)
    for name, formula in (dict(model.definitions) | starts).items():
        used = set() if isinstance(formula, Prior) else names_in([formula])
        if used & (given.keys() - model.fixed.keys()) and used <= known.keys():
            numbers[name] = float(evaluate([formula], known)[0])
    return {n: x for n, x in numbers.items() if np.isfinite(x) and n not in model.fixed}


def _template(model: Model, design: Dataset) -> dict[str, np.ndarray]:
    """The ids, times, doses and inputs, without whatever measurements came with them."""
    cells, observed = design.cells, measurable(model)
    dropped = {*observed, *map(censoring_name, observed)}
    dropped |= {name for name in cells.columns if name.lower() in ("dvid", "dv", "cens")}
    return {
        name: cells.levels[name][column] if name in cells.levels else column
        for name, column in cells.columns.items()
        if name not in dropped or name in input_columns(model)
    }
