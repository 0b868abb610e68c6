"""lognormal(meanlog, sdlog): normal in the measurement's logarithm."""

from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from odecomp.arrays import Bools, Floats
from odecomp.distributions.families.normal import Normal


class Lognormal(Normal):
    name = "lognormal"
    arguments = ("meanlog", "sdlog")
    logarithmic = positive = True
    cures: ClassVar[Mapping[str, str]] = {
        "wider": Normal.cures["wider"],
        "uneven": Normal.cures["uneven"],
        "down": Normal.cures["uneven"],
    }

    def link(self, y: Floats) -> Floats:
        return np.log(y)

    def log_slope(self, y: Floats) -> Floats:
        return -np.log(y)

    def centre(self, location: Floats) -> Floats:
        """The median."""
        return np.exp(location)

    def impossible(self, y: Floats, exact: Bools | bool) -> tuple[Bools, str]:
        return y <= 0, (
            "has log-normal noise, so it cannot be {cell}. Write a value below a detection limit "
            "like <0.05, leave the cell empty, or use normal noise"
        )
