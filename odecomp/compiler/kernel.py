"""A model's own numba kernel: its expressions and their derivatives, at one moment.

The kernel is `kernel(task, r)`, where `r` is a block of lanes laid out as
    time | states | inputs | unknown functions | held values | outputs | slots,
and the slots are the parameters and then the initial values that the model leaves open.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sympy

from odecomp.compiler.printer import ClippedPower, Printer, clip_powers
from odecomp.compiler.symbolic import symbolic_penalty
from odecomp.language.functions import Comparison, tanh
from odecomp.language.model import TIME, Model, Prior
from odecomp.numerics.generated import compiled
from odecomp.version import __version__

START = 0  #: Outputs the initial values.
HOLD = 1  #: Computes what DYNAMICS needs of parameters and inputs alone.
DYNAMICS = 2  #: Outputs the right-hand sides, then the nonzero entries of A.
#: OBSERVE + 2 i outputs observation i's location and scale. The task after it outputs, from the
#: third cell on, the nonzero derivatives of the location and then of the scale by each state.
OBSERVE = 3


@dataclass(frozen=True)
class Kernel:
    compiled: Any
    slots: tuple[str, ...]
    #: The slots on which the curves depend. The others only say how they are observed.
    driving: frozenset[str]
    outputs_at: int
    slots_at: int
    #: (equation, state) of each nonzero entry of A, and the states that each entry holds.
    entries: tuple[tuple[int, int], ...]
    entry_states: tuple[frozenset[int], ...]
    #: A rough count of the multiplications in DYNAMICS.
    operations: int
    #: The equations are linear in the states.
    linear: bool
    #: The equations hold `t` or an unknown function.
    timed: bool
    #: A right-hand side jumps at times that only the curves, or a nonlinear equation, decide.
    jumpy: bool
    #: Every observation is Gaussian and linear in the states, with a scale free of them.
    gaussian: bool


@lru_cache(maxsize=128)
def kernel_of(model: Model) -> Kernel:
    penalty = symbolic_penalty(model)
    states = tuple(map(sympy.Symbol, model.states))
    moving = {TIME, *states, *map(sympy.Symbol, model.functions)}
    held: dict[sympy.Expr, sympy.Symbol] = {}
    dynamics = [_hold(e, moving, held) for e in (*penalty.rhs, *(a for *_, a in penalty.entries))]

    starts = [model.initial.get(state) for state in model.states]
    open_starts = {
        k: sympy.Symbol(model.initial_name(model.states[k]))
        for k, value in enumerate(starts)
        if value is None or isinstance(value, Prior)
    }
    before = [TIME, *states, *map(sympy.Symbol, (*model.inputs, *model.functions))]
    outputs_at = len(before) + len(held)
    slots_at = outputs_at + max(len(dynamics), 2 + 2 * len(states))
    slots = [*map(sympy.Symbol, model.parameters), *open_starts.values()]
    cell = {symbol: i for i, symbol in enumerate([*before, *held.values()])}
    cell |= {symbol: i for i, symbol in enumerate(slots, slots_at)}

    tasks = [
        {outputs_at + k: open_starts.get(k, value) for k, value in enumerate(starts)},
        {cell[symbol]: value for value, symbol in held.items()},
        dict(enumerate(dynamics, outputs_at)),
    ]
    gaussian = True
    for observation in model.observations:
        pair = [clip_powers(e, model.states) for e in (observation.location, observation.scale)]
        slopes = [e.diff(x) if x in e.free_symbols else 0 for e in pair for x in states]
        tasks.append(dict(enumerate(pair, outputs_at)))
        tasks.append({i: slope for i, slope in enumerate(slopes, outputs_at + 2) if slope != 0})
        gaussian &= observation.distribution.gaussian
        gaussian &= not pair[1].has(*states) and _is_linear(pair[:1], tasks[-1].values(), states)

    modifiers = [value for by_state in model.modifiers.values() for value in by_state.values()]
    driving = [*model.rhs, *tasks[START].values(), *modifiers]
    return Kernel(
        compiled=compiled(_source(tasks, cell)),
        slots=tuple(symbol.name for symbol in slots),
        driving=frozenset(symbol.name for e in driving for symbol in e.free_symbols),
        outputs_at=outputs_at,
        slots_at=slots_at,
        entries=tuple((j, k) for j, k, _ in penalty.entries),
        entry_states=tuple(
            frozenset(cell[x] - 1 for x in a.free_symbols.intersection(states))
            for *_, a in penalty.entries
        ),
        operations=_operations(dynamics),
        linear=_is_linear(penalty.rhs, (a for *_, a in penalty.entries), states),
        timed=any(e.free_symbols & moving.difference(states) for e in penalty.rhs),
        jumpy=any(_is_sudden(jump, moving) for e in penalty.rhs for jump in e.atoms(Comparison)),
        gaussian=gaussian,
    )


def _operations(expressions: list[sympy.Expr]) -> int:
    """A function of the C library, called lane by lane, costs about a hundred."""
    nodes = {node for e in expressions for node in sympy.preorder_traversal(e)}
    slow = (ClippedPower, sympy.exp, sympy.log, sympy.sin, sympy.cos, sympy.tan, tanh)
    return sum(100 if isinstance(node, slow) else len(node.args) for node in nodes)


def _is_sudden(jump: Comparison, moving: set[sympy.Symbol]) -> bool:
    gap = jump.args[0] - jump.args[1]
    return bool(gap.free_symbols & moving - {TIME}) or gap.diff(TIME).has(TIME)


def _is_linear(values: Any, slopes: Any, states: tuple[sympy.Symbol, ...]) -> bool:
    jumps = [jump for value in values for jump in value.atoms(Comparison)]
    return all(e.free_symbols.isdisjoint(states) for e in (*slopes, *jumps))


def _hold(
    expression: sympy.Expr, moving: set[sympy.Symbol], held: dict[sympy.Expr, sympy.Symbol]
) -> sympy.Expr:
    """Replace the largest parts with no `moving` symbol by symbols, which `held` collects."""
    if expression.is_Atom or expression.is_number:
        return expression
    if expression.free_symbols.isdisjoint(moving):
        return held.setdefault(expression, sympy.Dummy())
    parts = list(expression.args)
    if expression.is_Add or expression.is_Mul:
        still = [part for part in parts if part.free_symbols.isdisjoint(moving)]
        parts = [expression.func(*still), *(part for part in parts if part not in still)]
    return expression.func(*(_hold(part, moving, held) for part in parts))


def _source(tasks: list[dict[int, Any]], cell: dict[sympy.Symbol, int]) -> str:
    lines = [
        f'"""A model kernel generated by odecomp {__version__}."""',
        "",
        "from odecomp.numerics import lanes",
        "",
        "",
        "def kernel(task, r):",
    ]
    for number, task in enumerate(tasks):
        used = sorted({s for e in task.values() for s in e.free_symbols}, key=cell.__getitem__)
        names = {symbol: f"v{number}_{cell[symbol]}" for symbol in used}
        values = [e.xreplace({s: sympy.Symbol(names[s]) for s in used}) for e in task.values()]
        # Printed under neutral names, so that the text is the same in every process.
        printer = Printer({sympy.Symbol(name): name for name in names.values()}, "lanes")
        body = [f"{names[symbol]} = r[{cell[symbol]}]" for symbol in used]
        body += printer.assignments([f"r[{i}]" for i in task], values, f"s{number}_")
        lines += [f"    if task == {number}:", *(f"        {line}" for line in [*body, "return"])]
    return "\n".join([*lines, ""])
