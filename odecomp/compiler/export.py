"""The symbolic penalty as one standalone Python file. Its fixed parts are in exported.py.jinja."""

import os
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from itertools import accumulate
from pathlib import Path

import jinja2
import sympy

from odecomp.arrays import Floats
from odecomp.compiler import literals
from odecomp.compiler.printer import Printer
from odecomp.compiler.symbolic import SymbolicPenalty, symbolic_penalty
from odecomp.files import replacing
from odecomp.language import Model, compile
from odecomp.language.functions import Absolute, Comparison, Maximum, Minimum
from odecomp.language.model import TIME
from odecomp.numerics.splines import DEFAULT_ORDER, Knots, breakpoints, checked_order
from odecomp.version import __version__

# What the body of `_coefficients` refers to, besides the model's own names.
_TAKEN = {"t", "theta", "inputs", "functions", "curve", "work", "np", "float"}
_TAKEN |= {"D", "SIZE", "ORDER", "GAP", "PADDED_KNOTS", "FUNCTION_KNOTS"}


@dataclass(frozen=True)
class _Needs:
    """What A and b depend on, besides parameters and time."""

    inputs: list[str]
    functions: list[str]
    states: list[str]
    #: For each comparison, min, max and abs that can flip, the quantity whose sign decides it.
    gaps: list[sympy.Expr]


def export(
    model: Model | str | os.PathLike[str],
    path: str | os.PathLike[str],
    knots: Knots,
    order: int = DEFAULT_ORDER,
) -> Path:
    """Write the model's penalty as a Python module that imports only numpy and numba.

    `knots` is a list of breakpoints, or a count of them spread over one unit of time from the
    start. `order` is the degree plus one. An existing file is replaced whole or not at all.
    """
    source = export_source(model, knots, order)
    with replacing(path) as scratch:
        scratch.write_bytes(source.encode())
    return Path(path)


def export_source(
    model: Model | str | os.PathLike[str], knots: Knots, order: int = DEFAULT_ORDER
) -> str:
    """The text that `export` writes."""
    model = compile(model)
    start = model.start or 0.0
    points, order = breakpoints(knots, start, start + 1), checked_order(order)
    penalty = symbolic_penalty(model)
    needs = _needs(model, penalty)
    arguments = {"inputs": needs.inputs, "functions": needs.functions, "curve": needs.states}
    orders = [model.functions[name].order for name in needs.functions]
    return _template().render(
        arguments,
        version=__version__,
        constant=penalty.is_constant,
        extra="".join(f", {argument}" for argument, names in arguments.items() if names),
        interpolations={model.inputs[name].interpolation for name in needs.inputs},
        switches=len(needs.gaps),
        work_width=max(len(model.states), len(needs.gaps), order, *orders),
        constants="\n".join(_constants(model, penalty, needs, points, order)),
        coefficients=_coefficients(model, penalty, needs),
    )


@cache
def _template() -> jinja2.Template:
    text = files("odecomp.compiler").joinpath("exported.py.jinja").read_text(encoding="utf-8")
    return jinja2.Template(
        text, trim_blocks=True, keep_trailing_newline=True, undefined=jinja2.StrictUndefined
    )


def _needs(model: Model, penalty: SymbolicPenalty) -> _Needs:
    used = {symbol.name for symbol in penalty.free_symbols}
    kinks = {k for e in penalty.rhs for k in e.atoms(Comparison, Maximum, Minimum, Absolute)}
    gaps = {k.args[0] if isinstance(k, Absolute) else k.args[0] - k.args[1] for k in kinks}
    moving = [g for g in gaps if g.free_symbols & penalty.moving]
    return _Needs(
        [name for name in model.inputs if name in used],
        [name for name in model.functions if name in used],
        [name for name in model.states if name in used],
        sorted(
            (gap for gap in moving if gap.free_symbols <= penalty.free_symbols),
            key=sympy.default_sort_key,
        ),
    )


def _function_sizes(model: Model, names: list[str]) -> list[int]:
    return [model.functions[name].knots + model.functions[name].order - 2 for name in names]


def _constants(
    model: Model, penalty: SymbolicPenalty, needs: _Needs, points: Floats, order: int
) -> list[str]:
    tuples = {
        "STATES": map(literals.string, model.states),
        "PARAMETERS": map(literals.string, model.parameters),
    }
    if needs.inputs:
        tuples["INPUTS"] = map(literals.string, needs.inputs)
    if needs.functions:
        tuples["FUNCTIONS"] = map(literals.string, needs.functions)
        tuples["FUNCTION_SIZES"] = map(str, _function_sizes(model, needs.functions))
        tuples["FUNCTION_ORDERS"] = map(str, (model.functions[f].order for f in needs.functions))
    return [
        f"MODEL = {literals.long_string(model.text)}",
        *(literals.sequence(f"{name} = (", items, ")") for name, items in tuples.items()),
        f"ORDER = {order}",
        literals.sequence("KNOTS = np.array([", map(repr, points.tolist()), "])"),
        "# The pairs of states that share an equation. The other blocks of R are zero.",
        literals.sequence("BLOCKS = np.array([", map(str, penalty.blocks), "])"),
    ]


def _coefficients(model: Model, penalty: SymbolicPenalty, needs: _Needs) -> list[str]:
    """The body of the generated `_coefficients`."""
    values = {f"work[{j}, {k}]": a for j, k, a in penalty.entries}
    values |= {f"work[D, {j}]": b for j, b in enumerate(penalty.b) if b != 0}
    values |= {f"work[GAP, {i}]": gap for i, gap in enumerate(needs.gaps)}
    sources = _sources(model, penalty, needs)
    variables = literals.variables(sources, _TAKEN)
    printer = Printer({TIME: "t"} | {sympy.Symbol(n): v for n, v in variables.items()})
    prefix = "common"
    while any(variable.startswith(prefix) for variable in variables.values()):
        prefix += "_"
    lines = [f"{variables[name]} = {source}" for name, source in sources.items()]
    lines += printer.assignments(list(values), list(values.values()), prefix)
    return [literals.statement(line) for line in lines]


def _sources(model: Model, penalty: SymbolicPenalty, needs: _Needs) -> dict[str, str]:
    """The code that gives each name its value."""
    sources = {
        name: f"float(theta[{i}])"
        for i, name in enumerate(model.parameters)
        if sympy.Symbol(name) in penalty.free_symbols
    }
    for column, name in enumerate(needs.inputs, 1):
        sources[name] = f"_{model.inputs[name].interpolation}(inputs, {column}, t)"
    starts = accumulate(_function_sizes(model, needs.functions), initial=0)
    for i, (name, start) in enumerate(zip(needs.functions, starts, strict=False)):
        order = model.functions[name].order
        sources[name] = f"_spline(FUNCTION_KNOTS[{i}], {order}, functions, {start}, t, work)"
    for name in needs.states:
        start = model.states.index(name)
        sources[name] = f"_spline(PADDED_KNOTS, ORDER, curve, {start} * SIZE, t, work)"
    return sources
