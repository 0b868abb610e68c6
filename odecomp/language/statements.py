"""Sorts statements by the shape of their left side."""

import re
from dataclasses import dataclass, field, replace

from odecomp.errors import ModelError, did_you_mean
from odecomp.language.syntax import Node

MODIFIERS = ("lag", "bioavailability", "rate", "duration")
_FORMS = "Write dX = …, X' = …, X(0) = … or name = …."


@dataclass(frozen=True)
class Statement:
    """`target = value` or `target ~ value`. In `lag(A) = …` the label is lag and the target A."""

    target: Node
    value: Node
    label: str = ""
    #: The start time of an initial value, or all the names in `precision(a, b)`.
    arguments: tuple[Node, ...] = ()

    @property
    def name(self) -> str:
        return self.target.text


@dataclass(frozen=True)
class Variation:
    #: Each name with its scale.
    items: list[tuple[Node, str]]
    #: The column of the occasions, if it is they that differ and not the subjects.
    by: Node | None


@dataclass
class Statements:
    """The model's statements by kind, each kind in the order of the text."""

    #: Equations whose form leaves no doubt, such as `X' = …`.
    equations: list[Statement] = field(default_factory=list)
    #: `name = …`: definitions, and equations written `dX = …`.
    assignments: list[Statement] = field(default_factory=list)
    #: Labelled `=` or `~`.
    initial: list[Statement] = field(default_factory=list)
    #: `name ~ …`: observations, priors and bases of unknown functions.
    tildes: list[Statement] = field(default_factory=list)
    #: `sd(…) ~`, `precision(…) ~` and `adhesion(…) ~`.
    labelled_priors: list[Statement] = field(default_factory=list)
    #: Dose modifiers, `adhesion(…) =` and `sd(…) =`.
    settings: list[Statement] = field(default_factory=list)
    #: Each name with its interpolation.
    inputs: list[tuple[Node, str]] = field(default_factory=list)
    variations: list[Variation] = field(default_factory=list)
    constraints: list[Node] = field(default_factory=list)

    @property
    def varied(self) -> list[tuple[Node, str]]:
        return [item for variation in self.variations for item in variation.items]

    def expressions(self) -> list[Node]:
        """Every expression. A distribution's name is none, but its arguments are."""
        values = [s.value for s in (*self.equations, *self.assignments, *self.settings)]
        values += [s.value for s in self.initial if s.label == "="]
        drawn = [*self.tildes, *self.labelled_priors, *(s for s in self.initial if s.label == "~")]
        return [*values, *(a for s in drawn for a in s.value.children), *self.constraints]

    def targets(self) -> list[Node]:
        """Every name that a statement is about."""
        groups = (self.equations, self.assignments, self.initial, self.tildes, self.settings)
        declared = [*self.inputs, *self.varied]
        return [
            *(statement.target for group in groups for statement in group),
            *(name for statement in self.labelled_priors for name in statement.arguments),
            *(name for name, _ in declared),
        ]


def sort_statements(nodes: list[Node]) -> Statements:
    found = Statements()
    for node in nodes:
        if node.kind == "assignment":
            _add_assignment(found, _spread_names(node.children[0]), node.children[1])
        elif node.kind == "tilde":
            _add_tilde(found, _spread_names(node.children[0]), node.children[1])
        elif node.kind == "inputs":
            found.inputs += [_declared(n, "linear", ("hold", "next")) for n in node.children]
        elif node.kind == "variation":
            by = next((n for n in node.children if n.kind == "by"), None)
            items = [_declared(n, "plain", ("log", "logit")) for n in node.children if n is not by]
            found.variations.append(Variation(items, by))
        elif node.kind == "constraint":
            _check_not_arrow(node)
            found.constraints.append(node)
        else:
            raise _loose(node.children[0])
    for part in (part for expression in found.expressions() for part in expression.walk()):
        if part.kind == "within":
            cure = "It belongs on the left of sd(CL|OCC) = … or ~ …. For 'or', write max(a, b)."
            raise ModelError("the character '|' has no meaning here", part.place, cure)
    return found


def _spread_names(left: Node) -> Node:
    """In sd(CL|OCC), what stands in the brackets is one name."""
    if left.kind != "call" or left.text not in ("sd", "precision"):
        return left
    names = (replace(n, kind="name") if n.kind == "within" else n for n in left.children)
    return replace(left, children=tuple(names))


def state_after_d(name: str) -> str | None:
    """The X of a name that reads dX."""
    return name[1:] if re.match(r"d[^\W\d]", name) else None


def _add_assignment(found: Statements, left: Node, value: Node) -> None:
    if state := _differentiated(left):
        found.equations.append(Statement(state, value))
    elif left.is_reference:
        found.assignments.append(Statement(left, value))
    elif _is_initial(left):
        found.initial.append(Statement(left, value, "=", left.children))
    elif left.kind != "call" or len(left.children) != 1 or not left.children[0].is_reference:
        raise ModelError("this cannot stand on the left of =", left.place, _FORMS)
    elif left.text in (*MODIFIERS, "adhesion", "sd"):
        found.settings.append(Statement(left.children[0], value, left.text))
    else:
        raise _unknown_label(left, "=", (*MODIFIERS, "adhesion", "sd"))


