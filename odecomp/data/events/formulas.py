"""Model expressions at fixed moments of the data, for any parameter values."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Floats, Ints
from odecomp.compiler.printer import evaluate
from odecomp.language.model import TIME, Model


def names_in(expressions: Iterable[sympy.Expr]) -> set[str]:
    return {symbol.name for expression in expressions for symbol in expression.free_symbols}


def deciding_inputs(model: Model) -> set[str]:
    """The inputs of the equations and the initial values, on which the curves depend."""
    starts = [getattr(value, "arguments", (value,)) for value in model.initial.values()]
    return names_in([*model.rhs, *chain(*starts)]) & set(model.inputs)


class Formulas:
    """Expressions in parameters, inputs and `t`. The arrays have an entry for each moment."""

    def __init__(
        self,
        model: Model,
        expressions: tuple[sympy.Expr, ...],
        subject: Ints,
        time: Floats,
        inputs: Floats,
    ) -> None:
        names = names_in(expressions)
        self.parameters = [name for name in model.parameters if name in names]
        self._expressions, self._subject = expressions, subject
        self._known = {name: inputs[:, i, None] for i, name in enumerate(model.inputs)}
        self._known[TIME.name] = time[:, None]

    def __call__(self, values: Mapping[str, Any]) -> tuple[Floats, ...]:
        """From values that broadcast to (subject, batch), results that do to (moment, batch)."""
        named = dict(self._known)
        for name in self.parameters:
            value = np.asarray(values[name])
            named[name] = value[self._subject] if value.ndim == 2 and len(value) > 1 else value
        return evaluate(self._expressions, named)
