"""Decides what each name is: state, definition, input, unknown function or parameter."""

import re
import unicodedata
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from odecomp.errors import ModelError, Place
from odecomp.language.limits import MAX_STATES
from odecomp.language.statements import Statement, Statements, state_after_d
from odecomp.language.syntax import Node

FUNCTIONS = ("exp", "log", "log10", "sqrt", "abs", "sin", "cos", "tan", "tanh", "min", "max")
BUILT_IN = {"t": "time", "pi": "a constant", **dict.fromkeys(FUNCTIONS, "a function")}


@dataclass(frozen=True)
class Names:
    """The model's names by role. All but `definitions` are in the order of the text."""

    equations: dict[str, Statement]
    #: Each after those that it uses.
    definitions: dict[str, Statement]
    #: The interpolation of each declared input.
    inputs: dict[str, str]
    functions: tuple[str, ...]
    parameters: tuple[str, ...]
    #: The parameters that vary about a number, as in `ka = 1` with `vary log(ka)`.
    medians: dict[str, Statement]
    observations: dict[str, Statement]
    #: The other `name ~ …` statements.
    priors: dict[str, Statement]
    #: With no observation written, the sigma_X that a prior or constraint may name.
    implied_noise: frozenset[str]
    places: dict[str, Place]

    def role(self, name: str) -> str:
        """What `name` is, for a message. Empty for a parameter or an unused name."""
        groups: dict[str, Container[str]] = {
            "a state": self.equations,
            "a definition": self.definitions,
            "an input": self.inputs,
            "an unknown function": self.functions,
        }
        return next((r for r, group in groups.items() if name in group), BUILT_IN.get(name, ""))


def references(expressions: Iterable[Node]) -> Iterator[Node]:
    """Each use of a name, but for the built-in functions and columns compared with text."""
    for expression in expressions:
        compared: set[Node] = set()
        for node in expression.walk():
            if node.kind == "comparison" and any(c.kind == "text" for c in node.children):
                compared.update(node.children)
            elif _is_use(node) and node not in compared:
                yield node


def _is_use(node: Node) -> bool:
    return (
        node.text not in FUNCTIONS if node.kind == "call" else node.kind in ("name", "derivative")
    )


def by_name(statements: Iterable[Statement], what: str) -> dict[str, Statement]:
    """The statements by name, where no name may have two."""
    found: dict[str, Statement] = {}
    for statement in statements:
        first = found.setdefault(statement.name, statement)
        if first is not statement:
            cure = f"The first is on line {first.target.place.line}. Keep one of them."
            raise ModelError(
                f"{statement.name!r} has a second {what}", statement.target.place, cure
            )
    return found


def resolve(statements: Statements) -> Names:
    uses = list(references(statements.expressions()))
    mentions = [*uses, *statements.targets()]
    equations, definitions = _equations_and_definitions(statements, uses, mentions)
    inputs = _inputs(statements, equations, definitions)
    medians = _fixed_medians(definitions, {name.text for name, _ in statements.varied})
    definitions = {name: s for name, s in definitions.items() if name not in medians}
    known = {*equations, *definitions, *inputs, *BUILT_IN}
    called = {use.text for use in uses if use.kind == "call" and use.is_of_time} - known
    called |= {s.name for s in statements.tildes if s.value.text == "smooth"} - known
    curves = _with_dependants({*equations, *called}, definitions)
    observed = [s for s in statements.tildes if _mentions(s.value.children, curves)]
    priors = [s for s in statements.tildes if not _mentions(s.value.children, curves)]
    # A name that only priors and constraints mention is a slip, not a parameter.
    idle = {*statements.constraints}
    idle.update(a for s in (*priors, *statements.labelled_priors) for a in s.value.children)
    used = {use.text for use in references(e for e in statements.expressions() if e not in idle)}
    places = _first_places([*mentions, *(equation.target for equation in equations.values())])
    return Names(
        equations,
        definitions,
        inputs,
        tuple(name for name in places if name in used and name in called),
        tuple(name for name in places if name in used and not (name in known or name in called)),
        medians,
        by_name(observed, "observation"),
        by_name(priors, "prior"),
        frozenset() if observed else frozenset(f"sigma_{state}" for state in equations) - known,
        places,
    )


def _fixed_medians(definitions: dict[str, Statement], varied: set[str]) -> dict[str, Statement]:
    constants, medians = {"pi"}, {}
    for name, statement in definitions.items():
        if all(use.text in constants for use in references([statement.value])):
            if name in varied:
                medians[name] = statement
            else:
                constants.add(name)
    return medians


def _at(place: Place) -> tuple[int, int]:
    return place.line, place.column


def _first_places(nodes: list[Node]) -> dict[str, Place]:
    places: dict[str, Place] = {}
    spellings = {name: name for name in BUILT_IN}
    for node in sorted(nodes, key=lambda node: _at(node.place)):
        places.setdefault(node.text, node.place)
        twin = spellings.setdefault(unicodedata.normalize("NFKC", node.text), node.text)
        if twin != node.text:
            message = f"{node.text!r} and {twin!r} look alike but are different characters"
            raise ModelError(message, node.place, f"Write {twin!r} here too, or rename one.")
    return places


