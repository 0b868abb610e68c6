"""The `study` command."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from odecomp.cli import arguments, options, outputs
from odecomp.cli.formats import csv_text, json_text
from odecomp.cli.program import NOT_CONVERGED, Refusal


@click.command()
@options.model
@options.values
@options.times(required=True)
@click.option("--method", type=click.Choice(["sample", "fit"]), help="[default: sample]")
@click.option("--replicates", type=int, metavar="N", help="Data sets.  [default: 1000]")
@options.seed(help="Fixes the table, wherever it is computed.  [default: 1]")
@options.workers
@click.option("--scheduler", metavar="ADDRESS", help="Run on the Dask cluster at this address.")
@click.option(
    "--checkpoint",
    type=options.WRITABLE,
    metavar="FILE",
    help="Keep finished replicates here, and resume from them.",
)
@options.columns
@options.splines
@options.adhesion(help="As in the method's own command.")
@options.chains
@options.smoothing
@options.as_json
@options.output(help="Write the table, with Monte Carlo errors, as CSV; - is stdout.")
@options.quiet
def study(
    source: str | Path,
    assigned: dict[str, str],
    times: Any,
    scheduler: str | None,
    as_json: bool,
    output: Path | None,
    quiet: bool,
    **settings: Any,
) -> None:
    """Simulate, fit and score many data sets.

    Prints the bias and the coverage of 80% and 95% intervals, in percent, and the RMSE. The exit
    status is 3 if every replicate failed.

    \b
      odecomp study "dx = -k*x; x(0) = 10" --set k=0.5,sigma_x=0.3 --times 0:4:0.5
    """
    if as_json and output == outputs.STDOUT:
        raise Refusal("--json and --output cannot both go to the standard output")
    outputs.check([output, settings["checkpoint"]], [source, times])
    model, truth = arguments.compiled(source), arguments.values(assigned)
    from odecomp import studies

    with nullcontext() if scheduler is None else studies.cluster(scheduler) as executor:
        table = studies.study(
            model, truth, times, executor=executor, progress=not quiet, **options.given(settings)
        )
    if quiet and (remarks := studies.remarks(table)):
        click.echo(remarks, err=True)
    try:
        if output:
            outputs.write(csv_text(table.reset_index()), output)
    finally:
        if as_json:
            outputs.write(json_text({"summary": table.to_dict("index"), **table.attrs}))
        elif output != outputs.STDOUT:
            shown = table[[name for name in table if not name.endswith("_se")]].rename_axis(None)
            outputs.write(shown.to_string(float_format="{:.4g}".format, na_rep=""))
    if (table["failed"] == table.attrs["replicates"]).all():
        click.get_current_context().exit(NOT_CONVERGED)
