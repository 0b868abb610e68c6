"""Constraints as expressions that must be positive, checked against each other and the priors."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import sympy

from odecomp.errors import ModelError
from odecomp.language.expressions import Builder
from odecomp.language.feasibility import Condition, contradiction
from odecomp.language.model import RANGES, Observation, Prior
from odecomp.language.names import Names, references
from odecomp.language.priors import support
from odecomp.language.slips import require_parameter
from odecomp.language.statements import Statements
from odecomp.language.syntax import Node


def constraints(
    statements: Statements,
    builder: Builder,
    priors: Mapping[str, Prior],
    observations: Iterable[Observation],
    fixed: Mapping[str, float],
) -> tuple[sympy.Expr, ...]:
    """They are about medians, so one that is `fixed` stands in them as its number."""
    written = [link for chain in statements.constraints for link in _links(chain, builder, fixed)]
    conditions = [
        *_noise(builder.names, observations),
        *_implied(statements, builder, priors),
        *written,
    ]
    if clash := contradiction(conditions):
        *others, last = clash
        message = f"{last.description} can never hold"
        if others:
            partners = dict.fromkeys(f"{c.description} (line {c.place.line})" for c in others[:5])
            message += f" together with {' and '.join(partners)}"
        raise ModelError(message, last.place, "Check the directions of < and >, and the bounds.")
    return tuple(dict.fromkeys(c.expression for c in written if c.expression.free_symbols))


def _links(chain: Node, builder: Builder, fixed: Mapping[str, float]) -> Iterator[Condition]:
    if {"==", "!="} & set(chain.operators):
        cure = "To fix a value, define it with a single =."
        raise ModelError("a constraint is written with < or >", chain.place, cure)
    sides = [builder.expression(side) for side in chain.children]
    for name in sorted({symbol.name for side in sides for symbol in side.free_symbols}):
        use = next((n for n in references([chain]) if n.text == name), None)
        require_parameter(use or Node("name", chain.place, name), builder.names, "a constraint")
    for name in builder.names.medians:
        symbol, number = sympy.Symbol(name), sympy.Float(fixed[name])
        sides = [builder.substituted(side, symbol, number, chain) for side in sides]
    for operator, (left, right), node in zip(
        chain.operators, pairwise(sides), chain.children, strict=False
    ):
        margin = left - right if operator.startswith(">") else right - left
        if not (margin.is_zero and operator.endswith("=")):
            yield Condition(margin, f"the constraint {_brief(left, operator, right)}", node.place)


def _brief(left: sympy.Expr, operator: str, right: sympy.Expr) -> str:
    def side(value: sympy.Expr) -> str:
        return f"{float(value):g}" if value.is_number else value.name if value.is_Symbol else "…"

    return f"{side(left)} {operator} {side(right)}"


def _noise(names: Names, observations: Iterable[Observation]) -> Iterator[Condition]:
    """A parameter that is a noise scale all by itself is positive."""
    scales = {o.scale.name for o in observations if o.scale.is_Symbol} & set(names.parameters)
    for name in sorted(scales | (names.implied_noise & names.places.keys()) - {*names.parameters}):
        yield Condition(sympy.Symbol(name), f"the use of {name} as noise", names.places[name])


def _implied(
    statements: Statements, builder: Builder, priors: Mapping[str, Prior]
) -> Iterator[Condition]:
    """The bounds that priors and the scales of `vary` put on parameters."""
    ranges = [
        (s.target, f"the {priors[name].family} prior of {name}", support(priors[name]))
        for name, s in builder.names.priors.items()
        if name in priors
    ]
    for name, scale in statements.varied:
        ranges.append((name, f"vary {scale}({name.text})", RANGES[scale]))
    for name, description, (low, high) in ranges:
        symbol = sympy.Symbol(name.text)
        if low > -float("inf"):
            yield Condition(symbol - low, description, name.place)
        if high < float("inf"):
            yield Condition(high - symbol, description, name.place)
