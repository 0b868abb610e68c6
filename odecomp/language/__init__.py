"""The model language: text in, a checked `Model` out.

sympy is imported only once the text has parsed, so a syntax error is reported at once.
"""

import os
from collections.abc import Iterable
from functools import lru_cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from odecomp.language.names import resolve
from odecomp.language.slips import check_slips
from odecomp.language.source import model_text
from odecomp.language.statements import sort_statements
from odecomp.language.syntax import parse

if TYPE_CHECKING:
    from odecomp.language.model import Model

__all__ = ["Model", "compile", "observing"]


def compile(model: "Model | str | os.PathLike[str]") -> "Model":
    """Check a model and work out its structure.

    `model` is the text, a path (a `Path`, or one line ending in `.ode`), or a `Model`, which is
    returned as it is. Bad input raises `ModelError`.
    """
    if not isinstance(model, str | os.PathLike):
        from odecomp.language.model import Model

        if isinstance(model, Model):
            return model
    return _compile_text(model_text(model))


def observing(model: "Model", names: Iterable[str]) -> "Model":
    """A model with no observation, made to observe each state in `names` as normal(X, sigma_X).

    A model that has observations is returned as it is.
    """
    from odecomp.language.assembly import with_default_observations

    if model.observations:
        return model
    return with_default_observations(model, tuple(dict.fromkeys(names)))


@lru_cache(maxsize=128)
def _compile_text(text: str) -> "Model":
    statements = sort_statements(parse(text))
    names = resolve(statements)
    check_slips(statements, names)

    from odecomp.language.assembly import assemble

    return assemble(text, statements, names)


def __getattr__(name: str) -> Any:
    if name != "Model":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("odecomp.language.model").Model
