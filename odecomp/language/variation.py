"""`vary` statements, and the priors and numbers that are given for the variation."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import cast, get_args

import numpy as np

from odecomp.errors import ModelError, did_you_mean
from odecomp.language.expressions import Builder
from odecomp.language.model import RANGES, Block, Scale, Wishart
from odecomp.language.names import Names
from odecomp.language.priors import arguments_of
from odecomp.language.slips import require_parameter
from odecomp.language.statements import Statement, Statements
from odecomp.language.syntax import Node
from odecomp.parameters import parts_of, sd_name, within_name


def is_wishart(statement: Statement) -> bool:
    is_joint = len(statement.arguments) > 1 or statement.value.text == "wishart"
    return statement.label == "precision" and is_joint


def blocks(statements: Statements, builder: Builder) -> tuple[Block, ...]:
    """As written, whatever is fixed."""
    found, varied = [], set()
    for variation in statements.variations:
        by, names = _column(variation.by, builder.names) if variation.by else None, []
        for name, _ in variation.items:
            require_parameter(name, builder.names, "vary", implied_noise=False)
            names.append(within_name(name.text, by))
            if names[-1] in varied:
                cure = "Name it in one vary statement, with those that it is correlated with."
                raise ModelError(f"{name.text!r} varies twice", name.place, cure)
            varied.add(names[-1])
        scales = tuple(cast(Scale, scale) for _, scale in variation.items)
        found.append(Block(tuple(names), scales, by=by))
    spreads = [s for s in statements.labelled_priors if s.label != "adhesion"]
    _check_one_statement_each(spreads, _fixed_spreads(statements), varied)
    for statement in filter(is_wishart, spreads):
        index = next(i for i, block in enumerate(found) if statement.name in block.names)
        found[index] = replace(found[index], wishart=_wishart(statement, found[index], builder))
    return tuple(found)


def scales_in(written: tuple[Block, ...]) -> dict[str, Scale]:
    """A parameter that varies on several scales has the one that allows it least."""
    pairs = [pair for block in written for pair in zip(block.parameters, block.scales, strict=True)]
    return dict(sorted(pairs, key=lambda pair: get_args(Scale).index(pair[1])))


def fixed_values(
    statements: Statements, builder: Builder, scales: Mapping[str, Scale]
) -> dict[str, float]:
    """The medians and the spreads that are given as numbers."""
    fixed = {}
    for name, statement in builder.names.medians.items():
        fixed[name] = float(builder.constant(statement.value, "a median"))
        low, high = RANGES[scales[name]]
        if not low < fixed[name] < high:
            allowed = "above 0" if scales[name] == "log" else "between 0 and 1"
            message = f"{name} varies on the {scales[name]} scale, so its median must be {allowed}"
            raise ModelError(message, statement.value.place, f"Change it, or write 'vary {name}'.")
        if prior := builder.names.priors.get(name):
            message = f"the median of {name!r} is fixed, so it takes no prior"
            raise ModelError(message, prior.target.place, "Keep the number or the prior.")
    for statement in _fixed_spreads(statements):
        name = sd_name(statement.name)
        fixed[name] = float(builder.constant(statement.value, name))
        if fixed[name] < 0:
            raise ModelError(f"{name} cannot be negative", statement.value.place)
    return fixed


def without_constants(written: tuple[Block, ...], fixed: Mapping[str, float]) -> tuple[Block, ...]:
    """A parameter whose spread is fixed at 0 has no effects, and so no correlations."""
    found = []
    for block in written:
        varies = [fixed.get(sd_name(name)) != 0 for name in block.names]
        if names := tuple(compress(block.names, varies)):
            found.append(replace(block, names=names, scales=tuple(compress(block.scales, varies))))
    return tuple(found)


def _fixed_spreads(statements: Statements) -> list[Statement]:
    return [statement for statement in statements.settings if statement.label == "sd"]


def _column(by: Node, names: Names) -> str:
    role = names.role(by.text) or ("a parameter" if by.text in names.parameters else "")
    role = role or ("an observation" if by.text in names.observations else "")
    if role not in ("", "an input"):
        cure = "Name the data's column of occasions."
        if role == "a parameter":
            cure = f"To use the column's numbers in the model too, add 'input hold({by.text})'."
        raise ModelError(f"'by' needs a column, but {by.text!r} is {role}", by.place, cure)
    return by.text


def _check_one_statement_each(
    priors: list[Statement], fixed: list[Statement], varied: set[str]
) -> None:
    seen = set()
    numbers = [statement.target for statement in fixed]
    for name in (*numbers, *(name for statement in priors for name in statement.arguments)):
        if name.text not in varied:
            raise _not_varied(name, varied)
        if name.text in seen and any(name.text == other.text for other in numbers):
            message = f"{sd_name(name.text)} is fixed already"
            raise ModelError(message, name.place, "Give it one number or one prior.")
        if name.text in seen:
            message = f"the variation of {name.text!r} has a second prior"
            raise ModelError(message, name.place, "Keep one: on its sd or on its precision.")
        seen.add(name.text)


def _not_varied(name: Node, varied: set[str]) -> ModelError:
    parameter, column = parts_of(name.text)
    among, by = (f"the occasions of {column}", f" by {column}") if column else ("subjects", "")
    others = sorted(other for other in varied if parts_of(other)[0] == parameter)
    cure = f"Did you mean {others[0]!r}?" if others else did_you_mean(name.text, varied)
    message = f"{parameter!r} does not vary between {among}"
    return ModelError(message, name.place, cure or f"Add 'vary log({parameter}){by}'.")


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
