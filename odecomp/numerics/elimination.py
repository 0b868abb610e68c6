"""Sparse Gaussian elimination with a fixed pattern, planned once and run on lanes.

A plan is a list of steps on one block of cells. Each step is
    cells[target] = (cells[source] - sum of cells[a] * cells[b]) * cells[factor],
or the reciprocal of the bracket if `factor` is RECIPROCAL.
"""

from typing import Any

import numpy as np
from llvmlite import ir

from odecomp.arrays import Bools, Floats, Ints
from odecomp.numerics import lanes
from odecomp.numerics.jit import inner

RECIPROCAL = -1


class Plan:
    """Collects steps, in phases. A row of `steps` is (target, source, factor, end of its pairs)."""

    def __init__(self) -> None:
        self._steps: list[tuple[int, int, int, Ints]] = [(0, 0, 0, np.empty((2, 0), np.int32))]
        self._phase: list[tuple[int, tuple[int, int, int, Ints]]] = []
        self._depth: dict[int, int] = {}

    def add(self, target: int, source: int, factor: int, left: Any, right: Any) -> None:
        """Within a phase, a cell must not be written after another step has read it."""
        pairs = np.array([left, right], np.int32)
        read = [source, factor, *pairs.ravel().tolist()]
        depth = self._depth[target] = 1 + max(self._depth.get(cell, 0) for cell in read)
        self._phase.append((depth, (target, source, factor, pairs)))

    def end_phase(self) -> int:
        """Returns the number of steps so far. Steps that wait for the same depth of results are
        put side by side, where the processor can overlap them."""
        self._steps += [step for _, step in sorted(self._phase, key=lambda item: item[0])]
        self._phase, self._depth = [], {}
        return len(self._steps)

    def arrays(self) -> tuple[Ints, Ints]:
        self.end_phase()
        ends = np.cumsum([pairs.shape[1] for *_, pairs in self._steps])
        steps = np.column_stack([[step[:3] for step in self._steps], ends]).astype(np.int32)
        return steps, np.concatenate([pairs.T for *_, pairs in self._steps]).copy(order="C")


def with_fill(pattern: Bools) -> Bools:
    """The pattern of L + U, with no pivoting."""
    filled = pattern.copy()
    for k in range(len(filled)):
        below = k + 1 + np.flatnonzero(filled[k + 1 :, k])
        filled[below, k + 1 :] |= filled[k, k + 1 :]
    return filled


def coupled_groups(pattern: Bools) -> list[Ints]:
    """The strongly connected groups of unknowns, each after those that it depends on.

    Within a group the least connected come first, so that a hub causes no fill.
    """
    reach = pattern | np.eye(len(pattern), dtype=bool)
    for k in range(len(pattern)):
        reach |= np.outer(reach[:, k], reach[k])
    leader = (reach & reach.T).argmax(axis=1)
    degree = (pattern | pattern.T).sum(axis=1)
    groups = [np.flatnonzero(leader == k) for k in np.unique(leader)]
    groups.sort(key=lambda group: reach[group[0]].sum())
    return [group[np.argsort(degree[group], kind="stable")] for group in groups]


@inner
def run_plan(steps: Any, pairs: Any, start: int, stop: int, memory: Any) -> None:
    pair = np.uint64(steps[start - 1, 3])
    for step in range(np.uint64(start), np.uint64(stop)):
        value = memory[steps[step, 1]]
        end = np.uint64(steps[step, 3])
        while pair < end:
            value -= memory[pairs[pair, 0]] * memory[pairs[pair, 1]]
            pair += np.uint64(1)
        if steps[step, 2] == RECIPROCAL:
            memory[steps[step, 0]] = 1.0 / value
        else:
            memory[steps[step, 0]] = value * memory[steps[step, 2]]


def unrolled(steps: Ints, pairs: Ints, start: int, stop: int, constants: Floats) -> Any:
    """`run_plan` as straight-line code, for cells that begin with `constants`.

    A small plan spends most of its time reading its own indices. This has none to read.
    """

    def emit(builder: Any, memory: Any) -> None:
        kind, fuse = memory.type.pointee, ("contract",)
        known = {
            i: ir.Constant(kind, [value] * kind.count) for i, value in enumerate(constants.tolist())
        }

        def place(cell: int) -> Any:
            return builder.gep(memory, [ir.IntType(64)(cell)])

        def read(cell: int) -> Any:
            return known[cell] if cell in known else builder.load(place(cell), align=8)

        begins = steps[start - 1 : stop - 1, 3].tolist()
        for (target, source, factor, end), begin in zip(
            steps[start:stop].tolist(), begins, strict=True
        ):
            value = read(source)
            for a, b in pairs[begin:end].tolist():
                value = builder.fsub(value, builder.fmul(read(a), read(b), flags=fuse), flags=fuse)
            if factor == RECIPROCAL:
                value = builder.fdiv(ir.Constant(kind, [1.0] * kind.count), value)
            else:
                value = builder.fmul(value, read(factor))
            known[target] = value
            builder.store(value, place(target), align=8)

    return lanes.straight_line(emit)
