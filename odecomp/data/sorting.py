"""Sorting and searching within groups, with no loop over the groups."""

from collections.abc import Iterable

import numpy as np

from odecomp.arrays import Bools, Floats, Ints

_ROUNDING = 8 * np.finfo(float).eps


def pair(major: np.ndarray, minor: np.ndarray) -> np.ndarray:
    """Keys that sort by `major` and then `minor`, as complex numbers do."""
    keys = np.empty(minor.shape, complex)
    keys.real, keys.imag = major, minor
    return keys


def starts(*keys: np.ndarray) -> Bools:
    """Where a run of entries that agree in all the keys begins."""
    new = np.ones(len(keys[0]), bool)
    new[1:] = keys[0][1:] != keys[0][:-1]
    for key in keys[1:]:
        new[1:] |= key[1:] != key[:-1]
    return new


def ends(new: Bools) -> Bools:
    """Where the runs end that begin at `new`."""
    return np.concatenate([new[1:], new[:1]])


def numbered(new: Bools) -> Ints:
    """For each entry, the number from 0 of the run that it is in."""
    numbers = new.astype(np.int64)
    numbers[:1] = 0
    return np.cumsum(numbers, out=numbers)


def latest(marked: Bools) -> Ints:
    """The index of the nearest marked entry at or before each, or -1."""
    return np.maximum.accumulate(np.where(marked, np.arange(len(marked)), -1))


def soonest(marked: Bools) -> Ints:
    """The index of the nearest marked entry at or after each, or the length."""
    return len(marked) - 1 - latest(marked[::-1])[::-1]


def spread(counts: Ints) -> tuple[Ints, Ints]:
    """Entry i repeated counts[i] times: each copy's i, and its number from 0."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def stable_order(group: Ints, key: Floats) -> Ints:
    """As `lexsort((key, group))`, but several times faster."""
    position = np.arange(len(key))
    if ((group[1:] > group[:-1]) | ((group[1:] == group[:-1]) & (key[1:] >= key[:-1]))).all():
        return position
    # NumPy's vectorised sorts are not stable, so each entry carries its position in its low bits.
    bits = len(key).bit_length()
    low = (1 << bits) - 1
    order = np.argsort(key)
    order = np.sort(np.cumsum(starts(key[order])) << bits | order) & low
    if (group == group[0]).all():
        return order
    return order[np.sort(group[order] << bits | position) & low]


def sort_ties(index: Ints, group: Ints, keys: Iterable[np.ndarray]) -> Ints:
    """`index`, sorted by key[index] for each key in turn within the runs of equal `group`."""
    if (new := starts(group)).all():
        return index
    index = index.copy()
    for key in keys:
        tied = np.flatnonzero(~(new & ends(new)))
        if not len(tied):
            break
        values = np.fmin(key[index[tied]], np.inf)  # NaN would leave its group
        order = stable_order(np.cumsum(new[tied]), values)
        index[tied] = index[tied[order]]
        new[tied] |= starts(values[order])
    return index


def snap(times: Floats, grid: Floats) -> Floats:
    """Move computed times onto the sorted grid where only rounding separates them from it.

    Otherwise 0.1 + 0.2 would put a dose after the row at 0.3 that should see it.
    """
    slack = _ROUNDING * np.abs(times)
    near = grid[np.minimum(np.searchsorted(grid, times - slack), len(grid) - 1)]
    return np.where(np.abs(near - times) <= slack, near, times)
