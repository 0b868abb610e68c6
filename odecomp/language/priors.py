"""Everything after a `~`: priors, observations and the bases of unknown functions."""

from collections.abc import Collection, Sequence

import sympy

from odecomp.distributions.families import FAMILIES
from odecomp.distributions.priors import DISTRIBUTIONS
from odecomp.errors import ModelError, did_you_mean
from odecomp.language.expressions import Builder
from odecomp.language.limits import MAX_SMOOTH_KNOTS, MAX_SMOOTH_ORDER
from odecomp.language.model import Observation, Prior, Smooth
from odecomp.language.statements import Statement
from odecomp.language.syntax import Node


def arguments_of(call: Node, names: Sequence[str], required: bool = True) -> dict[str, Node]:
    """The arguments of a distribution by name, whether given by position or by name."""
    usage = f"Write {call.text}({', '.join(names)})." if names else f"Write {call.text} alone."
    count = len(call.children)
    if count > len(names) or (required and count < len(names)):
        message = f"{call.text} takes {len(names)} argument{'s' * (len(names) != 1)}, not {count}"
        raise ModelError(message, call.place, usage)
    found: dict[str, Node] = {}
    for name, argument in zip(names, call.children, strict=False):
        value = argument
        if argument.kind == "keyword":
            name, value = argument.text, argument.children[0]
        if name not in names:
            raise ModelError(f"{call.text} has no argument {name!r}", argument.place, usage)
        if name in found:
            raise ModelError(f"{call.text} is given its {name} twice", argument.place, usage)
        found[name] = value
    return {name: found[name] for name in names if name in found}


def prior(call: Node, builder: Builder, of_initial_value: bool = False) -> Prior:
    _require_family(call, DISTRIBUTIONS, "a prior")
    family = DISTRIBUTIONS[call.text]
    build = builder.without_curves if of_initial_value else builder.constant
    values = []
    for name, node in arguments_of(call, family.arguments).items():
        values.append(build(node, f"the {name} of a prior"))
        if name in family.positive:
            require_positive(values[-1], node, f"the {name} of {call.text}")
    if family.arguments == ("low", "high"):
        require_positive(values[1] - values[0], call, f"{call.text}'s high minus its low")
    return Prior(call.text, tuple(values))


def support(prior: Prior) -> tuple[float, float]:
    """The bounds of a prior whose arguments are numbers."""
    return DISTRIBUTIONS[prior.family].support(*map(float, prior.arguments))


def observation(statement: Statement, builder: Builder) -> Observation:
    call = statement.value
    _require_family(call, FAMILIES, "an observation")
    (_, location), *rest = arguments_of(call, FAMILIES[call.text].arguments).items()
    scale = sympy.S.One
    for name, node in rest:
        scale = builder.expression(node)
        require_positive(scale, node, f"the {name} of {call.text}")
    return Observation(statement.name, call.text, builder.expression(location), scale)


def smooth(call: Node, builder: Builder) -> Smooth:
    ranges = {"knots": (2, MAX_SMOOTH_KNOTS), "order": (1, MAX_SMOOTH_ORDER)}
    settings = {}
    for name, node in arguments_of(call, list(ranges), required=False).items():
        value, (low, high) = float(builder.constant(node, name)), ranges[name]
        if not (value.is_integer() and low <= value <= high):
            raise ModelError(f"{name} must be a whole number from {low} to {high}", node.place)
        settings[name] = int(value)
    return Smooth(**settings, grows="knots" not in settings)


def require_positive(value: sympy.Expr, node: Node, what: str) -> None:
    if value.is_number and float(value) <= 0:
        raise ModelError(f"{what} must be above 0, but is {float(value):g}", node.place)


def _require_family(call: Node, families: Collection[str], what: str) -> None:
    if call.text in families:
        return
    if call.text in FAMILIES:
        cure = "An observation's arguments must depend on a state or an unknown function."
    elif call.text == "wishart":
        cure = "Write precision(a, b) ~ wishart(df, [[…], […]]) for a block 'vary a, b'."
    else:
        cure = f"{did_you_mean(call.text, families)} Choose from {', '.join(families)}.".strip()
    raise ModelError(f"{call.text!r} is not a distribution for {what}", call.place, cure)
