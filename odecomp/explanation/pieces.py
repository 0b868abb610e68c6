"""The derivation as sympy objects."""

import os
from dataclasses import dataclass

import sympy

from odecomp.compiler.symbolic import Weights, symbolic_penalty
from odecomp.language import Model, compile
from odecomp.language.model import TIME

#: The integrals, under names that no parameter can have. T is the length of the time range.
P11, P10, P01, P00, p1, p0, T = map(sympy.Symbol, ("P¹¹", "P¹⁰", "P⁰¹", "P⁰⁰", "p¹", "p⁰", "∫dt"))


@dataclass(frozen=True)
class Quadratic:
    """c'Rc + 2c'r + l. Each entry of R and r is a block, linear in the symbols of the integrals."""

    R: sympy.ImmutableMatrix
    r: sympy.ImmutableMatrix
    l: sympy.Expr


@dataclass(frozen=True)
class Pieces(Quadratic):
    """A model's whole penalty, and what it is made of.

    A factor that changes with time belongs under the integral that it multiplies. In a nonlinear
    model, a state's plain symbol stands for the current curve.
    """

    A: sympy.ImmutableMatrix
    b: sympy.ImmutableMatrix
    #: Each L_j, with the splines as functions of `t`.
    operators: tuple[sympy.Expr, ...]
    #: Each PEN_j, which has no adhesion.
    equations: tuple[Quadratic, ...]
    gamma: tuple[sympy.Symbol, ...]
    #: The symbols P11, P10, P01, P00, p1, p0 and T, by those names.
    integrals: dict[str, sympy.Symbol]


def pieces(model: Model | str | os.PathLike[str]) -> Pieces:
    """What `explain` prints, to compute with."""
    model = compile(model)
    penalty, size = symbolic_penalty(model, clipped=False), len(model.states)
    curves = [sympy.Function(state)(TIME) for state in model.states]
    operators = (
        x.diff(TIME) - sympy.Add(*(a * curves[k] for k, a in row.items())) - b
        for x, row, b in zip(curves, penalty.rows, penalty.b, strict=True)
    )
    return Pieces(
        **vars(_quadratic(penalty.weights, size)),
        A=model.A,
        b=model.b,
        operators=tuple(operators),
        equations=tuple(_quadratic(penalty.equation_weights(j), size) for j in range(size)),
        gamma=penalty.gamma,
        integrals={"P11": P11, "P10": P10, "P01": P01, "P00": P00, "p1": p1, "p0": p0, "T": T},
    )


def _quadratic(weights: Weights, size: int) -> Quadratic:
    R: dict[tuple[int, int], sympy.Expr] = {}
    for by_block, P in (
        (weights.P11, P11),
        (weights.P10, P10),
        (weights.P01, P01),
        (weights.P00, P00),
    ):
        for block, weight in by_block.items():
            R[block] = R.get(block, 0) + weight * P
    r = [weights.p1.get(k, 0) * p1 + weights.p0.get(k, 0) * p0 for k in range(size)]
    return Quadratic(
        sympy.ImmutableMatrix.from_dok(size, size, R), sympy.ImmutableMatrix(r), weights.l * T
    )
