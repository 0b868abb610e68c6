"""The commands that need no data: `explain`, `export` and `simulate`."""

from pathlib import Path
from typing import Any

import click

import odecomp as oc
from odecomp.cli import arguments, options, outputs
from odecomp.cli.formats import csv_text

_TO_FILE = options.output(help="Write to this file.  [default: stdout]")


@click.command()
@options.model
@click.option(
    "--format",
    type=click.Choice(["text", "latex", "markdown"]),
    default="text",
    show_default=True,
    help="latex is a whole document.",
)
@_TO_FILE
def explain(source: str | Path, format: str, output: Path | None) -> None:
    """Derive the model's penalty, step by step.

    \b
      odecomp explain "dx = -k*x"
    """
    outputs.check([output], [source])
    model = arguments.compiled(source)
    outputs.write(oc.explain(model, format), output)


@click.command()
@options.model
@options.knots(required=True, help="Breakpoints, as a range start:stop:step or a list.")
@options.order
@_TO_FILE
def export(source: str | Path, output: Path | None, **splines: Any) -> None:
    """Write the penalty as a standalone numba module.

    \b
      odecomp export oral.ode --knots 0:24:1 -o kernel.py
    """
    outputs.check([output], [source])
    model = arguments.compiled(source)
    from odecomp.compiler.export import export_source

    if isinstance(splines["knots"], int):
        click.echo("A count of knots spans one unit of time. For more, give a range.", err=True)
    outputs.write(export_source(model, **options.given(splines)), output)


@click.command()
@options.model
@options.values
@options.times(required=True)
@click.option("--noise", is_flag=True, help="Draw the observations' noise.")
@options.seed(help="Of the noise and of the subjects.")
@options.columns
@_TO_FILE
def simulate(
    source: str | Path, assigned: dict[str, str], times: Any, output: Path | None, **settings: Any
) -> None:
    """Solve the model, and print its curves as CSV.

    \b
      odecomp simulate "dx = -k*x; x(0) = 10" --set k=0.5 --times 0:4:0.5
    """
    outputs.check([output], [source, times])
    model, values = arguments.compiled(source), arguments.values(assigned)
    outputs.write(csv_text(oc.simulate(model, values, times, **settings)), output)
