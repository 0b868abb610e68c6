"""How a notebook shows a model. The package's root plugs in the explanation, which stands on it."""

from collections.abc import Callable
from typing import Any

as_markdown: Callable[[Any], str] = repr
