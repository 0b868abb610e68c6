"""`vary` statements, and the priors on the variation between subjects."""

from dataclasses import replace
from typing import cast

import numpy as np

from odecomp.errors import ModelError, did_you_mean
from odecomp.language.expressions import Builder
from odecomp.language.model import Block, Scale, Wishart
from odecomp.language.priors import arguments_of
from odecomp.language.slips import require_parameter
from odecomp.language.statements import Statement, Statements
from odecomp.language.syntax import Node


def is_wishart(statement: Statement) -> bool:
    is_joint = len(statement.arguments) > 1 or statement.value.text == "wishart"
    return statement.label == "precision" and is_joint


def blocks(statements: Statements, builder: Builder) -> tuple[Block, ...]:
    found, varied = [], set()
    for items in statements.variations:
        for name, _ in items:
            require_parameter(name, builder.names, "vary", implied_noise=False)
            if name.text in varied:
                cure = "Name it in one vary statement, with those that it is correlated with."
                raise ModelError(f"{name.text!r} varies twice", name.place, cure)
            varied.add(name.text)
        scales = tuple(cast(Scale, scale) for _, scale in items)
        found.append(Block(tuple(name.text for name, _ in items), scales))
    spreads = [s for s in statements.labelled_priors if s.label != "adhesion"]
    _check_one_prior_each(spreads, varied)
    for statement in filter(is_wishart, spreads):
        index = next(i for i, block in enumerate(found) if statement.name in block.names)
        found[index] = replace(found[index], wishart=_wishart(statement, found[index], builder))
    return tuple(found)


def _check_one_prior_each(spreads: list[Statement], varied: set[str]) -> None:
    seen = set()
    for name in (name for statement in spreads for name in statement.arguments):
        if name.text not in varied:
            cure = did_you_mean(name.text, varied) or f"Add 'vary log({name.text})'."
            raise ModelError(f"{name.text!r} does not vary between subjects", name.place, cure)
        if name.text in seen:
            message = f"the variation of {name.text!r} has a second prior"
            raise ModelError(message, name.place, "Keep one: on its sd or on its precision.")
        seen.add(name.text)


def _wishart(statement: Statement, block: Block, builder: Builder) -> Wishart:
    call, written = statement.value, [name.text for name in statement.arguments]
    usage = f"Write precision({', '.join(block.names)}) ~ wishart(df, [[…], […]])."
    if set(written) != set(block.names):
        message = "a joint prior must name exactly the parameters of one vary statement"
        raise ModelError(message, statement.target.place, usage)
    if call.text != "wishart":
        raise ModelError("the prior of a precision matrix must be a wishart", call.place, usage)
    arguments, size = arguments_of(call, ("df", "scale")), len(written)
    df = float(builder.constant(arguments["df"], "the df of a wishart"))
    if df <= size - 1:
        raise ModelError(f"the df of this wishart must be above {size - 1}", arguments["df"].place)
    order = [written.index(name) for name in block.names]
    scale = _scale_matrix(arguments["scale"], size, builder)[np.ix_(order, order)]
    return Wishart(df, tuple(map(tuple, scale.tolist())))


def _scale_matrix(node: Node, size: int, builder: Builder) -> np.ndarray:
    if any(part.kind != "array" or len(part.children) != size for part in (node, *node.children)):
        message = f"the scale must be a {size} by {size} matrix"
        raise ModelError(message, node.place, "Write it row by row, as in [[1, 0], [0, 1]].")
    rows = [[builder.constant(cell, "a scale") for cell in row.children] for row in node.children]
    matrix = np.array(rows, dtype=float)
    if not np.allclose(matrix, matrix.T, rtol=1e-12, atol=0):
        raise ModelError("the scale matrix must be symmetric", node.place)
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise ModelError("the scale matrix must be positive definite", node.place) from None
    return matrix
