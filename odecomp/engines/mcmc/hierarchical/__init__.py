"""Metropolis within Gibbs for groups with normal effects."""
