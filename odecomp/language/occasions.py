"""`vary … by OCC`, written out for a given number of occasions.

Each subject gets one more effect for its first occasion, one for its second, and so on. They are
parameters whose medians are fixed at 0, and inputs that are 0 or 1 choose among them. So the solver
and the likelihood see an ordinary population.
"""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import sympy

from odecomp.language.model import Block, Model, Prior, Scale
from odecomp.parameters import effect_name, occasion_name


def shifted(scale: Scale, value: sympy.Expr, effect: sympy.Expr) -> sympy.Expr:
    """`value`, moved by `effect` on its `vary` scale."""
    if scale == "plain":
        return value + effect
    if scale == "log":
        return value * sympy.exp(effect)
    return value / (value + (1 - value) * sympy.exp(-effect))


def copies(model: Model, block: Block) -> list[tuple[str, ...]]:
    """The names of each independent set of effects that a subject has from this block."""
    if block.by is None:
        return [block.names]
    numbers = range(1, model.occasions[block.by] + 1)
    return [tuple(effect_name(name, number) for name in block.names) for number in numbers]


def occasion_effects(model: Model) -> tuple[str, ...]:
    return model.parameters[len(model.declared.parameters) :]


@lru_cache(maxsize=128)
def with_occasions(model: Model, counts: tuple[int, ...]) -> Model:
    """A declared model with so many occasions in each of its `occasion_columns`."""
    occasions = dict(zip(model.occasion_columns, counts, strict=True))
    inputs, effects = dict(model.inputs), list[str]()
    for column, count in occasions.items():
        source = model.inputs[occasion_name(column)]
        inputs |= {occasion_name(column, k): source for k in range(1, count + 1)}
    moved: dict[sympy.Symbol, sympy.Expr] = {}
    for block in model.blocks:
        if block.by is None:
            continue
        numbers = range(1, occasions[block.by] + 1)
        indicators = [sympy.Symbol(occasion_name(block.by, k)) for k in numbers]
        for name, parameter, scale in zip(block.names, block.parameters, block.scales, strict=True):
            own = [effect_name(name, k) for k in numbers]
            effect = sympy.Add(*(sympy.Symbol(e) * x for e, x in zip(own, indicators, strict=True)))
            symbol = sympy.Symbol(parameter)
            moved[symbol] = shifted(scale, moved.get(symbol, symbol), effect)
            effects += own

    def written_out(value: Any) -> Any:
        if isinstance(value, Prior):
            return replace(value, arguments=tuple(map(written_out, value.arguments)))
        if isinstance(value, dict):
            return {key: written_out(part) for key, part in value.items()}
        return value.xreplace(moved)

    return replace(
        model,
        parameters=(*model.parameters, *effects),
        inputs=inputs,
        rhs=tuple(map(written_out, model.rhs)),
        definitions=written_out(model.definitions),
        initial=written_out(model.initial),
        observations=tuple(
            replace(o, location=written_out(o.location), scale=written_out(o.scale))
            for o in model.observations
        ),
        modifiers=written_out(model.modifiers),
        A=written_out(model.A),
        b=written_out(model.b),
        fixed={**model.fixed, **dict.fromkeys(effects, 0.0)},
        occasions=occasions,
        origin=model,
    )
