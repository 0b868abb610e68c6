"""Cutting a batch into parts that fit in memory."""

from collections.abc import Iterator


def parts(count: int, each: float, most: float, multiple: int = 1) -> Iterator[slice]:
    """Slices of range(count) whose items, of size `each`, add up to about `most` at the most.

    All but the last are a `multiple` long, and none is shorter than one such.
    """
    length = multiple * max(int(most // max(each * multiple, 1)), 1)
    return (slice(first, min(first + length, count)) for first in range(0, count, length))


def length(part: slice) -> int:
    return part.stop - part.start