def _equations_and_definitions(
    statements: Statements, uses: list[Node], mentions: list[Node]
) -> tuple[dict[str, Statement], dict[str, Statement]]:
    """Settles, for each `dX = …`, whether it is an equation."""
    equations, definitions, doubtful = list(statements.equations), [], []
    used, other_roles = {use.text for use in uses}, _names_with_a_role(statements)
    occurring = {mention.text for mention in mentions}
    for statement in statements.assignments:
        state = state_after_d(statement.name)
        if state is None or state in BUILT_IN:
            definitions.append(statement)
        elif statement.name in used:
            if state in occurring and state not in other_roles:
                raise _ambiguous(statement, state)
            definitions.append(statement)
        elif state in occurring or len(state) == 1 or state[0].isupper():
            equations.append(_as_equation(statement))
        else:
            doubtful.append(statement)
    ordered = _in_order_of_use(by_name(definitions, "definition"))
    moving = _with_dependants({equation.name for equation in equations}, ordered)
    for statement in doubtful:
        if not _mentions([statement.value], moving):
            definitions.append(statement)
        elif re.fullmatch(r"d[^\W\d_]\d+", statement.name):
            equations.append(_as_equation(statement))
        else:
            raise _ambiguous(statement, statement.name[1:])
    equations.sort(key=lambda equation: _at(equation.target.place))
    _check_count(equations, definitions)
    return by_name(equations, "equation"), _in_order_of_use(by_name(definitions, "definition"))


def _names_with_a_role(statements: Statements) -> set[str]:
    """The names that are something even if no `dX = …` makes them a state."""
    return {
        *(s.name for s in (*statements.equations, *statements.assignments)),
        *(s.name for s in statements.tildes if not any(references(s.value.children))),
        *(name.text for name, _ in statements.inputs),
        *(name.text for name, _ in statements.varied),
    }


def _as_equation(statement: Statement) -> Statement:
    return replace(statement, target=Node("name", statement.target.place, statement.name[1:]))


def _ambiguous(statement: Statement, state: str) -> ModelError:
    message = f"this could be the equation of {state!r} or a definition of {statement.name!r}"
    cure = f"For an equation, write {state}' = …. For a definition, choose another name."
    return ModelError(message, statement.target.place, cure)


def _check_count(equations: list[Statement], definitions: list[Statement]) -> None:
    if not equations:
        place = definitions[0].target.place if definitions else None
        cure = "Write at least one, such as dx = -k*x or x' = -k*x."
        raise ModelError("the model has no differential equation", place, cure)
    if len(equations) > MAX_STATES:
        message = f"the model has {len(equations)} states, and the limit is {MAX_STATES}"
        raise ModelError(message, equations[MAX_STATES].target.place)


def _in_order_of_use(definitions: dict[str, Statement]) -> dict[str, Statement]:
    needs = {
        name: [use.text for use in references([s.value]) if use.text in definitions]
        for name, s in definitions.items()
    }
    try:
        return {name: definitions[name] for name in TopologicalSorter(needs).static_order()}
    except CycleError as error:
        cycle = error.args[1][::-1]
        shown = cycle if len(cycle) <= 10 else [*cycle[:8], "…", cycle[-1]]
        message = f"the definition of {cycle[0]!r} is circular: {' uses '.join(shown)}"
        cure = f"Remove one of these uses. For a differential equation, write {cycle[0]}' = …."
        raise ModelError(message, definitions[cycle[0]].target.place, cure) from None


def _inputs(
    statements: Statements, equations: dict[str, Statement], definitions: dict[str, Statement]
) -> dict[str, str]:
    """The declared inputs. On the way, refuses any name that is given two roles."""
    claims = [
        *((s.target, "a state") for s in equations.values()),
        *((s.target, "a definition") for s in definitions.values()),
        *((name, "an input") for name, _ in statements.inputs),
    ]
    roles = dict(BUILT_IN)
    for name, role in sorted(claims, key=lambda claim: _at(claim[0].place)):
        if name.text in roles:
            message = f"{name.text!r} is already {roles[name.text]}, so it cannot become {role}"
            raise ModelError(message, name.place, "Remove this, or choose another name.")
        roles[name.text] = role
    return {name.text: interpolation for name, interpolation in statements.inputs}


def _mentions(expressions: Iterable[Node], names: set[str]) -> bool:
    return any(use.text in names for use in references(expressions))


def _with_dependants(names: set[str], definitions: dict[str, Statement]) -> set[str]:
    """`names`, and the definitions that use them, directly or not."""
    found = set(names)
    for name, statement in definitions.items():
        if _mentions([statement.value], found):
            found.add(name)
    return found
