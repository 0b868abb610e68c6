"""Texts that would parse as a different model from the one that was meant."""

from itertools import pairwise

from odecomp.errors import ModelError, did_you_mean
from odecomp.language.names import FUNCTIONS, Names
from odecomp.language.statements import Statements, state_after_d
from odecomp.language.syntax import Node

# Called on t alone, any of these would pass for an unknown function.
_SPELLED_OTHERWISE = {
    "ln": "log(x)",
    "log2": "log(x)/log(2)",
    "pow": "x^y",
    "power": "x^y",
    "sinh": "(exp(x) - exp(-x))/2",
    "cosh": "(exp(x) + exp(-x))/2",
    "expit": "1/(1 + exp(-x))",
    "logit": "log(x/(1 - x))",
    "sign": "(x > 0) - (x < 0)",
    "heaviside": "(x > 0)",
    "ifelse": "(x > 0)*a + (x <= 0)*b",
    "if": "(x > 0)*a + (x <= 0)*b",
}
_ABSENT = {"asin", "acos", "atan", "arcsin", "arccos", "arctan", "erf", "floor", "ceil", "round"}


def check_slips(statements: Statements, names: Names) -> None:
    varied = {name.text for name, _ in statements.varied}
    undeclared = {*names.parameters, *names.functions} - {*names.priors, *varied}
    for expression in statements.expressions():
        for node in expression.walk():
            if node.kind == "call":
                _check_call(node, names, undeclared)
            elif node.kind == "product":
                _check_quotients(node, names, undeclared)
            elif node.kind == "power" and node.children[0].is_name("e") and "e" in undeclared:
                cure = "Write exp(…). If e is a parameter, give it a prior or another name."
                raise ModelError("'e' is not defined", node.place, cure)
    for name, observation in names.observations.items():
        if name == "t" or name in names.parameters or name in names.functions:
            role = names.role(name) or "a parameter"
            cure = f"Rename one. If {name} is a state, add its equation; if data, 'input {name}'."
            message = f"{name!r} is {role}, so it cannot also be an observed column"
            raise ModelError(message, observation.target.place, cure)


def require_parameter(name: Node, names: Names, what: str, implied_noise: bool = True) -> None:
    """Refuse `what` (a prior, say) on anything but a parameter that the model uses."""
    text = name.text
    if text in names.parameters or (implied_noise and text in names.implied_noise):
        return
    if role := names.role(text):
        cures = {
            "a state": f"For its start, write {text}(0) = {text}_0 and use that parameter."
            f" To observe it, write {text} ~ normal({text}, sigma).",
            "a definition": "Use the parameters that it is made of, or remove the definition."
            + " A number would fix its median." * (what == "vary"),
            "an unknown function": f"To choose its basis, write {text}(t) ~ smooth(knots=10).",
        }
        message = f"{what} needs a parameter, but {text!r} is {role}"
        raise ModelError(message, name.place, cures.get(role, ""))
    cure = did_you_mean(text, [*names.parameters, *(names.implied_noise if implied_noise else ())])
    message = f"{what} names {text!r}, which no equation, definition or observation uses"
    raise ModelError(message, name.place, cure or "Remove it, or use the name in the model.")


def require_state(name: Node, names: Names, what: str) -> None:
    if name.text not in names.equations:
        cure = did_you_mean(name.text, names.equations) or f"Add an equation {name.text}' = …."
        raise ModelError(f"{what} needs a state, and {name.text!r} is not one", name.place, cure)


def _check_call(call: Node, names: Names, undeclared: set[str]) -> None:
    name, lower = call.text, call.text.lower()
    if name in ("sin", "cos", "tan") and "π" in undeclared:
        for node in call.walk():
            if node.is_name("π"):
                raise ModelError("'π' would be a parameter", node.place, "Write pi.")
    if name in FUNCTIONS:
        return
    is_familiar = lower in FUNCTIONS or lower in _SPELLED_OTHERWISE or lower in _ABSENT
    if call.is_of_time and not (is_familiar and name in undeclared) and name not in ("t", "pi"):
        return
    if role := names.role(name) if not call.is_of_time else "":
        cure = f"Write {name} or {name}(t) for its value now, or {name}*(…) to multiply."
        message = f"{name!r} is {role}, and has no value at another time or argument"
        raise ModelError(message, call.place, cure)
    raise ModelError(f"there is no function {name!r}", call.place, _function_cure(name))


def _function_cure(name: str) -> str:
    if name.lower() in _SPELLED_OTHERWISE:
        return f"Write it as {_SPELLED_OTHERWISE[name.lower()]}."
    return did_you_mean(name, FUNCTIONS) or (
        f"The functions are {', '.join(FUNCTIONS)}. To multiply, write {name}*(…). "
        "An unknown function takes t alone."
    )


def _check_quotients(product: Node, names: Names, undeclared: set[str]) -> None:
    for (top, bottom), operator in zip(pairwise(product.children), product.operators, strict=True):
        top = top.children[0] if top.kind == "signed" else top
        is_derivative = top.text in undeclared and state_after_d(top.text) in names.equations
        if operator == "/" and bottom.is_name("dt") and is_derivative:
            raise derivative_in_expression(top)


def derivative_in_expression(node: Node) -> ModelError:
    cure = "Give its right-hand side a name, as in flux = -k*x; x' = flux, and use that name."
    return ModelError("a derivative cannot be used in an expression", node.place, cure)
