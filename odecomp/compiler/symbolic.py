"""The one symbolic penalty, from which the printed maths and all kernels are made.

With each state a spline, x_k(t) = B(t)'c_k, and the operator L_j = x_j' - sum_k a_jk x_k - b_j,

    PEN = sum_j gamma_j * integral(L_j^2) = c'Rc + 2c'r + l.

Block (k, m) of R is a weighted sum of the Gram matrices P11, P10, P01 and P00, where Pab is the
integral of B's a-th derivative times its b-th, transposed. Block k of r is a weighted sum of p1 and
p0, the integrals of B's slope and of B, and l is a weight times the length of the time range.
Weights that change with time belong under those integrals. In a nonlinear model, a and b are those
of the equations linearised at the current curve, for which the states' symbols then stand.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache

import sympy

from odecomp.compiler.printer import clip_powers
from odecomp.language.classify import remainders
from odecomp.language.derivatives import jacobian_entries
from odecomp.language.model import TIME, Model
from odecomp.parameters import adhesion_name

Block = tuple[int, int]


@dataclass(frozen=True)
class Weights:
    """What multiplies each integral, by block. Blocks that are absent have weight 0."""

    P11: Mapping[Block, sympy.Expr]
    P10: Mapping[Block, sympy.Expr]
    P01: Mapping[Block, sympy.Expr]
    P00: Mapping[Block, sympy.Expr]
    p1: Mapping[int, sympy.Expr]
    p0: Mapping[int, sympy.Expr]
    l: sympy.Expr


@dataclass(frozen=True, eq=False)
class SymbolicPenalty:
    states: tuple[str, ...]
    rhs: tuple[sympy.Expr, ...]
    #: Each (equation j, state k, a_jk) that is not structurally zero, in row order.
    entries: tuple[tuple[int, int, sympy.Expr], ...]
    #: The symbols that change with time: `t`, states, inputs and unknown functions.
    moving: frozenset[sympy.Symbol]

    @cached_property
    def b(self) -> tuple[sympy.Expr, ...]:
        return tuple(remainders(self.states, self.rhs))

    @cached_property
    def gamma(self) -> tuple[sympy.Symbol, ...]:
        """The adhesions, under names that no parameter can have."""
        return tuple(sympy.Symbol(adhesion_name(state)) for state in self.states)

    @cached_property
    def rows(self) -> tuple[dict[int, sympy.Expr], ...]:
        """`entries` by equation, then by state."""
        rows: tuple[dict[int, sympy.Expr], ...] = tuple({} for _ in self.states)
        for j, k, a in self.entries:
            rows[j][k] = a
        return rows

    @cached_property
    def free_symbols(self) -> frozenset[sympy.Symbol]:
        """The symbols in A and b."""
        coefficients = (*self.b, *(a for *_, a in self.entries))
        return frozenset().union(*(value.free_symbols for value in coefficients))

    @property
    def is_constant(self) -> bool:
        """Whether the weights can be taken out of the integrals."""
        return self.moving.isdisjoint(self.free_symbols)

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        """The blocks of R that are not structurally zero: pairs of states in one equation."""
        groups = {frozenset([j, *row]) for j, row in enumerate(self.rows)}
        return tuple(sorted({(k, m) for group in groups for k in group for m in group}))

    @cached_property
    def weights(self) -> Weights:
        """The weights in PEN."""
        return self._weights(enumerate(self.gamma))

    def equation_weights(self, j: int) -> Weights:
        """The weights in PEN_j, which has no adhesion."""
        return self._weights([(j, sympy.S.One)])

    def _weights(self, equations: Iterable[tuple[int, sympy.Expr]]) -> Weights:
        P11, P10, p1, constants = {}, {}, {}, []
        P00, p0 = defaultdict(list), defaultdict(list)
        for j, gamma in equations:
            row, b = self.rows[j], self.b[j]
            P11[j, j] = gamma
            for k, a in row.items():
                P10[j, k] = times(-1, gamma, a)
                for m, other in row.items():
                    P00[k, m].append(times(gamma, a, other))
            if b != 0:
                p1[j] = times(-1, gamma, b)
                constants.append(times(gamma, b, b))
                for k, a in row.items():
                    p0[k].append(times(gamma, a, b))
        return Weights(
            P11,
            P10,
            {(k, j): weight for (j, k), weight in P10.items()},
            {block: sympy.Add(*terms) for block, terms in P00.items()},
            p1,
            {k: sympy.Add(*terms) for k, terms in p0.items()},
            sympy.Add(*constants),
        )


@lru_cache(maxsize=128)
def symbolic_penalty(model: Model, clipped: bool = True) -> SymbolicPenalty:
    """Kernels need fractional powers of the states `clipped` at zero. Printed maths does not."""
    is_fragile = clipped and model.kind != "affine"
    rhs = tuple(clip_powers(e, model.states) for e in model.rhs) if is_fragile else model.rhs
    moving = map(sympy.Symbol, (*model.states, *model.inputs, *model.functions))
    entries = jacobian_entries(rhs, model.states)
    return SymbolicPenalty(model.states, rhs, entries, frozenset([TIME, *moving]))


def split_sign(value: sympy.Expr) -> tuple[int, sympy.Expr]:
    """(-1, k1 + k2) for -k1 - k2, as a person would write it."""
    terms = sympy.Add.make_args(value)
    is_negative = all(term.as_coeff_Mul()[0].is_negative for term in terms)
    return (-1, -value) if is_negative else (1, value)


def times(*factors: sympy.Expr | int) -> sympy.Expr:
    """A product whose sign stands in front, and not inside a bracket."""
    signs, sizes = zip(*(split_sign(sympy.S(factor)) for factor in factors), strict=True)
    return sympy.Mul(*signs, *sizes)
