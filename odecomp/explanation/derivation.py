"""The handout: from the equations, through the operators, to R, r and l."""

from collections.abc import Iterator

import sympy

from odecomp.compiler.symbolic import SymbolicPenalty, split_sign
from odecomp.explanation.coefficients import Coefficients
from odecomp.explanation.document import Equations, Heading, Paragraph, Part, Row
from odecomp.explanation.expansion import Expansion
from odecomp.explanation.formulas import Term, Writer
from odecomp.explanation.letters import Letters
from odecomp.explanation.overview import overview
from odecomp.explanation.ridge import ridge_form

# An equation's penalty has a term for each pair of its states. Past this, sums say it better.
_MOST_STATES_EXPANDED = 8


def derivation(write: Writer) -> Iterator[Part]:
    letters = Letters(write)
    coefficients = Coefficients(letters)
    penalty = coefficients.abbreviated()
    yield Heading("The spline penalty of an ODE model", is_title=True)
    yield from overview(write)
    yield from coefficients.parts()
    yield from _operators(letters, penalty, bool(coefficients.barred))
    yield from _integrals(letters, penalty)
    if max(map(len, penalty.rows)) <= _MOST_STATES_EXPANDED:
        yield from _expanded(letters, Expansion(letters, penalty))
    else:
        yield from _in_general(letters, penalty.is_constant)
    yield from ridge_form(letters, coefficients)


def _operators(letters: Letters, penalty: SymbolicPenalty, linearised: bool) -> Iterator[Part]:
    write, n = letters.write, letters.notation
    spline = n.product(letters.transposed(letters.basis("0")), letters.array("c", "j"))
    yield Heading("The operators")
    yield Paragraph(
        "State {} is a spline, {}, where {} holds the B-spline basis functions and {} their "
        "coefficients. The operator {} is what the splines leave over in "
        + ("linearised equation {}:" if linearised else "equation {}:"),
        n.word("j"),
        write.of_time(letters.array("x", "j")) + n.infix("=") + spline,
        letters.basis("0"),
        letters.array("c", "j"),
        letters.scalar("L", "j"),
        n.word("j"),
    )
    rows = []
    for j, state in enumerate(penalty.states):
        terms: list[Term] = [(1, n.prime(write.name(state)))]
        for k, a in sorted(penalty.rows[j].items(), key=lambda entry: entry[0] != j):
            sign, size = split_sign(a)
            terms.append((-sign, n.product(write.factor(size), write.name(penalty.states[k]))))
        terms += write.terms(-penalty.b[j]) if penalty.b[j] != 0 else []
        rows.append(Row(letters.scalar("L", j), write.sum(terms)))
    yield Equations(rows)


def _integrals(letters: Letters, penalty: SymbolicPenalty) -> Iterator[Part]:
    n = letters.notation

    def integral(derivatives: str, weight: str = "") -> str:
        first, *second = map(letters.basis, derivatives)
        return letters.integral(weight, first, *map(letters.transposed, second))

    yield Heading("The integrals")
    yield Paragraph(
        "Over the range of the knots, whose length is {}, define the Gram matrices and vectors "
        "below. Superscripts count derivatives. A B-spline overlaps only its neighbours, so the "
        "matrices are banded.",
        letters.scalar("T"),
    )
    yield Equations([Row(letters.gram(d), integral(d)) for d in ("11", "10", "01", "00", "1", "0")])
    if not penalty.is_constant:
        w = letters.scalar("w")
        weighted = {d: letters.gram(d) + n.brackets(w, "[]") for d in ("10", "0")}
        yield Paragraph(
            "Coefficients that change with time stay under the integrals, which quadrature works "
            "out on each knot interval. Square brackets after an integral hold such a weight:"
        )
        yield Equations(
            [Row(P, integral(d, letters.write.of_time(w))) for d, P in weighted.items()]
        )


def _square(letters: Letters) -> str:
    n = letters.notation
    integral = letters.integral(n.scripts(letters.scalar("L", "j"), above=n.number("2")))
    return letters.scalar("PEN", "j") + n.infix("=") + integral


def _expanded(letters: Letters, expansion: Expansion) -> Iterator[Part]:
    n = letters.notation
    yield Heading("The penalty of each equation")
    yield Paragraph("Put the splines into {}, and multiply out:", _square(letters))
    yield Equations(list(expansion.equation_rows()))
    yield from _whole(letters)
    if len(letters.write.model.states) > 1:
        mirrored = letters.transposed(letters.array("R", "m", "k"))
        yield Paragraph(
            "Block {} couples states {} and {}. Above the diagonal, {}. Other blocks are zero.",
            letters.array("R", "k", "m"),
            n.word("k"),
            n.word("m"),
            letters.array("R", "k", "m") + n.infix("=") + mirrored,
        )
    yield Equations([*expansion.matrix_rows(), *expansion.vector_rows(), expansion.constant_row()])


def _whole(letters: Letters) -> Iterator[Part]:
    write, n, c = letters.write, letters.notation, letters.array("c")
    yield Heading("The whole penalty")
    yield Paragraph(
        "The adhesion {} says how tightly the splines must obey equation {}. With all "
        "coefficients stacked in {}, state by state,",
        letters.adhesion("j"),
        n.word("j"),
        c,
    )
    terms = [
        n.product(letters.transposed(c), letters.array("R"), c),
        n.product(n.number("2"), letters.transposed(c), letters.array("r")),
        letters.scalar("l"),
    ]
    total = letters.sum_over("j", letters.adhesion("j"), letters.scalar("PEN", "j"))
    quadratic = write.sum((1, term) for term in terms)
    yield Equations([Row(letters.scalar("PEN"), total + n.infix("=") + quadratic)])


def _in_general(letters: Letters, is_constant: bool) -> Iterator[Part]:
    write, n = letters.write, letters.notation

    def weighted(equation: str, derivatives: str, *factors: str) -> str:
        weight, gamma = n.product(*factors), letters.adhesion(equation)
        if is_constant:
            integral = letters.gram(derivatives) if derivatives else letters.scalar("T")
            return n.product(gamma, weight, integral)
        if not derivatives:
            return n.product(gamma, letters.integral(weight))
        return n.product(gamma, letters.gram(derivatives) + n.brackets(weight, "[]"))

    def A(j: str, k: str) -> str:
        return letters.array("A", j, k)

    b_j, b_k = letters.array("b", "j"), letters.array("b", "k")
    diagonal = n.brackets(n.word("k") + n.infix("=") + n.word("m"), "[]")
    R = [
        (1, n.product(diagonal, letters.adhesion("k"), letters.gram("11"))),
        (-1, weighted("k", "10", A("k", "m"))),
        (-1, weighted("m", "01", A("m", "k"))),
        (1, letters.sum_over("j", weighted("j", "00", A("j", "k"), A("j", "m")))),
    ]
    r = [
        (1, letters.sum_over("j", weighted("j", "0", A("j", "k"), b_j))),
        (-1, weighted("k", "1", b_k)),
    ]
    l = letters.sum_over("j", weighted("j", "", n.scripts(b_j, above=write(sympy.Integer(2)))))
    yield from _whole(letters)
    yield Paragraph(
        "Here {}. An equation of this model holds so many states that the blocks are best left "
        "as sums over the entries above. The bracket {} is 1 on the diagonal and 0 elsewhere.",
        _square(letters),
        diagonal,
    )
    yield Equations(
        [
            Row(letters.array("R", "k", "m"), write.sum(R)),
            Row(letters.array("r", "k"), write.sum(r)),
            Row(letters.scalar("l"), l),
        ]
    )
