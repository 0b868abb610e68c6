"""What `fit`, `sample` and `show` do with a result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import click

from odecomp.cli import options, outputs
from odecomp.cli.formats import csv_text, json_text
from odecomp.cli.program import NOT_CONVERGED, Refusal
from odecomp.cli.spans import across_data
from odecomp.files import replacing

if TYPE_CHECKING:
    import pandas as pd

    from odecomp.results import Result

#: By subject after --separately. Otherwise the only key is None.
Results = Mapping[Any, "Result"]

_PICTURES = (".png", ".pdf", ".svg")
_PRINTED_LEVEL = 0.95


def _file(name: str, purpose: str) -> options.Decorator:
    return click.option(name, type=options.WRITABLE, metavar="FILE", help=purpose)


presentation_options = options.together(
    options.as_json,
    click.option(
        "--level",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        metavar="P",
        default=_PRINTED_LEVEL,
        show_default=True,
        help="Of the intervals in JSON and CSV.",
    ),
    options.output(help="Save the result as netCDF, for `odecomp show` and `oc.load`."),
    _file("--report", "Write a self-contained HTML report."),
    _file("--plot", "Draw the data and the fitted curves, as .png, .pdf or .svg."),
    click.option("--kind", metavar="KIND", help="Another plot, such as residuals or profiles."),
    _file("--summary", "Write the summary as CSV. For this and the next three, - is stdout."),
    _file("--subjects", "Write each subject's own estimates as CSV."),
    _file("--profiles", "After fit: write profile likelihoods as CSV."),
    _file("--predictions", "Write the fitted curves and their bands as CSV."),
    options.times(help="Of the predictions: a range, a list, or the file of a new regimen."),
    click.option("--subject", metavar="ID", help="Predict for this id, or typical, or new."),
    click.option("--noise", is_flag=True, help="Predict new measurements, with their noise."),
    click.option("--profile", multiple=True, metavar="NAME", help="Profile only this. Repeatable."),
)


@dataclass(frozen=True)
class Presentation:
    as_json: bool
    level: float
    output: Path | None
    report: Path | None
    plot: Path | None
    kind: str | None
    summary: Path | None
    subjects: Path | None
    profiles: Path | None
    predictions: Path | None
    times: Any
    subject: str | None
    noise: bool
    profile: tuple[str, ...]

    @classmethod
    def taken_from(cls, settings: dict[str, Any], inputs: Iterable[object]) -> Self:
        """Remove these options from `settings`, and check them before any work is done."""
        self = cls(**{field.name: settings.pop(field.name) for field in fields(cls)})
        if self.profile and not self.profiles:  # alone, it prints them
            self = replace(self, profiles=outputs.STDOUT)
        documents = [self.output, self.report, self.plot]
        if outputs.STDOUT in documents:
            raise Refusal("--output, --report and --plot need the name of a file, not -")
        if self._tables.count(outputs.STDOUT) + self.as_json > 1:
            raise Refusal("only one of --json and the tables can go to the standard output")
        if self.plot and self.plot.suffix.lower() not in _PICTURES:
            raise Refusal(f"the name for --plot must end in {', '.join(_PICTURES)}")
        if self.kind and not self.plot:
            raise Refusal("--kind is for a plot: add --plot FILE")
        if not self.predictions and (self.times or self.subject or self.noise):
            raise Refusal("--times, --subject and --noise are for predictions: add --predictions -")
        if self.level != _PRINTED_LEVEL and not (self.as_json or any(self._tables)):
            raise Refusal("--level is for JSON and CSV: add --json or --summary -")
        outputs.check(documents + self._tables, [*inputs, self.times])
        return self

    @property
    def _tables(self) -> list[Path | None]:
        return [self.summary, self.subjects, self.profiles, self.predictions]

    def present(self, results: Results, columns: Any) -> None:
        """Files come first, since a reader may close stdout. If one fails, the summary prints."""
        makers: list[Callable[[Result], pd.DataFrame]] = [
            lambda result: result.summary(self.level).reset_index(),
            lambda result: result.subjects(self.level),
            self._profiled,
            lambda result: self._predicted(result, columns),
        ]
        tables = {path: make for path, make in zip(self._tables, makers, strict=True) if path}
        printed = tables.pop(outputs.STDOUT, None)
        try:
            for label, result in results.items():
                self._write_documents(label, result)
            for path, make in tables.items():
                outputs.write(_stacked(results, make), path)
        finally:
            self._print(results, printed)
        if not all(result.converged for result in results.values()):
            click.get_current_context().exit(NOT_CONVERGED)

    def _write_documents(self, label: Any, result: "Result") -> None:
        if self.output:
            result.save(_own(self.output, label))
        if self.report:
            result.report(_own(self.report, label))
        if self.plot:
            with replacing(_own(self.plot, label)) as scratch:
                figure = result.plot(self.kind)
                figure.savefig(scratch, format=self.plot.suffix[1:].lower(), dpi=150)

    def _profiled(self, result: "Result") -> "pd.DataFrame":
        from odecomp.results.profiles import profiles_table

        return profiles_table(result.outcome, self.profile or None)

    def _predicted(self, result: "Result", columns: Any) -> "pd.DataFrame":
        import pandas as pd

        asked = [(self.times, self.subject)] if self.times else across_data(result, self.subject)
        return pd.concat(
            result.predict(times, who, self.level, self.noise, columns) for times, who in asked
        )

    def _print(self, results: Results, table: Callable[["Result"], "pd.DataFrame"] | None) -> None:
        if table:
            for label, result in results.items():
                for finding in result.findings:
                    click.echo(f"{_heading(label)}{finding.code}: {finding.message}", err=True)
            outputs.write(_stacked(results, table))
        elif self.as_json:
            documents = {label: self._document(result) for label, result in results.items()}
            outputs.write(json_text(documents.get(None, documents)))
        else:
            outputs.write("\n\n".join(f"{_heading(key)}{one}" for key, one in results.items()))

    def _document(self, result: "Result") -> dict[str, Any]:
        return {
            "summary": result.summary(self.level).to_dict("index"),
            "findings": [asdict(finding) for finding in result.findings],
            "priors": result.priors,
            "statistics": result.statistics,
            "settings": result.settings,
            "reading": result.reading,
        }


def _heading(label: Any) -> str:
    return "" if label is None else f"Subject {label}\n"


def _own(path: Path, label: Any) -> Path:
    """fit.nc becomes fit-7.nc for subject 7."""
    return path if label is None else path.with_stem(f"{path.stem}-{quote(str(label), safe='')}")


def _stacked(results: Results, make: Callable[["Result"], "pd.DataFrame"]) -> str:
    import pandas as pd

    tables = {label: make(result) for label, result in results.items()}
    for label, table in tables.items():
        if label is not None and "id" not in table:
            table.insert(0, "id", label)
    return csv_text(pd.concat(tables.values(), ignore_index=True))
