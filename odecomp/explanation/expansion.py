"""The symbolic penalty's weights, collected as a person would write them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import groupby

import sympy

from odecomp.compiler.symbolic import Block, SymbolicPenalty, Weights, split_sign, times
from odecomp.explanation.document import Row
from odecomp.explanation.formulas import Term
from odecomp.explanation.letters import Letters

#: The weight of each integral, named by its derivatives: "10" is P10, "1" is p1 and "" the range.
Combination = Mapping[str, sympy.Expr]


class Expansion:
    """Writes each PEN_j, and the blocks of R, r and l."""

    def __init__(self, letters: Letters, penalty: SymbolicPenalty) -> None:
        self.letters, self.write, self.notation = letters, letters.write, letters.notation
        self.moving = penalty.moving
        weights = [penalty.equation_weights(j) for j in range(len(penalty.states))]
        self.matrices = [_by_block(w) for w in weights]
        self.vectors = [_by_state(w) for w in weights]
        self.constants = [{"": w.l} if w.l != 0 else {} for w in weights]
        self._terms: dict[tuple[tuple[str, sympy.Expr], ...], tuple[int, sympy.Expr, str]] = {}

    def equation_rows(self) -> Iterator[Row]:
        for j in range(len(self.matrices)):
            yield Row(self.letters.scalar("PEN", j), self.write.sum(self._quadratic(j)))

    def matrix_rows(self) -> Iterator[Row]:
        """The blocks on and below the diagonal."""
        shares: dict[Block, list[Term]] = defaultdict(list)
        for j, blocks in enumerate(self.matrices):
            for block, combination in blocks.items():
                shares[block].append(self._term(combination, self.letters.adhesion(j)))
        for block in sorted(shares):
            yield Row(self.letters.array("R", *block), self.write.sum(shares[block]))

    def vector_rows(self) -> Iterator[Row]:
        shares: dict[int, list[Term]] = defaultdict(list)
        for j, blocks in enumerate(self.vectors):
            for k, combination in blocks.items():
                shares[k].append(self._term(combination, self.letters.adhesion(j)))
        for k in sorted(shares):
            yield Row(self.letters.array("r", k), self.write.sum(shares[k]))
        if not shares:
            yield Row(self.letters.array("r"), self.write.sum([]))

    def constant_row(self) -> Row:
        shares = [
            self._term(c, self.letters.adhesion(j)) for j, c in enumerate(self.constants) if c
        ]
        return Row(self.letters.scalar("l"), self.write.sum(shares))

    def _quadratic(self, j: int) -> Iterator[Term]:
        letters, two = self.letters, self.notation.number("2")

        def transposed(k: int) -> str:
            return letters.transposed(letters.array("c", k))

        blocks = self.matrices[j]
        for k, m in sorted(
            blocks, key=lambda block: (block != (j, j), block[0] != block[1], block)
        ):
            yield self._term(blocks[k, m], two * (k != m), transposed(k), letters.array("c", m))
        for k, combination in sorted(self.vectors[j].items()):
            yield self._term(combination, two, transposed(k))
        if self.constants[j]:
            yield self._term(self.constants[j], "")

    def _term(self, combination: Combination, lead: str, left: str = "", right: str = "") -> Term:
        """lead * (what the weights share) * left * (the rest) * right."""
        key = tuple(combination.items())
        if key not in self._terms:
            self._terms[key] = self._collected(combination)
        sign, shared, rest = self._terms[key]
        factor = self.write.factor(shared)
        if lead[:1].isdigit() and factor[:1].isdigit():
            lead, factor = "", self.write.factor(2 * shared)
        return sign, self.notation.product(lead, factor, left, rest, right)

    def _collected(self, combination: Combination) -> tuple[int, sympy.Expr, str]:
        """The sign and the factor that all weights share, and the sum that is left."""
        parts = [self._split(derivatives, weight) for derivatives, weight in combination.items()]
        lead = parts[0][0]
        shared = reduce(_common_factor, (size for _, size, _ in parts))
        terms = []
        for (sign, size), group in groupby(parts, key=lambda part: part[:2]):
            integrals = [integral for *_, integral in group]
            if size == shared:
                terms += [(sign * lead, integral) for integral in integrals]
            else:
                rest = self.write.factor(times(size, 1 / shared))
                together = self._bracketed([(1, integral) for integral in integrals])
                terms.append((sign * lead, self.notation.product(rest, together)))
        return lead, shared, self._bracketed(terms)

    def _split(self, derivatives: str, weight: sympy.Expr) -> tuple[int, sympy.Expr, str]:
        """A weight's sign, the part that comes out of the integral, and the integral."""
        sign, size = split_sign(weight)
        factors = sympy.Mul.make_args(size)
        moving = [f for f in factors if not self.moving.isdisjoint(f.free_symbols)]
        fixed = sympy.Mul(*(f for f in factors if f not in moving)) if moving else size
        return sign, fixed, self._integral(derivatives, sympy.Mul(*moving))

    def _bracketed(self, terms: list[Term]) -> str:
        total = self.write.sum(terms)
        return self.notation.brackets(total) if len(terms) > 1 else total

    def _integral(self, derivatives: str, weight: sympy.Expr) -> str:
        letters = self.letters
        if weight == 1:
            return letters.gram(derivatives) if derivatives else letters.scalar("T")
        if not derivatives:
            return letters.integral(self.write.factor(weight))
        return letters.gram(derivatives) + self.notation.brackets(self.write(weight), "[]")


def _by_block(weights: Weights) -> dict[Block, Combination]:
    blocks: dict[Block, dict[str, sympy.Expr]] = defaultdict(dict)
    for derivatives in ("11", "10", "01", "00"):
        for (k, m), weight in getattr(weights, f"P{derivatives}").items():
            if k >= m:
                blocks[k, m][derivatives] = weight
    return dict(blocks)


def _by_state(weights: Weights) -> dict[int, Combination]:
    blocks: dict[int, dict[str, sympy.Expr]] = defaultdict(dict)
    for derivatives, by_state in (("1", weights.p1), ("0", weights.p0)):
        for k, weight in by_state.items():
            blocks[k][derivatives] = weight
    return dict(blocks)


def _common_factor(first: sympy.Expr, second: sympy.Expr) -> sympy.Expr:
    """The powers that two products have in common."""
    ours, theirs = first.as_powers_dict(), second.as_powers_dict()
    shared = []
    for base, power in ours.items():
        other = sympy.S(theirs.get(base, 0))
        power = sympy.S(power)
        if power == other or (power.is_Number and other.is_Number and power * other > 0):
            shared.append(base ** (power if power == other else min(power, other, key=abs)))
    return sympy.Mul(*shared)
