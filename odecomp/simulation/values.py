"""Checking the values that a simulation is given against the names that it needs."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.data import Dataset, initial_values, names_in
from odecomp.errors import ModelError, did_you_mean
from odecomp.language.model import Model, Prior
from odecomp.parameters import adhesion_name, corr_name, kind_of, sd_name


@dataclass(frozen=True)
class Values:
    #: By summary name.
    numbers: dict[str, float]
    functions: dict[str, Callable[[Any], Any]]


def check_values(model: Model, dataset: Dataset, given: Any, noise: bool) -> Values:
    if not hasattr(given, "items"):
        raise ModelError("the values must be a dict from names to numbers, such as {'k': 0.5}")
    spellings, values = _spellings(model), Values({}, {})
    for key, value in given.items():
        name = spellings.get("".join(str(key).split()))
        if name is None:
            raise _unknown(model, str(key), spellings.values())
        if name in model.functions:
            values.functions[name] = _function(name, value)
        elif name in model.definitions:
            _check_unchanged(model, name, model.definitions[name], value)
        elif kind_of(name) != "adhesion":
            values.numbers[name] = _number(name, value)
    for state, start in model.initial.items():
        name = model.initial_name(state)
        if not isinstance(start, Prior) and name in values.numbers:
            _check_unchanged(model, name, start, values.numbers.pop(name))
    values.numbers.update(with_fixed(model, values.numbers))
    present = values.numbers.keys() | values.functions.keys()
    lacking = [name for name in _needed(model, dataset, present, noise) if name not in present]
    if lacking:
        raise ModelError(
            f"no value is given for {', '.join(lacking)}",
            model.places.get(lacking[0]),
            _cure(model, lacking[0]),
        )
    return values


def with_fixed(model: Model, given: Mapping[str, Any]) -> dict[str, Any]:
    """With the medians and spreads that the model fixes, which may only be given as they are."""
    for name in filter(given.__contains__, model.fixed):
        _check_unchanged(model, name, sympy.Float(model.fixed[name]), given[name])
    return {**given, **model.fixed}


def _spellings(model: Model) -> dict[str, str]:
    """Every accepted name, and the summary's form of it."""
    model = model.declared
    names = [*model.parameters, *model.functions, *model.definitions, *model.fixed]
    for state in model.states:
        names += [model.initial_name(state), adhesion_name(state)]
        names += [] if model.observations else [f"sigma_{state}"]
    spellings = {name: name for name in names}
    for block in model.blocks:
        spellings |= {sd_name(name): sd_name(name) for name in block.names}
        for a, b in combinations(block.names, 2):
            spellings |= dict.fromkeys((corr_name(a, b), corr_name(b, a)), corr_name(a, b))
    return spellings


def _unknown(model: Model, name: str, known: Iterable[str]) -> ModelError:
    if name in model.states:
        cure = f"Its initial value is called {model.initial_name(name)!r}."
    elif name in model.inputs:
        cure = "It is an input: give it as a column of the table of times."
    else:
        cure = (
            did_you_mean(name, known)
            or f"The parameters are {', '.join(model.declared.parameters)}."
        )
    return ModelError(f"the model has no parameter {name!r}", None, cure)


def _cure(model: Model, name: str) -> str:
    if name in model.functions:
        return f"Give a function of time, such as {{{name!r}: lambda t: 1 + t}}."
    if kind_of(name) == "sd":
        return "Subjects and occasions are drawn from their variation. An sd of 0 makes them alike."
    return f"Add it to the values, such as {{{name!r}: 1.0}} (--set '{name}=1')."


def _number(name: str, value: Any) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        number = np.nan
    if not np.isfinite(number):
        raise ModelError(f"the value of {name} must be a finite number, not {value!r}")
    if kind_of(name) == "sd" and number < 0:
        raise ModelError(f"{name} is a standard deviation, so it cannot be {number:g}")
    return number


def _function(name: str, value: Any) -> Callable[[Any], Any]:
    """A function of one time or of an array, whichever the user's callable can take."""
    if not callable(value):
        constant = _number(name, value)
        return lambda t: np.full(np.shape(t), constant)

    def call(t: Any) -> Floats:
        if np.ndim(t) == 0:
            return np.asarray(value(t), float).reshape(())
        try:
            return np.broadcast_to(np.asarray(value(t), float), t.shape)
        except (TypeError, ValueError):
            return np.array([call(one) for one in t.tolist()])

    return call


def _check_unchanged(model: Model, name: str, written: sympy.Expr, value: Any) -> None:
    """A summary lists what the model derives, so that is ignored. A new constant would be too."""
    if written.is_number and not np.isclose(_number(name, value), float(written), 1e-6, 0):
        raise ModelError(
            f"the model fixes {name} at {float(written):g}, so it cannot be given as {value}",
            model.places.get(name),
            "Change it in the model, or remove that line to make it free.",
        )


def _needed(model: Model, dataset: Dataset, present: set[str], noise: bool) -> list[str]:
    expressions = [*model.rhs, *(observation.location for observation in model.observations)]
    scales = [observation.scale for observation in model.observations]
    modifiers = [e for by_state in model.modifiers.values() for e in by_state.values()]
    expressions += (scales if noise else []) + (modifiers if len(dataset.doses.time) else [])
    starts = []
    for state, start in initial_values(model, dataset).items():
        name = model.initial_name(state)
        if start is None or (isinstance(start, Prior) and start.family == "flat"):
            starts.append(name)
        elif name not in present:
            expressions += start.arguments if isinstance(start, Prior) else [start]
    used = names_in(expressions) | (names_in(model.definitions.values()) - names_in(scales))
    names = [name for name in (*model.parameters, *model.functions) if name in used]
    sds = [
        sd_name(name)
        for block in model.blocks
        for name, parameter in zip(block.names, block.parameters, strict=True)
        if parameter in used
        and (dataset.subjects > 1 or model.occasions.get(block.by or "", 1) > 1)
    ]
    return names + starts + sds
