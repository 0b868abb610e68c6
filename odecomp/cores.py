"""How many cores there are to use."""

from functools import cache


@cache
def cores() -> int:
    """Those that this process may use, within a container's or a batch system's limits."""
    from loky import cpu_count

    return int(cpu_count())
