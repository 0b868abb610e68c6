"""A numba number type that holds eight floats and computes on all of them at once.

Bands and blocks are too narrow for vector instructions, but proposals, starts and finite
differences come in batches. Code that uses `Lanes` reads like scalar code and serves eight
parameter sets; LLVM maps it to whatever vector width the processor has. A comparison gives 1.0 or
0.0 in each lane. `Cells` is a bare pointer to such values, with no bounds checks.

The functions here exist only inside jitted code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)
_ALL_FIRST = ir.Constant(ir.VectorType(_INDEX, WIDTH), None)
_FUSE = ("contract",)


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


class CellsType(types.Type):
    def __init__(self) -> None:
        super().__init__("Cells")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


@register_model(CellsType)
class _CellsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR.as_pointer())


Lanes, Cells = LanesType(), CellsType()
#: Stands for Lanes or a plain number, which is then repeated in every lane.
_VALUE = (LanesType, types.Number, types.Boolean)


def _convert(context: Any, builder: Any, wanted: Any, kind: Any, value: Any) -> Any:
    if wanted is types.Integer:
        return context.cast(builder, value, kind, types.intp)
    if wanted is not _VALUE or kind == Lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), scalar, _INDEX(0))
    return builder.shuffle_vector(first, first, _ALL_FIRST)


def _define(name: Any, arguments: tuple[Any, ...], result: Any, emit: Callable[..., Any]) -> Any:
    """Teach numba the operator or new function `name`, as `emit(builder, *values)`."""

    def function(*_: Any) -> Any:
        raise TypeError(f"lanes.{name} can only be called from jitted code")

    key = function if isinstance(name, str) else name

    def typed(*kinds: Any) -> Any:
        ours = key is function or any(kind in (Lanes, Cells) for kind in kinds)
        return result if ours and all(map(isinstance, kinds, arguments)) else None

    by_arity: list[Any] = [
        lambda a: typed(a),
        lambda a, b: typed(a, b),
        lambda a, b, c: typed(a, b, c),
    ]
    type_callable(key)(lambda _: by_arity[len(arguments) - 1])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        triples = zip(arguments, signature.args, values, strict=True)
        emitted = emit(builder, *(_convert(context, builder, *triple) for triple in triples))
        return context.get_dummy_value() if result == types.none else emitted

    patterns: list[tuple[Any, ...]] = [()]
    for wanted in arguments:
        options = wanted if isinstance(wanted, tuple) else (wanted,)
        patterns = [(*pattern, option) for pattern in patterns for option in options]
    for pattern in patterns:
        if key is function or LanesType in pattern or CellsType in pattern:
            lower_builtin(key, *pattern)(lower)
    return key


def _llvm(name: str, result: Any = _VECTOR) -> Callable[..., Any]:
    def emit(builder: Any, *values: Any) -> Any:
        kind = ir.FunctionType(result, [value.type for value in values])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, values)

    return emit


def _arithmetic(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=_FUSE)


def _compare(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(sign, a, b), _VECTOR)


def _choose(sign: str) -> Callable[..., Any]:
    # Written so that a NaN in the first argument comes through, and one in the second does not.
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


def _where(builder: Any, condition: Any, yes: Any, no: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, _VECTOR(None)), yes, no)


def _each(name: str) -> Callable[..., Any]:
    """A function of the C library that LLVM lacks, lane by lane."""

    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
        function = cgutils.get_or_insert_function(builder.module, kind, name)
        for lane in map(_INDEX, range(WIDTH)):
            result = builder.call(function, [builder.extract_element(value, lane)])
            value = builder.insert_element(value, result, lane)
        return value

    return emit


def _whole_power(builder: Any, base: Any, exponent: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR, _INDEX])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.powi.v{WIDTH}f64.i32")
    return builder.call(function, [base, builder.trunc(exponent, _INDEX)])


def _call(builder: Any, address: Any, task: Any, memory: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [task.type, memory.type])
    builder.call(builder.inttoptr(address, kind.as_pointer()), [task, memory])


def straight_line(emit: Callable[[Any, Any], None]) -> Any:
    """A function of cells whose body is what `emit(builder, pointer)` writes in LLVM's language."""
    return _define("straight_line", (CellsType,), types.none, emit)


_ONE, _TWO = (_VALUE,), (_VALUE, _VALUE)
for _plain, _in_place, _name in (
    (operator.add, operator.iadd, "fadd"),
    (operator.sub, operator.isub, "fsub"),
    (operator.mul, operator.imul, "fmul"),
    (operator.truediv, operator.itruediv, "fdiv"),
):
    _define(_plain, _TWO, Lanes, _arithmetic(_name))
    _define(_in_place, _TWO, Lanes, _arithmetic(_name))
for _plain, _name in ((operator.gt, ">"), (operator.ge, ">="), (operator.eq, "==")):
    _define(_plain, _TWO, Lanes, _compare(_name))
_define(operator.lt, _TWO, Lanes, _compare("<"))
_define(operator.neg, _ONE, Lanes, lambda builder, value: builder.fneg(value))
_define(operator.pow, (LanesType, types.Integer), Lanes, _whole_power)
_define(operator.add, (CellsType, types.Integer), Cells, lambda b, p, i: b.gep(p, [i]))
_define(
    operator.getitem,
    (CellsType, types.Integer),
    Lanes,
    lambda builder, memory, i: builder.load(builder.gep(memory, [i]), align=8),
)
_define(
    operator.setitem,
    (CellsType, types.Integer, _VALUE),
    types.none,
    lambda builder, memory, i, value: builder.store(value, builder.gep(memory, [i]), align=8),
)

#: cells(array): the memory of a C-contiguous float64 array whose last axis is the lanes.
cells = _define(
    "cells",
    (types.Array,),
    Cells,
    lambda builder, array: builder.bitcast(builder.extract_value(array, 4), _VECTOR.as_pointer()),
)
#: call(address, task, cells): run a compiled C function, such as a model's kernel.
call = _define("call", (types.Integer, types.Integer, CellsType), types.none, _call)
#: The first lane, in every lane.
first = _define(
    "first", _ONE, Lanes, lambda builder, value: builder.shuffle_vector(value, value, _ALL_FIRST)
)
full = _define("full", _ONE, Lanes, lambda _, value: value)
where = _define("where", (_VALUE, _VALUE, _VALUE), Lanes, _where)
maximum = _define("maximum", _TWO, Lanes, _choose(">"))
minimum = _define("minimum", _TWO, Lanes, _choose("<"))
power = _define("power", _TWO, Lanes, _llvm("pow"))
#: The greatest of the lanes that are not NaN, as a plain float.
largest = _define("largest", _ONE, types.float64, _llvm("vector.reduce.fmax", ir.DoubleType()))
abs = _define("abs", _ONE, Lanes, _llvm("fabs"))
sqrt, exp, log, sin, cos = (
    _define(name, _ONE, Lanes, _llvm(name)) for name in ("sqrt", "exp", "log", "sin", "cos")
)
tan, tanh, erfc, lgamma = (
    _define(name, _ONE, Lanes, _each(name)) for name in ("tan", "tanh", "erfc", "lgamma")
)
