"""The checked data: flat arrays for all subjects together, so that cost is linear in rows.

An *occasion* is a stretch of one subject's time that begins at the start or at a reset. Occasions
are numbered through all subjects. Rows and doses are sorted by (occasion, time, order), where
`order` breaks ties at one time: a row sees the doses of lower order.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from odecomp.arrays import Floats, Ints


@dataclass(frozen=True)
class Occasions:
    subject: Ints
    start: Floats
    #: The time of the last row or dose record, and no less than `start`.
    end: Floats


@dataclass(frozen=True)
class Rows:
    """Moments at which curves are read. A row may precede its occasion's first dose."""

    occasion: Ints
    time: Floats
    order: Ints
    #: (row, input), in the order of `model.inputs`.
    inputs: Floats
    #: The row's number in the user's table, as `DataError` counts.
    source: Ints


@dataclass(frozen=True)
class Observed(Rows):
    """One entry for each measurement that is not missing."""

    #: Index into `model.observations`.
    observation: Ints
    value: Floats
    #: 1 if the truth is below `value`, -1 if above, else 0.
    censored: Ints


@dataclass(frozen=True)
class Doses(Rows):
    """One entry for each dose, with `ADDL` written out. `inputs` are those of its record."""

    state: Ints
    amount: Floats
    #: 0 for a bolus; -1 and -2 take the rate or the duration from the model.
    rate: Floats
    #: NONMEM's `SS`: 0, 1 or 2.
    steady: Ints
    interval: Floats


@dataclass(frozen=True)
class InputPieces:
    """From `time` to the occasion's next piece, the inputs are value + slope * (t - time).

    Each occasion has a piece at its start, and others only where some input jumps or kinks.
    """

    occasion: Ints
    time: Floats
    value: Floats
    slope: Floats

    def locate(self, occasion: Ints, time: Floats) -> Ints:
        """The piece in force at each moment."""
        # Complex numbers sort by real and then imaginary part, which is the order of the pieces.
        keys = self.occasion + 1j * self.time
        first = np.searchsorted(self.occasion, occasion)
        return np.maximum(np.searchsorted(keys, occasion + 1j * time, "right") - 1, first)

    def at(self, occasion: Ints, time: Floats) -> Floats:
        """The inputs at each moment, as (moment, input)."""
        piece = self.locate(occasion, time)
        return self.value[piece] + self.slope[piece] * (time - self.time[piece])[:, None]


@dataclass(frozen=True)
class Dataset:
    #: The subjects' labels as the user wrote them, or None for one series with no id column.
    ids: tuple[object, ...] | None
    occasions: Occasions
    observed: Observed
    #: For a design (`read_design`): one entry for each row of the user's table. Else empty.
    requested: Rows
    doses: Doses
    pieces: InputPieces
    #: For each observation's name, the cells that were left empty.
    missing: Mapping[str, int]
    #: The columns that were used, cleaned. Reading it again gives this dataset.
    table: pd.DataFrame
    file: str | None

    @property
    def subjects(self) -> int:
        return 1 if self.ids is None else len(self.ids)
