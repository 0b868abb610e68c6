"""Samplers and optimisers that see only arrays and callables."""

from odecomp.engines.newton import LeastSquares, gauss_newton
from odecomp.engines.sampler import Chains, metropolis

__all__ = ["Chains", "LeastSquares", "gauss_newton", "metropolis"]
