"""Samplers and optimisers that see only arrays and callables."""

from odecomp.engines.mcmc.metropolis import Chains, metropolis
from odecomp.engines.optimise.least_squares import LeastSquares, gauss_newton

__all__ = ["Chains", "LeastSquares", "gauss_newton", "metropolis"]
