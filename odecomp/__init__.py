"""Write ODEs as text and fit them to noisy data."""

from importlib import import_module
from typing import Any

from odecomp.errors import DataError, ModelError
from odecomp.version import __version__

# Imported on first use, so that `odecomp --help` and a syntax error never wait for numba.
_HOMES = {
    "Estimate": "odecomp.results",
    "Model": "odecomp.language",
    "Posterior": "odecomp.results",
    "compare": "odecomp.results.comparison",
    "compile": "odecomp.language",
    "explain": "odecomp.explanation",
    "export": "odecomp.compiler.export",
    "fit": "odecomp.fitting",
    "load": "odecomp.results.storage",
    "log_likelihood": "odecomp.inference.likelihood",
    "penalty": "odecomp.smoothing.penalty",
    "sample": "odecomp.fitting",
    "simulate": "odecomp.simulation",
    "study": "odecomp.studies",
}

__all__ = ["DataError", "ModelError", "__version__", "engines", *_HOMES]


def __getattr__(name: str) -> Any:
    if name == "engines":
        return import_module("odecomp.engines")
    if name not in _HOMES:
        raise AttributeError(f"module 'odecomp' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted(__all__)
