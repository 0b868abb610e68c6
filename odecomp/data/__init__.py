"""Tables in, checked subjects, inputs and doses out."""

from odecomp.data.reading import read_data, read_design
from odecomp.data.records import Dataset
from odecomp.data.subsets import select

__all__ = ["Dataset", "read_data", "read_design", "select"]
