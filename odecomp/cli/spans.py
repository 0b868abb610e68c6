"""When to predict, if the user does not say."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from odecomp.results import Result

_INTERVALS = 100


def across_data(result: "Result", subject: str | None) -> list[tuple[list[float], Any]]:
    """Pairs of times and a subject for `predict`. No curve exists before its subject's start."""
    import pandas as pd

    from odecomp.results.prediction import position

    dataset = result.outcome.dataset
    segments = dataset.segments
    starts = pd.Series(segments.start).groupby(segments.subject).first().to_numpy()
    ends = pd.Series(segments.end).groupby(segments.subject).max().to_numpy()
    if subject in ("typical", "new") or (subject is None and starts.min() == starts.max()):
        return [(_evenly(starts.max(), ends.max()), subject)]
    ids = dataset.ids or ()
    chosen = range(len(ids)) if subject is None else [position(dataset, subject)]
    return [(_evenly(starts[i], ends[i]), ids[i]) for i in chosen]


def _evenly(start: float, end: float) -> list[float]:
    between = (start + (end - start) * k / _INTERVALS for k in range(1, _INTERVALS))
    return [start, *(max(start, float(f"{time:.15g}")) for time in between), end]
