"""Compiling with numba, through a disk cache that can be stale, damaged or absent."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache, wraps
from hashlib import sha256
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar

import numba
import platformdirs

from odecomp.version import __version__

T = TypeVar("T")

_PACKAGE = Path(__file__).resolve().parents[1]
#: Everything that compiled code is built from. numba itself watches only a function's own file.
_JITTED = (
    "numerics/*.py",
    "distributions/families/*.py",
    "engines/optimise/iteration.py",
    "engines/optimise/subproblem.py",
    "compiler/densities.py",
    "compiler/kernel.py",
    "data/events/kinds.py",
    "solver/*.py",
    "likelihood/backward.py",
    "likelihood/density.py",
    "likelihood/observe.py",
    "likelihood/score.py",
    "likelihood/profiling/assemble.py",
    "likelihood/profiling/marginalise.py",
)
#: With no reference counting, which also forbids allocation.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_CONFIG: Any = numba.config
_LOCK = RLock()


@cache
def cache_folder() -> Path:
    """This version's folder of compiled code; a temporary one if the usual is not writable."""
    digest = sha256(numba.__version__.encode())
    for pattern in _JITTED:
        for path in sorted(_PACKAGE.glob(pattern)):
            digest.update(path.read_bytes())
    root = os.environ.get("ODECOMP_CACHE") or platformdirs.user_cache_dir("odecomp")
    folder = Path(root) / f"{__version__}-{digest.hexdigest()[:12]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        folder = Path(tempfile.mkdtemp(prefix="odecomp-"))
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def through_cache(name: str, build: Callable[[], T]) -> T:
    """Run `build`, which compiles with `cache=True`, keeping its files in a folder of their own."""
    folder = cache_folder() / name
    with _LOCK:
        users_folder, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(folder)
        try:
            return build()
        except Exception:
            # A truncated file fails in whatever way unpickling it does. A true fault fails again.
            shutil.rmtree(folder, ignore_errors=True)
            return build()
        finally:
            _CONFIG.CACHE_DIR = users_folder


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """Jit a function that only other jitted code calls, and that allocates nothing."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(function, forceinline=True, **options)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """The same for a long function with several callers, which is compiled once for them all."""
    options: dict[str, Any] = {**_OPTIONS, "no_cpython_wrapper": True}
    return numba.njit(function, **options)


def entry(function: Callable[..., Any]) -> Callable[..., Any]:
    """Jit a function that Python calls, always with the same types. It releases the GIL."""
    compiled: list[Callable[..., Any]] = []

    @wraps(function)
    def run(*arguments: Any) -> Any:
        if not compiled:
            signature = tuple(map(numba.typeof, arguments))
            jit = numba.njit(signature, cache=True, nogil=True, **_OPTIONS)
            compiled.append(through_cache(function.__name__, lambda: jit(function)))
        return compiled[0](*arguments)

    return run
