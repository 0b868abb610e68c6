"""Priors, and the families of observations."""
