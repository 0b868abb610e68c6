"""The `odecomp` command. It imports the library only once a command needs it."""

import click

from odecomp.cli.estimating import fit, sample
from odecomp.cli.examples import example
from odecomp.cli.modelling import explain, export, simulate
from odecomp.cli.program import Program
from odecomp.cli.saved import compare, show
from odecomp.cli.studying import study
from odecomp.version import __version__


@click.group(
    "odecomp",
    cls=Program,
    commands=[example, fit, sample, show, compare, simulate, study, explain, export],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, message="odecomp %(version)s")
def main() -> None:
    """Write ODEs as text and fit them to noisy data.

    MODEL is a file or the text itself. Results go to stdout and progress to stderr. The exit
    status is 0 when done, 2 for bad input, and 3 when done but not converged.

    \b
    To begin:
      odecomp example oral
      odecomp sample oral.ode oral.csv
    """
