"""HTML: the summary in a notebook, and the report."""

import os
from base64 import b64encode
from functools import cache

import jinja2

from odecomp.explanation import equations_html
from odecomp.files import replacing
from odecomp.inference.outcome import LEVEL, Outcome
from odecomp.results.overview import HEADER, cells, overview_of
from odecomp.results.tables import subjects_table
from odecomp.version import __version__

_MOST_SUBJECT_ROWS = 5000


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader("odecomp.results"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def summary_html(outcome: Outcome) -> str:
    return _templates().get_template("summary.html").render(overview=overview_of(outcome))


def write_report(outcome: Outcome, path: str | os.PathLike[str]) -> None:
    with replacing(os.path.expanduser(path)) as scratch:
        scratch.write_text(_report(outcome), encoding="utf-8")


def _report(outcome: Outcome) -> str:
    from odecomp.results.plots import KINDS, plot, suitable

    subjects = subjects_table(outcome, LEVEL)
    listed = subjects.head(_MOST_SUBJECT_ROWS).itertuples(index=False)
    pictures = [
        (KINDS[kind], b64encode(plot(outcome, kind, 1, None, LEVEL).png()).decode())
        for kind in suitable(outcome)
    ]
    return (
        _templates()
        .get_template("report.html")
        .render(
            overview=overview_of(outcome),
            equations=equations_html(outcome.model.declared),
            text=outcome.model.text,
            pictures=pictures,
            subject_header=["name", *HEADER],
            subject_rows=[[label, name, *cells(*numbers)] for label, name, *numbers in listed],
            subject_count=len(subjects),
            settings={name: x for name, x in outcome.settings.items() if x not in (None, {})},
            version=__version__,
        )
    )
