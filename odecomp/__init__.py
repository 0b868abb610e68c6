"""Write ODEs as text and fit them to noisy data."""

from importlib import import_module
from typing import TYPE_CHECKING

from odecomp import display
from odecomp.errors import DataError, ModelError
from odecomp.version import __version__

__all__ = [
    "DataError",
    "Estimate",
    "Model",
    "ModelError",
    "Posterior",
    "__version__",
    "compare",
    "compile",
    "engines",
    "explain",
    "export",
    "fit",
    "load",
    "log_likelihood",
    "penalty",
    "sample",
    "simulate",
    "study",
]

display.as_markdown = lambda model: import_module("odecomp.explanation").summary_markdown(model)

if TYPE_CHECKING:
    from odecomp import engines
    from odecomp.compiler.export import export
    from odecomp.explanation import explain
    from odecomp.fitting import fit, sample
    from odecomp.inference.log_likelihood import log_likelihood
    from odecomp.language import Model, compile
    from odecomp.likelihood.profiling.penalty import penalty
    from odecomp.results import Estimate, Posterior
    from odecomp.results.comparison import compare
    from odecomp.results.storage import load
    from odecomp.simulation import simulate
    from odecomp.studies import study
else:
    # Imported on first use, so that `odecomp --help` and a syntax error never wait for numba.
    _HOMES = {
        "Estimate": "results",
        "Model": "language",
        "Posterior": "results",
        "compare": "results.comparison",
        "compile": "language",
        "explain": "explanation",
        "export": "compiler.export",
        "fit": "fitting",
        "load": "results.storage",
        "log_likelihood": "inference.log_likelihood",
        "penalty": "likelihood.profiling.penalty",
        "sample": "fitting",
        "simulate": "simulation",
        "study": "studies",
    }

    def __getattr__(name: str) -> object:
        if name == "engines":
            return import_module("odecomp.engines")
        if name not in _HOMES:
            raise AttributeError(f"module 'odecomp' has no attribute {name!r}")
        return getattr(import_module(f"odecomp.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted(__all__)
