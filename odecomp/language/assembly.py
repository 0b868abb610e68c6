"""Puts the checked `Model` together from sorted statements and resolved names."""

from dataclasses import replace
from functools import lru_cache
from typing import Any, get_args

import sympy

from odecomp.errors import ModelError, Place, did_you_mean
from odecomp.language import priors
from odecomp.language.classify import classify, coefficients
from odecomp.language.constraints import constraints
from odecomp.language.expressions import Builder
from odecomp.language.model import TIME, Block, Input, Model, Modifier, Observation, Prior, Smooth
from odecomp.language.names import Names, by_name, references
from odecomp.language.slips import require_parameter, require_state
from odecomp.language.statements import Statement, Statements
from odecomp.language.variation import (
    blocks,
    fixed_values,
    is_wishart,
    scales_in,
    without_constants,
)
from odecomp.parameters import occasion_name


def assemble(text: str, statements: Statements, names: Names) -> Model:
    builder = Builder(names)
    states = tuple(names.equations)
    rhs = tuple(builder.expression(equation.value) for equation in names.equations.values())
    observations = tuple(priors.observation(s, builder) for s in names.observations.values())
    start, initial = _initial_values(statements, builder)
    modifiers = {label: _modifiers(statements, builder, label) for label in get_args(Modifier)}
    functions = _functions(builder)
    written_priors = _priors(statements, builder)
    written_blocks = blocks(statements, builder)
    scales = scales_in(written_blocks)
    fixed = fixed_values(statements, builder, scales)
    varying = without_constants(written_blocks, fixed)
    bounds = constraints(statements, builder, written_priors, observations, fixed)
    adhesion = _fixed_adhesions(statements, builder)
    kind, reason, rhs = classify(states, names.functions, rhs)
    A, b = coefficients(states, rhs)
    return Model(
        text=text,
        states=states,
        parameters=names.parameters,
        inputs=_inputs(statements, builder) | _occasion_inputs(varying, names),
        functions=functions,
        rhs=rhs,
        definitions={
            s.name: builder.definitions[s.name]
            for s in statements.assignments
            if names.definitions.get(s.name) is s
        },
        initial=initial,
        start=start,
        observations=observations,
        priors=written_priors,
        constraints=bounds,
        blocks=varying,
        adhesion=adhesion,
        modifiers=modifiers,
        kind=kind,
        A=A,
        b=b,
        places=_places(statements, names),
        reason=reason,
        written=_as_written(builder),
        fixed=fixed,
        scales=scales,
    )


@lru_cache(maxsize=128)
def with_default_observations(model: Model, states: tuple[str, ...]) -> Model:
    """`model` with each of `states` observed as normal(X, sigma_X)."""
    observations, added, places = [], [], dict(model.places)
    for state in states:
        if state not in model.states:
            raise ModelError(f"{state!r} is not a state", None, did_you_mean(state, model.states))
        noise = f"sigma_{state}"
        if noise in (*model.parameters, *model.states, *model.inputs, *model.functions):
            message = f"{noise!r} has another use, so it cannot be the noise of {state!r}"
            cure = f"Write the observation out, as in {state} ~ normal({state}, noise)."
            raise ModelError(message, places.get(noise), cure)
        scale = model.definitions.get(noise, sympy.Symbol(noise))
        if scale.is_number and float(scale) <= 0:
            raise ModelError(f"the noise {noise!r} must be above 0", places.get(noise))
        observations.append(Observation(state, "normal", sympy.Symbol(state), scale))
        added += [] if noise in model.definitions else [noise]
        for key in (noise, f"{state} ~"):
            places.setdefault(key, places[f"{state}'"])
    parameters = (*model.parameters, *added)
    idle = {f"sigma_{state}" for state in model.states}.difference(parameters)
    return replace(
        model,
        parameters=parameters,
        observations=tuple(observations),
        priors={name: prior for name, prior in model.priors.items() if name not in idle},
        constraints=tuple(
            c for c in model.constraints if idle.isdisjoint(s.name for s in c.free_symbols)
        ),
        places=places,
    )


def _initial_values(
    statements: Statements, builder: Builder
) -> tuple[float | None, dict[str, sympy.Expr | Prior]]:
    start, values = None, {}
    for state, statement in by_name(statements.initial, "initial value").items():
        require_state(statement.target, builder.names, "an initial value")
        time = builder.expression(statement.arguments[0])
        if start is not None and float(time) != start:
            message = f"the start time is {start:.15g} above, but {float(time):.15g} here"
            cure = "Give all initial values at one time. A later value belongs in the data."
            raise ModelError(message, statement.arguments[0].place, cure)
        start, values[state] = float(time), _initial_value(statement, time, builder)
    return start, values


def _initial_value(statement: Statement, time: sympy.Expr, builder: Builder) -> sympy.Expr | Prior:
    def at_start(value: sympy.Expr) -> sympy.Expr:
        return builder.substituted(value, TIME, time, statement.value)

    if statement.label == "=":
        return at_start(builder.without_curves(statement.value, "an initial value"))
    prior = priors.prior(statement.value, builder, of_initial_value=True)
    return Prior(prior.family, tuple(map(at_start, prior.arguments)))


