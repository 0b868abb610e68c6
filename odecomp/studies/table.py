"""The records of a study as one table, with Monte Carlo errors."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from odecomp.arrays import Floats
from odecomp.studies.experiment import Record
from odecomp.studies.scoring import Score, time_average
from odecomp.studies.world import World

_MEASURES = ("bias", "coverage80", "coverage95", "rmse")
_INTEGRALS = ("ise", "iae")
_REASONS_SHOWN = 5


def tabulate(records: Sequence[Record], world: World) -> pd.DataFrame:
    """A row for each name that the method reported; for every true name if it never did."""
    names = dict.fromkeys(name for record in records for name in record.scores)
    rows = {name: _row(name, records, world) for name in names or [*world.numbers, *world.curves]}
    integrals = _INTEGRALS if world.curves else ()
    errors = [f"{measure}_se" for measure in (*_MEASURES, *integrals)]
    columns = ["truth", *_MEASURES, *integrals, "failed", "flagged", *errors]
    table = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="name"), columns)
    table.attrs = {
        "replicates": len(records),
        "failures": _failures(records, list(names)),
        "findings": dict(Counter(code for record in records for code in record.findings)),
    }
    return table


def _row(name: str, records: Sequence[Record], world: World) -> dict[str, float]:
    scored = [record for record in records if _has_estimate(record, name)]
    scores = np.array([record.scores[name] for record in scored]).reshape(-1, len(Score._fields))
    error, absolute, squared, covered80, covered95 = scores.T
    truth = world.numbers.get(name, np.nan)
    size = time_average(np.abs(world.curves[name])) if name in world.curves else truth
    mse, mse_se = _mean(squared)
    measures = {
        "bias": _mean(error * (100 / size if size else np.nan)),
        "coverage80": _coverage(covered80),
        "coverage95": _coverage(covered95),
        "rmse": (mse**0.5, mse_se / (2 * mse**0.5) if mse else mse_se),
    }
    if name in world.curves:
        span = world.grid[-1] - world.grid[0]
        measures |= {"ise": _mean(span * squared), "iae": _mean(span * absolute)}
    return (
        {"truth": truth, "failed": len(records) - len(scored)}
        | {"flagged": sum(bool(record.findings) for record in scored)}
        | {measure: mean for measure, (mean, _) in measures.items()}
        | {f"{measure}_se": se for measure, (_, se) in measures.items()}
    )


def _has_estimate(record: Record, name: str) -> bool:
    return name in record.scores and bool(np.isfinite(record.scores[name].error))


def _mean(values: Floats) -> tuple[float, float]:
    """The mean and its standard error."""
    count = len(values)
    with np.errstate(all="ignore"):
        return (
            float(values.mean()) if count else np.nan,
            float(values.std(ddof=1) / count**0.5) if count > 1 else np.nan,
        )


def _coverage(covered: Floats) -> tuple[float, float]:
    """Where a method gives intervals at all, a replicate without one has missed."""
    return _mean(100 * (covered if np.isnan(covered).all() else np.nan_to_num(covered)))


def _failures(records: Sequence[Record], names: list[str]) -> dict[str, list[int]]:
    """The replicates that failed, by reason."""
    failures: dict[str, list[int]] = {}
    for record in records:
        lacking = [name for name in names if not _has_estimate(record, name)]
        if record.failure or lacking:
            reason = record.failure or f"no finite estimate of {', '.join(lacking)}"
            failures.setdefault(reason, []).append(record.replicate)
    return failures


def remarks(table: pd.DataFrame) -> str:
    """A study's failures and findings in words, or "" if it had none."""
    total, failures = table.attrs["replicates"], table.attrs["failures"]
    reasons = sorted(failures, key=lambda reason: -len(failures[reason]))
    lines = [
        f"{len(failures[reason]):,} of {total:,} replicates failed, first number "
        f"{failures[reason][0]}: {reason}"
        for reason in reasons[:_REASONS_SHOWN]
    ]
    if others := sum(len(failures[reason]) for reason in reasons[_REASONS_SHOWN:]):
        lines.append(f"{others:,} more failed for other reasons.")
    lines += [
        f"{count:,} of {total:,} replicates had the finding {code}, and were scored all the same."
        for code, count in table.attrs["findings"].items()
    ]
    return "\n".join(lines)
