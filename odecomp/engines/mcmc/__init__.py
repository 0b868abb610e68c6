"""Markov chain kernels, and running them until they converge."""
