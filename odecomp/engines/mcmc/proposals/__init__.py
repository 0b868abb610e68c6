"""Distributions to propose from: mixtures and transport maps."""
