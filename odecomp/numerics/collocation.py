"""The linear algebra of one knot interval, for a spline that obeys its ODE at the Radau nodes.

On an interval of width h the unknowns are the rises Z[state, node] from its left end. With D the
matrix that differentiates them and J the ODE's Jacobian, each Newton step solves
(D - h J) step = h f - D Z. Radau nodes damp stiff states, and the last is the right end.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import Legendre, Polynomial

from odecomp.arrays import Bools, Floats, Ints
from odecomp.errors import ModelError
from odecomp.numerics.elimination import RECIPROCAL, Plan, coupled_groups, with_fill
from odecomp.numerics.generated import compiled

_MAX_PRODUCTS = 50_000_000
_MOST_UNROLLED = 2000
_UNROLLED = '''"""The linear algebra of one knot interval, for one pattern of couplings."""

from odecomp.numerics.collocation import radau_scheme
from odecomp.numerics.elimination import unrolled

s = radau_scheme(*{})
factorise = unrolled(s.steps, s.pairs, 1, s.solving, s.constants)
solve = unrolled(s.steps, s.pairs, s.solving, len(s.steps), s.constants)


def kernel(task, cells):
    if task == 0:
        factorise(cells)
    else:
        solve(cells)
'''
_ZERO, _ONE, _MINUS_ONE, _DERIVATIVE = 0, 1, 2, 3


class Scheme(NamedTuple):
    """`constants` begins a block of `size` cells, which `steps` and `pairs` work on."""

    nodes: Floats
    derivative: Floats
    #: monomials[m] @ Z is the coefficient of s^(m + 1), for s from 0 to 1.
    monomials: Floats
    #: The largest error within an interval is about this, times h, times the residual at s = 0.
    error_constant: float
    constants: Floats
    #: Where -h J begins, as (node, entry), and the right-hand side and solution, as (state, node).
    jacobian: int
    vector: int
    size: int
    steps: Ints
    pairs: Ints
    #: Steps before this factorise, and the rest solve.
    solving: int
    #: The address of the steps as machine code, or 0. Its task 0 factorises, and 1 solves.
    address: int = 0


@lru_cache
def radau_rule(count: int) -> tuple[Floats, Floats]:
    """Nodes and weights on [0, 1]."""
    radau = Legendre.basis(count, [0, 1]) - Legendre.basis(count - 1, [0, 1])
    nodes = np.append(np.sort(radau.roots().real)[:-1], 1.0)
    powers = np.arange(count)
    return nodes, np.linalg.solve(nodes ** powers[:, None], 1 / (powers + 1))


@lru_cache(maxsize=64)
def radau_scheme(states: int, entries: tuple[tuple[int, int], ...], degree: int) -> Scheme:
    """The scheme for a Jacobian that is nonzero only at `entries`."""
    nodes, _ = radau_rule(degree)
    powers = np.arange(1, degree + 1)
    monomials = np.linalg.inv(nodes[:, None] ** powers)
    derivative = (powers * nodes[:, None] ** (powers - 1)) @ monomials
    residual = Polynomial.fromroots(nodes)
    error_constant = np.abs(residual.integ()(nodes) / residual(0)).max()

    constants = np.concatenate([[0.0, 1.0, -1.0], derivative.ravel()])
    vector = len(constants) + degree * len(entries)
    planner = _Planner(states, entries, degree, len(constants), vector)
    return Scheme(
        nodes,
        derivative,
        monomials,
        float(error_constant),
        constants,
        len(constants),
        vector,
        *planner.plan(),
    )


@lru_cache(maxsize=64)
def fast_scheme(states: int, entries: tuple[tuple[int, int], ...], degree: int) -> Scheme:
    """`radau_scheme`, with its steps compiled if they are few enough to compile at once."""
    scheme = radau_scheme(states, entries, degree)
    if len(scheme.steps) + len(scheme.pairs) > _MOST_UNROLLED:
        return scheme
    return scheme._replace(address=compiled(_UNROLLED.format((states, entries, degree))).address)


class _Planner:
    """Plans an LU factorisation of each coupled group, and substitution from group to group."""

    def __init__(
        self,
        states: int,
        entries: tuple[tuple[int, int], ...],
        degree: int,
        jacobian: int,
        vector: int,
    ) -> None:
        self.degree, self.vector, self.size = degree, vector, vector + states * degree
        self.entry = np.full((states, states), -1)
        for number, entry in enumerate(entries):
            self.entry[entry] = number
        self.jacobian = jacobian + len(entries) * np.arange(degree)
        self.steps = Plan()

    def plan(self) -> tuple[int, Ints, Ints, int]:
        groups = coupled_groups(self.entry >= 0)
        factors = [self._factorise(group) for group in groups]
        solving = self.steps.end_phase()
        for group, factor in zip(groups, factors, strict=True):
            self._solve(group, *factor)
        return (self.size, *self.steps.arrays(), solving)

    def _factorise(self, group: Ints) -> tuple[Bools, Ints]:
        """L has a unit diagonal, and the diagonal's cells hold the reciprocals of U's."""
        degree, entry = self.degree, self.entry[np.ix_(group, group)]
        blocks = np.kron(np.eye(len(group), dtype=bool), np.ones((degree, degree), bool))
        filled = with_fill(blocks | np.kron(entry >= 0, np.eye(degree, dtype=bool)))
        if np.tril(filled).sum(axis=0) @ np.triu(filled).sum(axis=1) > _MAX_PRODUCTS:
            raise ModelError(
                f"{len(group)} states all depend on each other, which is past the limit of "
                "about 100. Merge compartments, or drop weak couplings."
            )
        cell = self.size + np.cumsum(filled).reshape(filled.shape) - 1
        self.size += int(filled.sum())
        for row, column in zip(*(axis.tolist() for axis in np.nonzero(filled)), strict=True):
            done = min(row, column)
            shared = np.flatnonzero(filled[row, :done] & filled[:done, column])
            left, right = cell[row, shared], cell[shared, column]
            (j, i), (k, node) = divmod(row, degree), divmod(column, degree)
            if i == node and entry[j, k] >= 0:
                left = np.append(left, self.jacobian[i] + entry[j, k])
                right = np.append(right, _MINUS_ONE)
            source = _DERIVATIVE + i * degree + node if j == k else _ZERO
            factor = _ONE if row < column else RECIPROCAL if row == column else cell[column, column]
            self.steps.add(cell[row, column], source, factor, left, right)
        return filled, cell

    def _solve(self, group: Ints, filled: Bools, cell: Ints) -> None:
        unknown = self.vector + (group[:, None] * self.degree + np.arange(self.degree)).ravel()
        outside = np.setdiff1d(np.arange(len(self.entry)), group)
        for row, target in enumerate(unknown):
            state, node = group[row // self.degree], row % self.degree
            feeders = outside[self.entry[state, outside] >= 0]
            known = np.flatnonzero(filled[row, :row])
            left = np.append(self.jacobian[node] + self.entry[state, feeders], cell[row, known])
            right = np.append(self.vector + feeders * self.degree + node, unknown[known])
            if len(left):
                self.steps.add(target, target, _ONE, left, right)
        for row in reversed(range(len(unknown))):
            known = (row + 1 + np.flatnonzero(filled[row, row + 1 :]))[::-1]
            target = unknown[row]
            self.steps.add(target, target, cell[row, row], cell[row, known], unknown[known])