def _add_tilde(found: Statements, left: Node, value: Node) -> None:
    if value.kind not in ("name", "call"):
        message = "one distribution must follow ~"
        raise ModelError(message, value.place, "Write, for example, y ~ normal(x, sigma).")
    names = left.children
    if left.is_reference:
        found.tildes.append(Statement(left, value))
    elif _is_initial(left):
        found.initial.append(Statement(left, value, "~", names))
    elif left.kind != "call" or not names or not all(name.is_reference for name in names):
        raise ModelError("this cannot stand on the left of ~", left.place, "Write a name there.")
    elif left.text not in ("sd", "precision", "adhesion"):
        raise _unknown_label(left, "~", ("sd", "precision", "adhesion"))
    elif len(names) > 1 and left.text != "precision":
        raise ModelError(f"{left.text}(…) takes one name", names[1].place, "Write one for each.")
    else:
        found.labelled_priors.append(Statement(names[0], value, left.text, names))


def _is_initial(left: Node) -> bool:
    if left.kind != "call" or len(left.children) != 1:
        return False
    time = left.children[0]
    return (time.children[0] if time.kind == "signed" else time).kind == "number"


def _differentiated(left: Node) -> Node | None:
    """The state, if `left` is a derivative in any of its spellings."""
    if left.kind == "derivative":
        if left.operators != ("'",):
            raise _second_order(left, left.text)
        if left.children and not left.is_of_time:
            cure = f"Give the slope a state of its own: {left.text}' = v; v(0) = …."
            raise ModelError("a derivative cannot be given a value at one time", left.place, cure)
        return Node("name", left.place, left.text)
    if left.kind != "product" or left.operators != ("/",):
        return None
    top, bottom = left.children
    if top.is_name("d") and bottom.text == "dt" and (state := _only_name(bottom)):
        return state
    if bottom.is_name("dt") and top.text == "d" and (state := _only_name(top)):
        return state
    if top.is_reference and (name := state_after_d(top.text)):
        if bottom.is_name("dt"):
            return Node("name", top.place, name)
        if state_after_d(bottom.text):
            cure = f"Write d{name}/dt. The independent variable is t, whatever it measures."
            raise ModelError("derivatives are taken with respect to t", bottom.place, cure)
    if bottom.text == "dt2" or (bottom.kind == "power" and bottom.children[0].is_name("dt")):
        raise _second_order(left, top.text[2:] or "x")
    return None


def _only_name(call: Node) -> Node | None:
    is_single = call.kind == "call" and len(call.children) == 1
    return call.children[0] if is_single and call.children[0].is_reference else None


def _second_order(left: Node, name: str) -> ModelError:
    cure = f"Write two first-order equations: {name}' = v; v' = …"
    return ModelError("only first derivatives are allowed", left.place, cure)


def _unknown_label(left: Node, sign: str, labels: tuple[str, ...]) -> ModelError:
    forms = ", ".join(f"{label}(…)" for label in labels)
    cure = f"Before {sign}, brackets hold t or a start time such as 0, or belong to {forms}."
    message = f"{left.text}({left.children[0].text}) cannot stand on the left of {sign}"
    return ModelError(message, left.place, f"{did_you_mean(left.text, labels)} {cure}".strip())


def _declared(node: Node, default: str, wrappers: tuple[str, str]) -> tuple[Node, str]:
    """An item of `input` or `vary`: a name, perhaps inside one of `wrappers`."""
    if node.text in wrappers and (inner := _only_name(node)):
        return inner, node.text
    if node.is_reference:
        return node, default
    cure = f"Write a name, {wrappers[0]}(name) or {wrappers[1]}(name)."
    raise ModelError("a name should stand here", node.place, cure)


def _check_not_arrow(chain: Node) -> None:
    """R's `k <- 2` would read as the constraint k < -2."""
    left, right = chain.children[:2]
    is_arrow = right.place.source_line[: right.place.column].endswith("<-")
    if is_arrow and chain.operators == ("<",):
        cure = "To assign, write =. For a negative bound, put a space after <."
        raise ModelError("<- could be an assignment or a constraint", left.place, cure)


def _loose(expression: Node) -> ModelError:
    source, column = expression.place.source_line, expression.place.column
    if source[column - 1] in "+-−":
        cure = "To continue the line above, end that line with the operator."
    elif expression.text in ("input", "vary"):
        cure = f"Follow {expression.text} with a space and the names, without brackets."
    elif re.fullmatch(r"[\w./\\-]+\.[A-Za-z]+", source.strip()):
        cure = "If this is a file, its name must end in .ode, or pass it as a pathlib.Path."
    else:
        cure = _FORMS
    return ModelError("this is not a statement: it has no =, ~, < or >", expression.place, cure)
