"""Samplers and optimisers that see only arrays and callables."""

from odecomp.engines.sampler import Chains, metropolis

__all__ = ["Chains", "metropolis"]
