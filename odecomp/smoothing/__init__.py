"""Curves and likelihoods for batches of parameter sets, with the splines integrated out."""
