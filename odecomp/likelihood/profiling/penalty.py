"""R, r and l on given knots, as the papers write them."""

from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse

from odecomp.arrays import Floats
from odecomp.compiler.kernel import kernel_of
from odecomp.compiler.printer import evaluate
from odecomp.data import switches
from odecomp.errors import ModelError, did_you_mean
from odecomp.language import Model, compile
from odecomp.language.model import TIME
from odecomp.likelihood.profiling.assemble import Basis, assemble_alone
from odecomp.likelihood.profiling.mesh import penalty_blocks
from odecomp.numerics.lanes import WIDTH
from odecomp.numerics.splines import (
    DEFAULT_ORDER,
    Knots,
    breakpoints,
    checked_order,
    knot_vector,
    local_basis,
    quadrature,
)
from odecomp.solver.program import OutputTimes
from odecomp.solver.solver import program_of


class Penalty:
    """`R, r, l = penalty(values, gamma)`, for c'Rc + 2c'r + l with c stacked state by state."""

    def __init__(self, model: Model, knots: Floats, order: int) -> None:
        self.model, self.knots, self.order = model, knots, order
        #: The number of basis functions of each state.
        self.size = len(knots) + order - 2
        self._kernel, self._program = kernel_of(model), program_of(model, {})
        constant = self._kernel.linear and not (self._kernel.timed or self._program.inputs)
        self._count = order if constant else max(2 * order + 2, 14)
        self._plain = self._quadrature(np.empty(0))
        self._needed = {symbol.name for rhs in model.rhs for symbol in rhs.free_symbols}

    def __call__(
        self,
        values: Mapping[str, float | Callable[[float], float]],
        gamma: float | Sequence[float] = 1.0,
        curve: Floats | None = None,
    ) -> tuple[sparse.csr_array, Floats, float]:
        """Inputs and unknown functions are numbers or callables in `values`.

        A nonlinear model is linearised at the spline with the coefficients `curve`.
        """
        d, kernel, flips = len(self.model.states), self._kernel, self._flips(values)
        times, basis = self._quadrature(flips) if len(flips) else self._plain
        c = self._curve(curve)
        if np.shape(gamma) not in ((), (d,)):
            raise ModelError(f"gamma needs one number for each of the {d} states")
        known = [self._value(values, name) for name in (*self.model.inputs, *self.model.functions)]
        inputs = np.empty((len(times), len(known)))
        for column, value in zip(inputs.T, known, strict=True):
            column[:] = [value(time) for time in times] if callable(value) else value
        slots = [self._value(values, name) for name in kernel.slots]
        band, gradient = np.zeros((len(c), self.order * d, WIDTH)), np.zeros((len(c), WIDTH))
        penalty = assemble_alone(
            self._program,
            penalty_blocks(d, kernel.entries),
            OutputTimes(np.array([0, len(times)]), times, basis.lead, inputs),
            basis,
            _lanes(slots)[None, None],
            _lanes(np.broadcast_to(gamma, d)),
            np.full(d, np.inf),
            _lanes(c),
            np.empty((kernel.slots_at + len(slots) + 3 * d, WIDTH)),
            band,
            gradient,
            np.zeros((2, len(times), d, WIDTH)),
        )
        if not np.isfinite(penalty):
            raise ModelError("the equations are undefined at these values, so there is no penalty")
        by_state = np.arange(len(c)).reshape(self.size, d).T.ravel()
        R, c = _symmetric(band[:, :, 0], np.argsort(by_state)), c[by_state]
        r = gradient[by_state, 0] - R @ c
        return R, r, float(penalty - c @ (R @ c + 2 * r))

    def _quadrature(self, flips: Floats) -> tuple[Floats, Basis]:
        cuts = np.union1d(self.knots, flips[(flips > self.knots[0]) & (flips < self.knots[-1])])
        times, weights = (part.ravel() for part in quadrature(cuts[:-1], cuts[1:], self._count))
        lead = np.repeat(np.searchsorted(self.knots, cuts[:-1], "right") - 1, self._count)
        basis = local_basis(knot_vector(self.knots, self.order), lead, times, self.order)
        return times, Basis(lead, *basis, weights)

    def _flips(self, values: Mapping[str, Any]) -> Floats:
        """The times at which a comparison, min, max or abs that is linear in `t` switches."""
        flips = []
        for gap, slope, *_ in switches(self.model):
            named = {s.name: self._value(values, s.name) for s in gap.free_symbols - {TIME}}
            if not any(map(callable, named.values())):
                at_zero, rate = evaluate((gap, slope), {**named, TIME.name: 0.0})
                flips += [-at_zero / rate] if rate else []
        return np.array(flips, float)

    def _value(self, values: Mapping[str, Any], name: str) -> Any:
        if name in self._needed and name not in values:
            raise ModelError(f"values has no {name!r}", None, did_you_mean(name, values))
        return values[name] if name in self._needed else 0.0

    def _curve(self, curve: Floats | None) -> Floats:
        size = self.size * len(self.model.states)
        if self._kernel.linear:
            return np.zeros(size)
        if curve is None or np.size(curve) != size:
            raise ModelError(
                f"this model is nonlinear: pass curve=, the {size} spline coefficients, state by "
                "state, at which to linearise it"
            )
        return np.asarray(curve, float).reshape(-1, self.size).T.ravel()


def _lanes(values: Any) -> Floats:
    return np.repeat(np.asarray(values, float)[:, None], WIDTH, axis=1)


def _symmetric(band: Floats, position: Any) -> sparse.csr_array:
    row, offset = np.nonzero(band)
    column, values = row - (band.shape[1] - 1) + offset, band[row, offset]
    shape = len(band), len(band)
    where = position[row], position[column]
    half = sparse.csr_array((np.where(row == column, values / 2, values), where), shape)
    return (half + half.T).tocsr()


def penalty(
    model: Model | str | PathLike[str], knots: Knots, order: int = DEFAULT_ORDER
) -> Penalty:
    """The model's spline penalty on these breakpoints. A count spreads them from 0 to 1."""
    model = compile(model)
    start = (model.start or 0.0) if isinstance(knots, Integral) else 0.0
    return Penalty(model, breakpoints(knots, start, start + 1), checked_order(order))
