"""Errors that say why the likelihood is undefined."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.data import IMPOSSIBLE_DOSE
from odecomp.errors import DataError, ModelError
from odecomp.inference.checks.findings import listed
from odecomp.inference.parameters.space import Space
from odecomp.language.model import Model, Prior
from odecomp.likelihood.likelihood import Likelihood
from odecomp.likelihood.observe import LOCATION, LOG_DENSITY, SCALE
from odecomp.solver.solver import Resolution

_SHOWN_ROWS = 8
#: So many times its rough size, a mode has run off.
_RUNAWAY = 1e9


def _shown(rows: Ints) -> str:
    return ", ".join(map(str, rows[:_SHOWN_ROWS])) + ", ..." * (len(rows) > _SHOWN_ROWS)


def check_start(likelihood: Likelihood, values: Mapping[str, Any]) -> None:
    """Raise if an equation is undefined at the initial values, for a batch of one."""
    model, dataset = likelihood.model, likelihood.dataset
    named = {name: np.ravel(value)[0] for name, value in values.items()}
    named |= dict(zip(model.inputs, dataset.pieces.value[0], strict=True))
    span = dataset.segments.end[0] - dataset.segments.start[0]
    named["t"] = dataset.segments.start[0] + 1e-9 * span
    for state in model.states:
        written = model.initial.get(state)
        if written is None or isinstance(written, Prior):
            named[state] = named.get(model.initial_name(state), 0.0)
        elif not np.isfinite(start := evaluate([written], named)[0]):
            raise ModelError(
                f"the initial value of {state} is undefined",
                model.places.get(f"{state}(0)"),
                "Constrain its parameters, as in `V > 0`.",
            )
        else:
            named[state] = start
    for state, slope in zip(model.states, evaluate(model.rhs, named), strict=True):
        if not np.isfinite(slope):
            at = ", ".join(f"{name} = {named[name]:g}" for name in model.states)
            raise ModelError(
                f"the equation for {state} is undefined at the start, where {at}",
                model.places.get(f"{state}'"),
                "Look for a logarithm, root or division that the initial values do not allow.",
            )


def check_proper(model: Model, space: Space, mode: Floats) -> None:
    """Under a flat prior, a posterior's mode runs off wherever the likelihood levels off."""
    flat = [
        c.name
        for c, x in zip(space.coordinates, space.slopes(mode)[0], strict=True)
        if space.density and c.prior and c.prior.family == "flat" and not abs(x) < _RUNAWAY * c.size
    ]
    if flat:
        raise ModelError(
            f"the posterior is improper: the data do not bound {listed(flat)}, and the prior is "
            "flat",
            model.places.get(flat[0]),
            "Give a proper prior, or leave it out to get a wide default.",
        )


def undefined(likelihood: Likelihood, values: Mapping[str, Any]) -> ValueError:
    """The reason why the likelihood is undefined at these values, a batch of one."""
    check_start(likelihood, values)
    model, dataset, rows = likelihood.model, likelihood.dataset, likelihood.observations.rows
    if not np.isfinite(likelihood.solver.timeline.events(values).value).all():
        return ModelError(f"the doses cannot be given: {IMPOSSIBLE_DOSE}")
    rough = likelihood.exact().at(Resolution(1e-4, 5000))
    details, curves = rough.details(values), rough.states(values)
    bad = ~np.isfinite(details[LOG_DENSITY])
    if not bad.any():
        return ModelError("no values were found that meet all the constraints and priors")
    first = int(bad.argmax())
    if not np.isfinite(curves[first]).all():
        last = np.abs(curves[first - 1]) if first else np.zeros(len(model.states))
        state = model.states[int(np.nan_to_num(last).argmax())]
        return ModelError(
            f"the curve of {state} blows up or becomes undefined before t = {rows.time[first]:g}, "
            "at every set of values tried",
            model.places.get(f"{state}'"),
            "Check the equations' signs, and constrain the parameters or give starting values.",
        )
    which = likelihood.observations.measurements.observation
    observation = model.observations[which[first]]
    listed = np.sort(rows.source[bad & (which == which[first])])
    shown = _shown(listed)
    if (
        details[SCALE, first] == 0
        or details[LOCATION, first] == -np.inf
        or observation.distribution.positive
    ):
        return DataError(
            f"{observation.name} is positive where its prediction is 0 or less (rows {shown}), "
            "which this kind of noise cannot produce. Remove those rows, give the curve a "
            "baseline, or add a constant part to the noise, as in sqrt(a^2 + (b*C)^2).",
            dataset.file,
            int(listed[0]),
            observation.name,
        )
    return ModelError(
        f"the observation {observation.name} or its noise is undefined at rows {shown}",
        model.places.get(f"{observation.name} ~"),
        "Look for a logarithm, root or division that the curve does not allow there.",
    )


def check_zero_predictions(likelihood: Likelihood, values: Mapping[str, Any]) -> None:
    """A count above 0 where the mean is exactly 0 has a tiny density in the kernels, not none."""
    rows = likelihood.observations.measurements
    families = [observation.distribution for observation in likelihood.model.observations]
    floored = np.array([family.least_location == 0 for family in families])[rows.observation]
    if not floored.any():
        return
    location = likelihood.exact().details(values)[LOCATION]
    bad = floored & (location == 0) & (rows.value > 0) & (rows.censored <= 0)
    if bad.any():
        listed = np.sort(likelihood.observations.rows.source[bad])
        name = likelihood.model.observations[rows.observation[bad.argmax()]].name
        raise DataError(
            f"{name} is positive where its mean must be 0 (rows "
            f"{_shown(listed)}). Remove those rows, or add a background "
            "to the mean.",
            likelihood.dataset.file,
            int(listed[0]),
            name,
        )
