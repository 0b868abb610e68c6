"""What `fit` and `sample` return."""

from odecomp.results.result import Estimate, Posterior, Result

__all__ = ["Estimate", "Posterior", "Result"]
