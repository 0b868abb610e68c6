"""The summary that a person reads: its content as strings, and its form as text."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill

import numpy as np

from odecomp.data import initial_values
from odecomp.inference.outcome import LEVEL, Finding, Outcome
from odecomp.results.reading import reading_lines
from odecomp.results.tables import column_count, summary_table

HEADER = ["estimate", "sd", "2.5%", "97.5%"]

_WIDTH = 88


@dataclass(frozen=True)
class Overview:
    title: str
    facts: list[str]
    header: list[str]
    #: Each begins with its name.
    rows: list[list[str]]
    #: Lines under a heading.
    sections: dict[str, list[str]]
    findings: tuple[Finding, ...]


def overview_of(outcome: Outcome) -> Overview:
    summary, rows = summary_table(outcome, LEVEL), []
    for name, (estimate, sd, lower, upper, *checks) in zip(
        summary.index, summary.to_numpy().tolist(), strict=True
    ):
        shown = [
            "" if math.isnan(x) else format(x, spec)
            for x, spec in zip(checks, (".0f", ".3f", ".0f"), strict=False)
        ]
        rows.append([name, *cells(estimate, sd, lower, upper), *shown])
    sections = {
        "How the table was read": reading_lines(outcome),
        "Priors": [f"{name} ~ {_shortened(prior)}" for name, prior in outcome.priors.items()],
        "Initial values that the model does not state": _assumed_starts(outcome),
        "Unknown functions": _functions(outcome),
    }
    return Overview(
        _title(outcome),
        _facts(outcome),
        HEADER + ["ess", "r_hat", "tail_ess"] * bool(outcome.chains),
        rows,
        {heading: lines for heading, lines in sections.items() if lines},
        outcome.findings,
    )


def _shortened(prior: str) -> str:
    """An argument that was written as log(2) needs no twelve digits."""
    return re.sub(r"\d+\.\d{9,}(?:e[-+]\d+)?", lambda number: f"{float(number[0]):.4g}", prior)


def cells(estimate: float, sd: float, lower: float, upper: float) -> list[str]:
    """To the digit of the standard deviation's second, and to two digits of their own at least."""
    if math.isnan(sd):
        return [f"{estimate:.6g}", "fixed" if lower == upper else "", "", ""]
    return [_rounded(x, sd) for x in (estimate, sd, lower, upper)]


def _rounded(x: float, sd: float) -> str:
    if x == 0 or not math.isfinite(x):
        return f"{x:g}"
    power = _power(x)
    digits = min(max(power - _power(sd) + 2, 2), 10) if 0 < sd < math.inf else 4
    decimals = digits - 1 - power
    if not -5 < power < 6 or decimals < -2:
        return f"{x:.{digits - 1}e}"
    return f"{round(x, decimals):.{max(decimals, 0)}f}"


def _power(x: float) -> int:
    return math.floor(math.log10(abs(x)))


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _title(outcome: Outcome) -> str:
    if not outcome.chains:
        return "Point estimate"
    draws = _counted(column_count(outcome) // outcome.chains, "draw")
    chains = _counted(outcome.chains, "chain")
    return f"Posterior: {chains} of {draws}, seed {outcome.settings['seed']}"


def _facts(outcome: Outcome) -> list[str]:
    dataset, rows = outcome.dataset, outcome.dataset.observed
    whose = f"subject {dataset.ids[0]}" if dataset.ids else "one series"
    parts = [_counted(dataset.subjects, "subject") if dataset.subjects > 1 else whose]
    parts += [_counted(len(dataset.doses.time), "dose")] * dataset.dosed
    facts = [f"Data: {', '.join(parts)}" + (f", from {dataset.file}" if dataset.file else "")]
    for i, observation in enumerate(outcome.model.observations):
        own = rows.observation == i
        facts.append(
            f"{observation.name}: {_counted(int(own.sum()), 'row')} used "
            f"({np.count_nonzero(rows.censored[own]):,} censored), "
            f"{dataset.missing.get(observation.name, 0):,} missing"
        )
    if "log_likelihood" in outcome.statistics:
        left = f", {round(outcome.freedom, 1):,.10g} degrees of freedom left" * math.isfinite(
            outcome.freedom
        )
        facts.append(f"Log likelihood: {outcome.statistics['log_likelihood']:.2f}{left}")
    return facts


def _assumed_starts(outcome: Outcome) -> list[str]:
    model, dataset = outcome.model, outcome.dataset
    each = " for each subject" * (dataset.subjects > 1)
    first = np.searchsorted(dataset.segments.subject, np.arange(dataset.subjects))
    begins = np.unique(dataset.segments.start[first])
    when = f"t = {begins[0]:g}" if len(begins) == 1 else "its first row"
    return [
        f"{model.initial_name(state)} is estimated{each}, at {when}"
        if value is None
        else f"{state} starts at 0, where it would stay without doses"
        for state, value in initial_values(model, dataset).items()
        if state not in model.initial
    ]


def _functions(outcome: Outcome) -> list[str]:
    lines = []
    for name, basis in outcome.numerics.bases.items():
        line = f"{name}(t): {basis.knots} knots from {basis.start:g} to {basis.end:g}"
        if (spent := outcome.statistics.get(f"df({name})")) is not None:
            line += f", {spent:.1f} effective degrees of freedom of {basis.size}"
        lines.append(line + ", with its smoothness integrated over" * bool(outcome.chains))
    return lines


def as_text(overview: Overview) -> str:
    blocks = [[overview.title, *overview.facts], _aligned([["", *overview.header], *overview.rows])]
    for heading, lines in overview.sections.items():
        blocks.append([heading, *(f"  {line}" for line in lines)])
    findings = [
        fill(f"{f.code}: {f.message}", _WIDTH, initial_indent="  ", subsequent_indent="    ")
        for f in overview.findings
    ]
    blocks.append(["Findings", *findings] if findings else ["Findings: none"])
    return "\n\n".join("\n".join(block) for block in blocks)


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        "  ".join([name.ljust(first), *map(str.rjust, rest, widths)]).rstrip()
        for name, *rest in rows
    ]
