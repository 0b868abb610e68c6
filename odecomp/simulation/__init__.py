"""Curves and noisy data from a model, by an ordinary ODE solver that can check the splines."""

from odecomp.simulation.driver import simulate, simulate_design

__all__ = ["simulate", "simulate_design"]
