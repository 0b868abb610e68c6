"""The language's comparisons and kinks as sympy functions.

sympy's own `Piecewise`, `Max` and `Abs` reason about complex numbers and are slow to build.
These stay as written, and their derivatives are made of each other.
"""

import math

import sympy


class Comparison(sympy.Function):
    """Worth 1 where it holds and 0 elsewhere."""

    nargs = 2
    operator = ""

    @classmethod
    def eval(cls, left: sympy.Expr, right: sympy.Expr) -> sympy.Expr | None:
        if left.is_number and right.is_number:
            return sympy.Integer(bool(sympy.Rel(float(left), float(right), cls.operator)))
        return None

    def _eval_derivative(self, _: sympy.Symbol) -> sympy.Expr:
        return sympy.S.Zero


class Greater(Comparison):
    operator = ">"


class AtLeast(Comparison):
    operator = ">="


class Equal(Comparison):
    operator = "=="


class Maximum(sympy.Function):
    nargs = 2

    @classmethod
    def eval(cls, left: sympy.Expr, right: sympy.Expr) -> sympy.Expr | None:
        return max(left, right, key=float) if left.is_number and right.is_number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        left, right = self.args
        return Greater(left, right) if argindex == 1 else AtLeast(right, left)


class Minimum(sympy.Function):
    nargs = 2

    @classmethod
    def eval(cls, left: sympy.Expr, right: sympy.Expr) -> sympy.Expr | None:
        return min(left, right, key=float) if left.is_number and right.is_number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        left, right = self.args
        return Greater(right, left) if argindex == 1 else AtLeast(left, right)


class Absolute(sympy.Function):
    nargs = 1

    @classmethod
    def eval(cls, value: sympy.Expr) -> sympy.Expr | None:
        return abs(value) if value.is_number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return Greater(self.args[0], 0) - Greater(0, self.args[0])


class tanh(sympy.Function):
    """sympy's own multiplies its argument out to ask if it is real, which can take for ever."""

    nargs = 1

    @classmethod
    def eval(cls, value: sympy.Expr) -> sympy.Expr | None:
        return sympy.Float(math.tanh(value)) if value.is_number else None

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return 1 - self**2


class Bracketed(sympy.Function):
    """Keeps sympy from rewriting (wt/70)^0.75 or 2*(a + b). Only in `Model.written`."""

    nargs = 1
