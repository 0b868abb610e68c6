"""A and b on the page, and the penalty with short names for the long ones."""

from collections.abc import Iterator

import sympy

from odecomp.compiler.symbolic import SymbolicPenalty, symbolic_penalty
from odecomp.explanation.document import Equations, Heading, Matrix, Paragraph, Part, Row
from odecomp.explanation.letters import Letters
from odecomp.language.classify import multiplied_out

# A coefficient with more names, numbers and operations than this is called by its place in A or b.
_LONGEST_FIXED = 14
_LONGEST_MOVING = 8
_LARGEST_MATRIX = 8
_WIDEST_MATRIX = 80


class Coefficients:
    """The coefficients, in which a barred state stands for the current curve."""

    def __init__(self, letters: Letters) -> None:
        self.letters, self.write, self.notation = letters, letters.write, letters.notation
        self.penalty = symbolic_penalty(self.write.model, clipped=False)
        self.states = tuple(map(sympy.Symbol, self.penalty.states))
        self.barred = {
            x: sympy.Symbol(f"current {x.name}")
            for x in self.states
            if x in self.penalty.free_symbols
        }
        for x, current in self.barred.items():
            self.write.introduce(current, self.write.name(x.name, barred=True))
        self.A = {(j, k): a.xreplace(self.barred) for j, k, a in self.penalty.entries}
        offsets = [b.xreplace(self.barred) for b in self.penalty.b]
        # Linearising leaves brackets that mostly cancel.
        self.b = [min(b, multiplied_out(b), key=_size) if self.barred else b for b in offsets]

    def parts(self) -> Iterator[Part]:
        letters, n = self.letters, self.notation
        x, A, b = map(letters.array, "xAb")
        system = n.product(A, x) + n.infix("+") + b
        if self.barred:
            yield Heading("The linearised equations")
            f, current = letters.array("f"), n.bar(x)
            rest = f + n.brackets(current) + n.infix("−") + n.product(A, current)
            yield Paragraph(
                "Write the equations as {}, with the states in the order above. Near the current "
                "curve {}, {}, where {} is the Jacobian of {} at that curve and {}.",
                n.prime(x) + n.infix("=") + f + n.brackets(x),
                current,
                n.prime(x) + n.infix("≈") + system,
                A,
                f,
                b + n.infix("=") + rest,
            )
        else:
            yield Heading("The coefficients")
            yield Paragraph(
                "With the states in the order above, {}.", n.prime(x) + n.infix("=") + system
            )
        size = len(self.states)
        yield from self._array("A", self.A, size)
        yield from self._array("b", {(j,): b for j, b in enumerate(self.b) if b != 0}, 1)

    def _array(self, letter: str, entries: dict, columns: int) -> Iterator[Part]:
        """A matrix if it fits the page, and else a list of its entries."""
        name, size = self.letters.array(letter), len(self.states)
        if not entries:
            yield Equations([Row(name, self.write(sympy.S.Zero))])
            return
        if size <= _LARGEST_MATRIX:
            places = [[(j, k)[: 1 + (letter == "A")] for k in range(columns)] for j in range(size)]
            cells = [[self.write(entries.get(at, sympy.S.Zero)) for at in row] for row in places]
            widths = (max(map(self.notation.width, column)) for column in zip(*cells, strict=True))
            if sum(widths) + 3 * columns <= _WIDEST_MATRIX:
                yield Matrix(name, cells)
                return
        yield Paragraph("The entries of {} that are not zero:", name)
        yield Equations(
            [Row(self.letters.array(letter, *at), self.write(v)) for at, v in entries.items()]
        )

    def abbreviated(self) -> SymbolicPenalty:
        """The same penalty, in which each long coefficient is one symbol."""
        moving = {*self.penalty.moving, *self.barred.values()}

        def short(value: sympy.Expr, letter: str, *at: int) -> sympy.Expr:
            is_moving = not moving.isdisjoint(value.free_symbols)
            if _size(value) <= (_LONGEST_MOVING if is_moving else _LONGEST_FIXED):
                return value
            symbol, formula = sympy.Symbol(f"{letter}{list(at)}"), self.letters.array(letter, *at)
            if is_moving:
                moving.add(symbol)
                formula = self.write.of_time(formula)
            self.write.introduce(symbol, formula)
            return symbol

        entries = tuple((j, k, short(a, "A", j, k)) for (j, k), a in self.A.items())
        terms = [[short(b, "b", j)] for j, b in enumerate(self.b)]
        for j, k, a in entries:
            terms[j].append(a * self.states[k])
        rhs = tuple(sympy.Add(*row) for row in terms)
        return SymbolicPenalty(self.penalty.states, rhs, entries, frozenset(moving))


def _size(value: sympy.Expr) -> int:
    return sum(1 for _ in sympy.preorder_traversal(value))
