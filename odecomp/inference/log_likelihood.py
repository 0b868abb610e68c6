"""The log likelihood as a function of named values."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from odecomp.data import Columns, Dataset, read_data
from odecomp.errors import ModelError, check_choice, did_you_mean
from odecomp.inference.parameters.effects import effects_of
from odecomp.inference.parameters.naming import summary_names
from odecomp.inference.parameters.unknowns import open_starts
from odecomp.inference.problem import ESTIMATORS
from odecomp.inference.targets import laplace
from odecomp.inference.targets.importance import marginal
from odecomp.language import Model, compile
from odecomp.likelihood.adhesion import TIGHT, refined_slack, thresholds
from odecomp.likelihood.adjoint import Adjoint
from odecomp.likelihood.condensing import condense
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.loosening import chosen_knots, has_closed_form
from odecomp.likelihood.numerics import exact_likelihood, numerics_of
from odecomp.likelihood.profiling.mesh import Keys
from odecomp.numerics.splines import Knots
from odecomp.parameters import adhesion_name, kind_of, sd_name
from odecomp.simulation.values import with_fixed

_TOLERANCE = 1e-11
#: The basis on which a callable given for an unknown function is read.
_FUNCTION_KNOTS, _FUNCTION_ORDER = 257, 6


class LogLikelihood:
    """`f(values)`, with splines, random effects and uncertain starts integrated out."""

    def __init__(
        self, model: Model, dataset: Dataset, knots: Knots | None, order: int | None, estimator: str
    ) -> None:
        self.model, self._dataset, self._estimator = model, dataset, estimator
        numerics = numerics_of(model, dataset, knots, order)
        bases = {
            name: replace(basis, knots=_FUNCTION_KNOTS, order=_FUNCTION_ORDER)
            for name, basis in numerics.bases.items()
        }
        self._numerics = replace(numerics, bases=bases, tolerance=_TOLERANCE)
        self._likelihood = exact_likelihood(model, dataset, self._numerics)
        self._starts = {model.initial_name(s): p for s, p in open_starts(model, dataset).items()}
        self._known = {*summary_names(model), *model.functions, *model.definitions}
        self._needed = [*model.parameters, *model.functions]
        self._needed += [sd_name(name) for block in model.blocks for name in block.names]
        self._needed += [name for name, prior in self._starts.items() if prior is None]
        self._crowded = self._likelihood.observations.crowded
        self._condensed: tuple[Keys, Likelihood] | None = None
        self._closed_form: Likelihood | None = None

    def __call__(self, values: Mapping[str, float | Callable[[float], float]]) -> float:
        """-inf where a curve or a density is undefined."""
        named = self._checked(values)
        starts = {n: prior for n, prior in self._starts.items() if prior and n not in named}
        with np.errstate(all="ignore"):
            if not (starts or self.model.blocks):
                return float(self._at(named).log_likelihood(named, 1).sum())
            units = {
                n: named[sd_name(n)] or 1.0 for block in self.model.blocks for n in block.names
            }
            effects = effects_of(self.model, self._dataset, units, starts)
            centre = effects.distribution(named, 1)[0][:, None].repeat(effects.subjects, axis=1)
            likelihood = self._at(named | effects.own(named, centre))
            if self._estimator == "foce":
                modes = laplace.best_modes(likelihood, effects, named)
                total = -laplace.integrated(likelihood, effects, named, modes[:, None], 2)[0, 0]
            else:
                total = marginal(likelihood, effects, named)
        return float(total) if np.isfinite(total) else -np.inf

    def _checked(self, values: Mapping[str, Any]) -> dict[str, Any]:
        named: dict[str, Any] = {adhesion_name(s): g for s, g in self.model.adhesion.items()}
        for name, value in values.items():
            if name not in self._known:
                raise ModelError(
                    f"values has {name!r}, which the model lacks",
                    None,
                    did_you_mean(str(name), self._known),
                )
            try:
                if name in self.model.functions:
                    basis = self._numerics.bases[name]
                    at_nodes = [float(value(t) if callable(value) else value) for t in basis.nodes]
                    named[name] = basis.projection @ np.array(at_nodes)[:, None]
                else:
                    named[name] = float(value)
            except (TypeError, ValueError):
                raise ModelError(f"the value of {name} must be a number, not {value!r}") from None
            if kind_of(name) == "adhesion" and not named[name] > 0:
                raise ModelError(f"{name} must be above 0")
        named = with_fixed(self.model, named)
        if missing := [name for name in self._needed if name not in named]:
            raise ModelError(f"values lacks {', '.join(missing)}", None, "Give a number for each.")
        return named

    def _at(self, values: Mapping[str, Any]) -> Likelihood:
        likelihood = self._few_rows(values) if self._crowded else self._likelihood
        given = [values.get(adhesion_name(state), np.inf) < np.inf for state in self.model.states]
        if not any(given):
            return likelihood
        if self._closed_form and all(given):
            return self._closed_form
        adjoint = Adjoint.along(likelihood, values, likelihood.states(values))
        tightest = TIGHT * thresholds(adjoint, likelihood.details(values))
        numerics = replace(
            self._numerics, tightest=tuple(tightest), about_solution=not has_closed_form(likelihood)
        )
        loose, _ = refined_slack(likelihood, numerics, values)
        self._closed_form = (
            loose if not numerics.about_solution and np.isfinite(tightest).all() else None
        )
        return loose

    def _few_rows(self, values: Mapping[str, Any]) -> Likelihood:
        """The rows are condensed again only when these values need finer knots than they serve."""
        exact = self._likelihood.solver
        if self._condensed and exact.knots is not None:
            return self._condensed[1]
        knots = chosen_knots(exact, values, self._likelihood.resolution)
        if self._condensed:
            if np.bincount(np.searchsorted(self._condensed[0], knots)).max() <= 2:
                return self._condensed[1]
            knots = np.union1d(knots, self._condensed[0])
        self._condensed = knots, condense(self._likelihood, knots)
        return self._condensed[1]


def log_likelihood(
    model: Model | str | PathLike[str],
    data: Any,
    *,
    knots: Knots | None = None,
    order: int | None = None,
    estimator: str = "ml",
    columns: Columns | None = None,
) -> LogLikelihood:
    """The log likelihood of the data as a function of a mapping from summary names to values.

    All constants are included. An `adhesion(X)` that neither model nor values give is exact.
    With `estimator="foce"`, random effects are integrated out by that approximation.
    """
    check_choice("estimator", estimator, *ESTIMATORS)
    return LogLikelihood(*read_data(compile(model), data, columns), knots, order, estimator)
