"""The two kinds of result."""

from odecomp.inference.outcome import Finding, Outcome


class Result:
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome

    @property
    def findings(self) -> list[Finding]:
        return list(self.outcome.findings)


class Estimate(Result):
    """A point estimate."""


class Posterior(Result):
    """Posterior draws."""
