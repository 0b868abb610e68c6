"""The commands that read saved results: `show` and `compare`."""

from pathlib import Path
from typing import Any

import click

import odecomp as oc
from odecomp.cli import options, outputs
from odecomp.cli.formats import json_text
from odecomp.cli.presenting import Presentation, presentation_options


@click.command()
@click.argument("result", type=options.READABLE)
@presentation_options
@options.columns
def show(result: Path, columns: Any, **settings: Any) -> None:
    """Print, plot or predict from a saved result.

    \b
      odecomp show fit.nc
      odecomp show fit.nc --predictions - --times 0:48:1
    """
    presentation = Presentation.taken_from(settings, [result])
    presentation.present({None: oc.load(result)}, columns)


@click.command()
@click.argument("results", nargs=-1, required=True, type=options.READABLE)
@options.as_json
def compare(results: tuple[Path, ...], as_json: bool) -> None:
    """Rank saved posteriors of the same data, best first.

    \b
      odecomp compare one.nc two.nc
    """
    table = oc.compare({str(path): oc.load(path) for path in results})
    shown = table.rename_axis(None).to_string(float_format="{:.1f}".format)
    outputs.write(json_text(table.to_dict("index")) if as_json else shown)