def _settings(statements: Statements, names: Names, label: str) -> dict[str, Statement]:
    found = by_name((s for s in statements.settings if s.label == label), label)
    for statement in found.values():
        require_state(statement.target, names, f"{label}(…)")
    return found


def _modifiers(statements: Statements, builder: Builder, label: str) -> dict[str, sympy.Expr]:
    values = {}
    for state, statement in _settings(statements, builder.names, label).items():
        value = values[state] = builder.without_curves(statement.value, f"{label}({state})")
        if label in ("rate", "duration"):
            priors.require_positive(value, statement.value, f"{label}({state})")
        elif value.is_number and float(value) < 0:
            raise ModelError(f"{label}({state}) cannot be negative", statement.value.place)
    return values


def _fixed_adhesions(statements: Statements, builder: Builder) -> dict[str, float]:
    stated = (*statements.settings, *statements.labelled_priors)
    by_name((s for s in stated if s.label == "adhesion"), "adhesion")
    values = {}
    for state, statement in _settings(statements, builder.names, "adhesion").items():
        value = builder.constant(statement.value, "an adhesion")
        priors.require_positive(value, statement.value, "an adhesion")
        values[state] = float(value)
    return values


def _functions(builder: Builder) -> dict[str, Smooth]:
    names = builder.names
    functions = dict.fromkeys(names.functions, Smooth())
    for name, statement in names.priors.items():
        if statement.value.text != "smooth":
            continue
        if name not in functions:
            message = f"{name!r} is {names.role(name) or 'not used'}, so it takes no smooth(…)"
            raise ModelError(message, statement.target.place, did_you_mean(name, functions))
        functions[name] = priors.smooth(statement.value, builder)
    return functions


def _priors(statements: Statements, builder: Builder) -> dict[str, Prior]:
    found = {}
    for name, statement in builder.names.priors.items():
        if statement.value.text != "smooth":
            _check_not_meant_as_observation(statement, builder.names)
            require_parameter(statement.target, builder.names, "a prior")
            found[name] = priors.prior(statement.value, builder)
    for statement in statements.labelled_priors:
        if statement.label == "adhesion":
            require_state(statement.target, builder.names, "adhesion(…)")
        if not is_wishart(statement):
            name = f"{statement.label}({statement.name})"
            found[name] = priors.prior(statement.value, builder)
            if priors.support(found[name])[1] <= 0:
                message = f"{name} is positive, but this prior allows no value above 0"
                raise ModelError(message, statement.value.place)
    return found


def _check_not_meant_as_observation(statement: Statement, names: Names) -> None:
    """`conc ~ normal(c, sigma)` with the state misspelt would read as a prior on `conc`."""
    free = [use for use in references(statement.value.children) if use.text != "pi"]
    free = [use for use in free if use.text not in names.definitions]
    if free and statement.name not in names.parameters:
        message = f"{statement.name!r} is no parameter, and its distribution uses no state"
        cure = did_you_mean(free[0].text, [*names.equations, *names.definitions])
        cure = cure or "An observation must depend on a state or an unknown function."
        raise ModelError(message, free[0].place, cure)


def _inputs(statements: Statements, builder: Builder) -> dict[str, Input]:
    """A column that is only compared with text is not also read as numbers."""
    as_numbers = {use.text for use in references(statements.expressions())}
    text_only = {level.column for level in builder.levels.values()} - as_numbers
    declared: dict[str, Any] = builder.names.inputs
    numeric = {name: Input(name, how) for name, how in declared.items() if name not in text_only}
    return numeric | builder.levels


def _occasion_inputs(varying: tuple[Block, ...], names: Names) -> dict[str, Input]:
    """An occasion begins at its first row. With `input next(OCC)`, it ends at its last."""
    return {
        occasion_name(column): Input(
            column, "next" if names.inputs.get(column) == "next" else "hold", occasions=True
        )
        for column in (block.by for block in varying if block.by)
    }


def _places(statements: Statements, names: Names) -> dict[str, Place]:
    places = dict(names.places)
    places |= {f"{name}'": s.target.place for name, s in names.equations.items()}
    places |= {f"{name} ~": s.target.place for name, s in names.observations.items()}
    places |= {f"{s.name}(0)": s.target.place for s in statements.initial}
    labelled = (*statements.settings, *statements.labelled_priors)
    return places | {f"{s.label}({s.name})": s.target.place for s in labelled}


def _as_written(builder: Builder) -> dict[str, sympy.Expr]:
    names, literal = builder.names, Builder(builder.names, substitute=False)
    written = {}
    for key, statement in [
        *((f"{state}'", equation) for state, equation in names.equations.items()),
        *names.definitions.items(),
    ]:
        try:
            written[key] = literal.expression(statement.value)
        except ModelError:  # (-1)^n is real only once n is known to be whole
            written[key] = builder.expression(statement.value)
    return written
