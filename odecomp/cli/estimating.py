"""The commands `fit` and `sample`."""

from pathlib import Path
from typing import Any

import click

import odecomp as oc
from odecomp.cli import arguments, options
from odecomp.cli.presenting import Presentation, presentation_options
from odecomp.cli.program import Refusal, importing

_INPUTS = options.together(
    options.model, click.argument("data", type=options.READABLE), options.columns
)
_SEARCH = options.together(
    click.option(
        "--start",
        multiple=True,
        callback=arguments.assignments,
        metavar="NAME=VALUE",
        help="A value from which to search. None is needed.",
    ),
    click.option(
        "--effort",
        type=float,
        metavar="FACTOR",
        help="Multiplies the budget of the search for optima.  [default: 1]",
    ),
    options.workers,
    options.splines,
    click.option("--separately", is_flag=True, help="Treat each subject on its own."),
    options.quiet,
)
_ADHESION = "How tightly the curves obey the equations.  [default: {}]"


@click.command()
@_INPUTS
@options.adhesion(help=_ADHESION.format("exact"))
@options.smoothing
@click.option(
    "--estimator",
    type=click.Choice(["ml", "foce"]),
    help="Of a population: maximum likelihood, or NONMEM's approximation.  [default: ml]",
)
@click.option(
    "--bands",
    type=click.Choice(["bayesian", "sandwich"]),
    help="Of unknown functions.  [default: bayesian]",
)
@_SEARCH
@presentation_options
def fit(**settings: Any) -> None:
    """Find point estimates, with standard errors.

    Ctrl-C keeps the best found so far.

    \b
      odecomp fit oral.ode oral.csv -o fit.nc --report fit.html
    """
    _estimate("fit", **settings)


@click.command()
@_INPUTS
@options.seed(help="The same seed gives the same draws.  [default: a fresh one]")
@options.chains
@options.adhesion(type=click.Choice(["estimate", "exact"]), help=_ADHESION.format("estimate"))
@click.option(
    "--proposal",
    type=click.Choice(["mixture", "triangular", "trapezoidal"]),
    help="Of the Metropolis steps for one series.  [default: mixture]",
)
@_SEARCH
@presentation_options
def sample(**settings: Any) -> None:
    """Draw from the posterior.

    Ctrl-C while drawing keeps the draws so far.

    \b
      odecomp sample oral.ode oral.csv --seed 1 -o fit.nc --report fit.html
    """
    _estimate("sample", **settings)


def _estimate(method: str, source: str | Path, data: Path, quiet: bool, **settings: Any) -> None:
    presentation = Presentation.taken_from(settings, [source, data])
    model = arguments.compiled(source)
    with importing():
        estimate = getattr(oc, method)
    settings["start"] = arguments.values(settings["start"])
    if presentation.subject not in (None, "typical", "new"):
        if settings["separately"]:
            raise Refusal("--separately predicts for every subject: leave out --subject")
        from odecomp.data import read_data
        from odecomp.results.prediction import position

        if data.is_file():  # a pipe can be read only once
            position(read_data(model, data, settings["columns"])[1], presentation.subject)
    found = estimate(model, data, progress=not quiet, **options.given(settings))
    presentation.present(found if settings["separately"] else {None: found}, settings["columns"])
