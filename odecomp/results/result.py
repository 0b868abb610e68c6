"""The two kinds of result."""

import os
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from odecomp.data import Columns
from odecomp.inference.outcome import Finding, Outcome
from odecomp.language.model import Model
from odecomp.results.intervals import checked_level
from odecomp.results.overview import as_text, overview_of
from odecomp.results.prediction import prediction_table
from odecomp.results.profiles import profiles_table
from odecomp.results.reading import reading_of
from odecomp.results.tables import subjects_table, summary_table

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure


class Result:
    """What `fit` and `sample` have in common."""

    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.outcome,)

    def __repr__(self) -> str:
        return as_text(overview_of(self.outcome))

    def _repr_html_(self) -> str:
        from odecomp.results.report import summary_html

        return summary_html(self.outcome)

    @property
    def model(self) -> Model:
        return self.outcome.model.declared

    @property
    def settings(self) -> dict[str, Any]:
        """The options of the call, with the seed."""
        return dict(self.outcome.settings)

    @property
    def priors(self) -> dict[str, str]:
        """Every prior that was used, written or default."""
        return dict(self.outcome.priors)

    @property
    def statistics(self) -> dict[str, float]:
        """After `fit`: `log_likelihood`, and the degrees of freedom `df` and `df(a)`."""
        return dict(self.outcome.statistics)

    @property
    def reading(self) -> dict[str, Any]:
        """How the table was read: its sheet, the columns' roles, what the times count, and more."""
        return reading_of(self.outcome)

    @property
    def findings(self) -> list[Finding]:
        """What is wrong with the result. Empty for a sound one."""
        return list(self.outcome.findings)

    @property
    def converged(self) -> bool:
        return all(finding.code != "not-converged" for finding in self.outcome.findings)

    def summary(self, level: float = 0.95) -> pd.DataFrame:
        """The parameters, and the definitions that change neither with time nor by covariate."""
        return summary_table(self.outcome, checked_level(level))

    def subjects(self, level: float = 0.95) -> pd.DataFrame:
        """What differs between subjects: `id`, `name`, `estimate`, `sd`, `lower`, `upper`.

        A name such as `CL[OCC=2]` is the value on one of the subject's occasions.
        """
        return subjects_table(self.outcome, checked_level(level))

    def predict(
        self,
        times: Any,
        subject: Any = None,
        level: float = 0.95,
        noise: bool = False,
        columns: Columns | None = None,
    ) -> pd.DataFrame:
        """Bands for the states, observations, unknown functions and time-dependent definitions.

        Args:
            times: numbers or dates, or a table of times, doses and inputs for a new regimen.
            subject: an id, "typical" or "new". Left out, every subject.
            noise: make the observations' bands those of a new measurement.
            columns: maps the names that the model needs to the table's columns.
        """
        return prediction_table(self.outcome, times, subject, checked_level(level), noise, columns)

    def profile(self, name: str) -> pd.DataFrame:
        """After `fit`: the best `log_likelihood` at each `value` of a row of the summary."""
        return profiles_table(self.outcome, [name]).drop(columns="name")

    def plot(
        self, kind: str | None = None, *, page: int = 1, subject: Any = None, level: float = 0.95
    ) -> "Figure":
        """A matplotlib figure; by default the data with the fitted curves.

        Args:
            kind: "curves", "subjects", "functions", "residuals", "vpc", "ode", "traces", "pairs"
                or "profiles".
            page: counted from 1, where the panels do not fit on one.
            subject: whose "curves" to show: an id, "typical" or "new".
        """
        from odecomp.results.plots import plot

        return plot(self.outcome, kind, page, subject, checked_level(level))

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one self-contained HTML file with the model, tables, findings and plots."""
        from odecomp.results.report import write_report

        write_report(self.outcome, path)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file that `odecomp.load` and ArviZ read."""
        from odecomp.results.netcdf import write

        write(self.outcome, path)


class Estimate(Result):
    """A point estimate, with standard errors."""


class Posterior(Result):
    """Posterior draws."""

    @cached_property
    def draws(self) -> "xarray.DataTree":
        """The draws and the measurements, in ArviZ's schema."""
        from odecomp.results.inference_data import draws_tree

        return draws_tree(self.outcome)
