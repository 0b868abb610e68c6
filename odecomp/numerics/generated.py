"""Generated source as a cached C function, `kernel(task, cells)`."""

import sys
from functools import cache
from hashlib import sha256
from types import ModuleType
from typing import Any

import numba

from odecomp.files import replacing
from odecomp.numerics import lanes
from odecomp.numerics.jit import cache_folder, through_cache


@cache  # never evicted, since running code holds bare addresses
def compiled(source: str) -> Any:
    """numba caches only what has a file, so the source is written to one named by its hash."""
    name = f"kernel_{sha256(source.encode()).hexdigest()[:20]}"
    path = cache_folder() / f"{name}.py"
    if not path.is_file() or path.read_bytes() != source.encode():
        with replacing(path) as scratch:
            scratch.write_bytes(source.encode())
    module = sys.modules[f"odecomp_{name}"] = ModuleType(f"odecomp_{name}")
    exec(compile(source, path, "exec"), module.__dict__)
    jit = numba.cfunc(numba.void(numba.intp, lanes.Cells), cache=True, error_model="numpy")
    return through_cache(name, lambda: jit(module.kernel))
