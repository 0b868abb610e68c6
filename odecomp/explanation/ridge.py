"""What the penalty is for: the ridge regressions that give the curves and unknown functions."""

from collections.abc import Iterator

import sympy

from odecomp.explanation.coefficients import Coefficients
from odecomp.explanation.document import Equations, Heading, Paragraph, Part, Row
from odecomp.explanation.letters import Letters
from odecomp.language.classify import remainders
from odecomp.language.derivatives import jacobian_entries


def ridge_form(letters: Letters, coefficients: Coefficients) -> Iterator[Part]:
    n = letters.notation
    c, y, design, W, R, r = map(letters.array, "cyΦWRr")
    yield Heading("The ridge form")
    yield Paragraph(
        "Let data {} have the mean {} and Gaussian noise with the precision matrix {}. For given "
        "parameters, the coefficients that minimise the weighted sum of squares plus {} are those "
        "of a ridge regression. A known initial value fixes its state's first coefficient, which "
        "then drops out.",
        y,
        n.product(design, c),
        W,
        letters.scalar("PEN"),
    )
    pull = n.product(letters.transposed(design), W, y) + n.infix("−") + r
    yield Equations([Row(c, n.product(_inverse(letters, design, R), n.brackets(pull)))])
    if coefficients.barred:
        yield Paragraph(
            "These coefficients give a new current curve. Linearising there and solving again is "
            "the Gauss-Newton method, and it is repeated until the curve stays put."
        )
    if letters.write.model.reason and letters.write.model.functions:
        yield from _unknown_functions(letters, coefficients)


def _inverse(letters: Letters, design: str, penalty: str) -> str:
    n = letters.notation
    total = (
        n.product(letters.transposed(design), letters.array("W"), design) + n.infix("+") + penalty
    )
    return n.scripts(n.brackets(total), above=letters.write(sympy.S.NegativeOne))


def _unknown_functions(letters: Letters, coefficients: Coefficients) -> Iterator[Part]:
    write, n, model = letters.write, letters.notation, letters.write.model
    alpha, basis, U, W, y, design, roughness = map(letters.array, "αΨUWyΦΩ")
    yield Heading("The unknown functions")
    if model.kind == "varying":
        yield from _linear_split(letters)
    yield Paragraph(
        "Each unknown function is a spline too, on a basis {} of its own. Stack their "
        "coefficients in {}, and let {} be their roughness. The fitted values {} depend on {} "
        "through the penalty. With {} for their value at {} on the tangent, a second ridge "
        "regression gives",
        write.of_time(basis),
        alpha,
        n.product(letters.transposed(alpha), roughness, alpha),
        n.product(design, letters.array("c")),
        alpha,
        letters.array("y", "0"),
        alpha + n.infix("=") + n.number("0"),
    )
    by_alpha = n.sign("/") + n.sign("∂") + alpha
    slope = n.product(design, n.sign("∂") + letters.array("c") + by_alpha)
    misfit = n.brackets(y + n.infix("−") + letters.array("y", "0"))
    estimate = n.product(_inverse(letters, U, roughness), letters.transposed(U), W, misfit)
    functions = set(map(sympy.Symbol, model.functions))
    in_A = any(a.free_symbols & functions for a in coefficients.A.values())
    is_exact = model.kind == "varying" and not (in_A or coefficients.barred)
    if is_exact:
        solve = _inverse(letters, design, letters.array("R"))
        through_r = n.product(design, solve, n.sign("∂") + letters.array("r") + by_alpha)
        slope += n.infix("=") + write.sum([(-1, through_r)])
    yield Equations([Row(alpha, estimate), Row(U, slope)])
    if is_exact:
        closing = "Only {} depends on {}, and linearly, so this one step is exact."
        yield Paragraph(closing, letters.array("r"), alpha)
    else:
        yield Paragraph("As {} depends on {}, this is one Gauss-Newton step of several.", U, alpha)


def _linear_split(letters: Letters) -> Iterator[Part]:
    write, n, model = letters.write, letters.notation, letters.write.model
    names = list(model.functions)
    rests = remainders(names, model.rhs)
    products: list[list[str]] = [[] for _ in rests]
    rows: list[list[Row]] = [[] for _ in rests]
    for j, i, multiplier in jacobian_entries(model.rhs, names):
        Z = letters.scalar("Z", j, i)
        products[j].append(n.product(write(sympy.Symbol(names[i])), Z))
        rows[j].append(Row(Z, write(multiplier)))
    listed = []
    for j, state in enumerate(model.states):
        if products[j]:
            g = letters.scalar("g", j)
            split = write.sum((1, term) for term in (*products[j], g))
            listed += [Row(n.prime(write.name(state)), split), *rows[j], Row(g, write(rests[j]))]
    yield Paragraph("The equations are linear in the unknown functions:")
    yield Equations(listed)
