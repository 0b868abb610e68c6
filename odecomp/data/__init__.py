"""Tables in, checked subjects, inputs and doses out."""

from odecomp.data.clock import Clock
from odecomp.data.dataset import LATE, Account, Dataset, InputPieces, Observed, Rows, take
from odecomp.data.events.formulas import names_in
from odecomp.data.events.occasions import bind, occasion_codes
from odecomp.data.events.switches import switches
from odecomp.data.events.timeline import IMPOSSIBLE_DOSE, Timeline
from odecomp.data.events.zero_starts import initial_values
from odecomp.data.files.frames import is_table
from odecomp.data.records.cleaned import Cleaned
from odecomp.data.records.options import Columns, censoring_name, input_columns, measurable
from odecomp.data.records.reading import read_data, read_design, read_times
from odecomp.data.subsets import select

__all__ = [
    "IMPOSSIBLE_DOSE",
    "LATE",
    "Account",
    "Cleaned",
    "Clock",
    "Columns",
    "Dataset",
    "InputPieces",
    "Observed",
    "Rows",
    "Timeline",
    "bind",
    "censoring_name",
    "initial_values",
    "input_columns",
    "is_table",
    "measurable",
    "names_in",
    "occasion_codes",
    "read_data",
    "read_design",
    "read_times",
    "select",
    "switches",
    "take",
]
