"""The model itself: its equations, the role of each name, and the verdict."""

from collections.abc import Iterator

import sympy

from odecomp.explanation.document import Equations, Heading, Paragraph, Part, Row
from odecomp.explanation.formulas import Writer
from odecomp.language.model import Prior
from odecomp.parameters import Derived, parts_of


def overview(write: Writer) -> Iterator[Part]:
    yield Heading("The model")
    yield statements(write)
    yield from _roles(write)
    yield _verdict(write)


def statements(write: Writer) -> Equations:
    """The equations as written, then definitions, initial values and observations."""
    model, n = write.model, write.notation
    rows = [Row(n.prime(write.name(x)), write(model.written[f"{x}'"])) for x in model.states]
    rows += [Row(write.name(name), write(model.written[name])) for name in model.definitions]
    for name, number in model.fixed.items():
        rows.append(Row(_fixed(write, name), write(sympy.Float(number))))
    for state, value in model.initial.items():
        left = write.name(state) + n.brackets(write(sympy.Float(model.start)))
        if isinstance(value, Prior):
            rows.append(_drawn(write, left, value.family, value.arguments))
        else:
            rows.append(Row(left, write(value)))
    for seen in model.observations:
        rows.append(_drawn(write, write.name(seen.name), seen.family, seen.arguments))
    return Equations(rows)


def _fixed(write: Writer, name: str) -> str:
    if spread := Derived.parse(name):
        parts = (write.name(part) for part in parts_of(spread.of[0]) if part)
        return write.call("sd", write.notation.sign("|").join(parts))
    return write.call("median", write.name(name))


def _drawn(write: Writer, left: str, family: str, arguments: tuple[sympy.Expr, ...]) -> Row:
    right = write.call(family, *map(write, arguments)) if arguments else write.notation.word(family)
    return Row(left, right, "~")


def _roles(write: Writer) -> Iterator[Part]:
    model = write.model
    read = [source for source in model.inputs.values() if not source.occasions]
    roles = {
        "State": model.states,
        "Parameter": model.parameters,
        "Input": tuple(dict.fromkeys(source.column for source in read)),
        "Occasion column": model.occasion_columns,
        "Unknown function": tuple(model.functions),
    }
    sentences = [
        f"{role}{'s' * (len(names) > 1)}: {', '.join(['{}'] * len(names))}."
        for role, names in roles.items()
        if names
    ]
    yield Paragraph(
        " ".join(sentences), *(write.name(n) for names in roles.values() for n in names)
    )


def _verdict(write: Writer) -> Paragraph:
    model, reason = write.model, write.model.reason
    if model.kind == "affine":
        return Paragraph(
            "The model is affine: no term multiplies two states or takes a function of one, "
            "and there is no unknown function."
        )
    if reason is None:
        return Paragraph(
            "The model is varying: it has an unknown function, though none stands in an equation."
        )
    where = write(reason.term), write.name(reason.state)
    if model.kind == "varying":
        return Paragraph(
            "The model is varying: the term {} in the equation of {} holds an unknown function, "
            "and every equation is linear in the unknown functions.",
            *where,
        )
    unknowns = "unknown functions" if model.functions else "states"
    return Paragraph(
        "The model is nonlinear: the term {} in the equation of {} is not linear in the "
        f"{unknowns}.",
        *where,
    )
