"""The profile likelihood of a point estimate, as a table."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from odecomp.errors import ModelError, did_you_mean
from odecomp.inference.outcome import Outcome
from odecomp.inference.profiles.traces import traces
from odecomp.results.tables import fixed_names, shared_columns


def profiled_names(outcome: Outcome) -> list[str]:
    """The rows of the summary that were estimated."""
    fixed = fixed_names(outcome)
    return [name for name in shared_columns(outcome) if name not in fixed]


def profiles_table(outcome: Outcome, names: Sequence[Any] | None = None) -> pd.DataFrame:
    """`name`, `value` and `log_likelihood`, by default for all that was estimated."""
    if outcome.chains:
        raise ModelError(
            "a profile likelihood needs the point estimate of `fit`, and this is a posterior",
            suggestion="Use `fit`, or see the posterior's `draws`.",
        )
    known = profiled_names(outcome)
    for name in (names := names or known):
        if not isinstance(name, str) or name not in known:
            hint = did_you_mean(str(name), known) or f"It estimated {', '.join(known) or 'none'}."
            raise ModelError(f"the fit has no estimate of {name!r} to profile", None, hint)
    rows = [
        (name, *row)
        for name, trace in zip(names, traces(outcome, names), strict=True)
        for row in zip(*trace, strict=True)
    ]
    return pd.DataFrame(rows, columns=["name", "value", "log_likelihood"])
