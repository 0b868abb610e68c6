"""Which of a model's definitions follow from which names."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.data import Dataset
from odecomp.language.model import Model


def covariates(model: Model, dataset: Dataset) -> dict[str, Floats]:
    """The inputs that never change within a subject, as (subject,)."""
    if not model.inputs:
        return {}
    pieces = dataset.pieces
    subject = dataset.segments.subject[pieces.segment]
    first = pieces.value[np.searchsorted(subject, np.arange(dataset.subjects))]
    steady = ((pieces.value == first[subject]) & (pieces.slope == 0)).all(axis=0)
    return {name: first[:, i] for i, name in enumerate(model.inputs) if steady[i]}


def definitions_in(model: Model, names: Collection[str]) -> dict[str, sympy.Expr]:
    """The definitions that use only these names."""
    return {
        name: expression
        for name, expression in model.definitions.items()
        if all(symbol.name in names for symbol in expression.free_symbols)
    }


def using(definitions: Mapping[str, sympy.Expr], names: Collection[str]) -> dict[str, sympy.Expr]:
    return {
        name: expression
        for name, expression in definitions.items()
        if any(symbol.name in names for symbol in expression.free_symbols)
    }


def shared_definitions(
    model: Model, dataset: Dataset, names: Collection[str], others: Collection[str] = ()
) -> tuple[dict[str, sympy.Expr], dict[str, Any]]:
    """Those that use the `names`, and else only the `others` and inputs that are the same on every
    row; and those inputs."""
    if not model.declared.definitions:
        return {}, {}
    inputs = {name: x[0] for name, x in covariates(model, dataset).items() if (x == x[0]).all()}
    return using(definitions_in(model.declared, {*inputs, *names, *others}), names), inputs
