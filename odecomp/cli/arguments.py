"""Models, times, knots and values, as they are typed on a command line."""

import math
import os
import re
from collections.abc import Iterable
from datetime import date, timedelta
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import odecomp as oc
from odecomp.cli.program import MODEL_FILE, Refusal, importing
from odecomp.errors import ModelError

if TYPE_CHECKING:
    from odecomp.language import Model

MAX_TIMES = 10_000_000
_FORMS = "a range such as 0:2:0.1 (start:stop:step) or a list such as 0,1,4"
_DATE = re.compile(r"\s*\d{4}-\d\d-\d\d")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^()]*\))(?=[^=]*=)")


def model_source(text: str) -> str | Path:
    """Every model has an equals sign, so text without one was meant as a file."""
    return Path(text) if "=" not in text or os.path.isfile(text) else text


def compiled(source: str | Path) -> "Model":
    if isinstance(source, Path):
        click.get_current_context().meta[MODEL_FILE] = source
    with importing():
        return oc.compile(source)


def times(text: str) -> list[float] | list[str] | Path:
    """Numbers and ranges between commas, dates between commas, or the file of a table."""
    if os.path.isfile(text):
        return Path(text)
    if _DATE.match(text):
        return [day for part in text.split(",") for day in _dates(part.strip())]
    if re.search(r"[/\\]|\.[a-zA-Z]{2}", text):
        raise ValueError(f"there is no file {text!r}. Give a table's file, {_FORMS}")
    return _numbers(text, to_the_end=False)


def _dates(part: str) -> list[str]:
    """One date, or every day of a range such as 2024-03-01..2024-03-31."""
    if ".." not in part:
        return [part]
    first, last = (date.fromisoformat(end.strip()) for end in part.split("..", 1))
    if last < first:
        raise ValueError(f"the range {part} is empty. Write the earlier date first")
    return [str(first + timedelta(days)) for days in range((last - first).days + 1)]


def knots(text: str) -> int | list[float]:
    """A whole number alone is a count."""
    return int(text) if text.strip().isdecimal() else _numbers(text, to_the_end=True)


def _numbers(text: str, to_the_end: bool) -> list[float]:
    numbers: list[float] = []
    for part in text.split(","):
        try:
            # As the shortest decimal of its float, so that 0.1 is a tenth and 1e999 is refused.
            fields = [Fraction(repr(float(field))) for field in part.split(":")]
        except ValueError:
            fields = []
        if len(fields) not in (1, 3):
            raise ValueError(f"{part!r} is not a number or a range. Give {_FORMS}")
        start, stop, step = fields if len(fields) == 3 else (fields[0], fields[0], Fraction(1))
        if step <= 0 or stop < start:
            raise ValueError(f"the range {part} is empty. Write start:stop:step, going upwards")
        steps, rest = divmod(stop - start, step)
        if rest and to_the_end:
            raise ValueError(f"the range {part} misses its end. Choose a step that divides it")
        if len(numbers) + steps >= MAX_TIMES:
            raise ValueError(f"{part} gives more than the limit of {MAX_TIMES:,} numbers")
        # In whole numbers, each point is rounded only once.
        unit = math.lcm(start.denominator, step.denominator)
        first, stride = int(start * unit), int(step * unit)
        numbers += [(first + k * stride) / unit for k in range(steps + 1)]
    return numbers


def _pair(text: str, example: str) -> tuple[str, str]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals):
        raise click.BadParameter(f"{text!r} is not like {example}")
    return name, value


def assignments(_context: Any, _option: Any, texts: Iterable[str]) -> dict[str, str]:
    """An option may hold several, as in `ka=8,corr(ka,CL)=0.5`."""
    named: dict[str, str] = {}
    for pair in (pair for text in texts for pair in _COMMA_OUTSIDE_BRACKETS.split(text)):
        name, value = _pair(pair, "ka=8")
        if named.setdefault(name, value) != value:
            raise click.BadParameter(f"{name} is given twice, as {named[name]!r} and {value!r}")
    return named


def column_names(_context: Any, _option: Any, texts: Iterable[str]) -> dict[str, Any] | None:
    """Nothing after the equals sign leaves the name out. A name given again has several columns."""
    named: dict[str, list[str]] = {}
    for name, column in dict.fromkeys(_pair(text, "time=Day") for text in texts):
        named.setdefault(name, []).append(column)
    return {name: to if len(to) > 1 else to[0] or None for name, to in named.items()} or None


def values(assigned: dict[str, str]) -> dict[str, Any]:
    """Numbers; and for formulas in `t`, functions of time."""
    return {name: _value(name, text) for name, text in assigned.items()}


def _value(name: str, text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        pass
    problem = f"the value of {name} must be a number or a formula in t, not {text!r}"
    try:
        model = oc.compile(f"state' = ({text})")
    except ModelError as error:
        raise Refusal(f"{problem}: {error.message}") from None
    if model.parameters or model.functions or len(model.states) > 1 or any(model.A):
        raise Refusal(problem)
    formula = model.b[0]
    return partial(_at, formula) if formula.free_symbols else _at(formula, 0.0)


def _at(formula: Any, time: Any) -> Any:
    from odecomp.compiler.printer import evaluate

    return evaluate([formula], {"t": time})[0] + 0.0
