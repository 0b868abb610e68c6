"""`load`."""

import os

from odecomp.results.netcdf import read
from odecomp.results.result import Estimate, Posterior


def load(path: str | os.PathLike[str]) -> Estimate | Posterior:
    """The result that `save` wrote. Any other file raises `DataError`."""
    outcome = read(path)
    return Posterior(outcome) if outcome.chains else Estimate(outcome)
