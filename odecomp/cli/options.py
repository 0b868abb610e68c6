"""The arguments and options that several commands take."""

from collections.abc import Callable
from functools import partial, reduce
from pathlib import Path
from typing import Any

import click

from odecomp.cli import arguments

Decorator = Callable[[Any], Any]

READABLE = click.Path(exists=True, dir_okay=False, path_type=Path)
#: `outputs.check` judges these.
WRITABLE = click.Path(readable=False, path_type=Path)


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, add: add(inner), reversed(decorators), command)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Options that were left out keep the library's defaults."""
    return {name: value for name, value in options.items() if value is not None}


model = click.argument("source", metavar="MODEL", type=arguments.model_source)
values = click.option(
    "--set",
    "assigned",
    multiple=True,
    callback=arguments.assignments,
    metavar="NAME=VALUE",
    help="A true value, named as in a summary; for an unknown function, a formula in t. Repeat "
    "the option, or separate with commas.",
)
times = partial(
    click.option,
    "--times",
    type=arguments.times,
    metavar="TIMES",
    help="A range start:stop:step with both ends, a list such as 0,1,4, dates such as "
    "2024-03-01..2024-03-31, or the file of a table of times, inputs and doses.",
)
columns = click.option(
    "--column",
    "columns",
    multiple=True,
    callback=arguments.column_names,
    metavar="NAME=COLUMN",
    help="The table's column for a name that the model needs, as in time=Day, or how to read it: "
    "sheet=Run2, loq=0.05, time_unit=hours, time_origin=2024-03-01, date_order=dmy. Repeatable.",
)
knots = partial(click.option, "--knots", type=arguments.knots, metavar="KNOTS")
order = click.option("--order", type=int, metavar="N", help="The splines' degree plus one.")
splines = together(
    knots(help="Breakpoints as a range or list, or their count.  [default: automatic]"), order
)
seed = partial(click.option, "--seed", type=click.IntRange(min=0), metavar="N")
adhesion = partial(click.option, "--adhesion", type=click.Choice(["exact", "estimate", "bic"]))
chains = together(
    click.option(
        "--draws", type=int, metavar="N", help="In each chain.  [default: until converged]"
    ),
    click.option("--chains", type=int, metavar="N", help="[default: 4]"),
)
workers = click.option("--workers", type=int, metavar="N", help="Cores to use.  [default: all]")
smoothing = click.option(
    "--smoothing",
    type=click.Choice(["reml", "gcv"]),
    help="What chooses the roughness of unknown functions.  [default: reml]",
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
output = partial(click.option, "-o", "--output", type=WRITABLE, metavar="FILE")
