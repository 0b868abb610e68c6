"""Simulation studies: simulate, fit and score many data sets, on any executor."""

from odecomp.studies.driver import study
from odecomp.studies.executors import cluster
from odecomp.studies.table import remarks

__all__ = ["cluster", "remarks", "study"]
