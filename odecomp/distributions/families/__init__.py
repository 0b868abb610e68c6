"""The families that a measurement can follow. A new one is a file here, and an entry below."""

from odecomp.distributions.families.family import Family
from odecomp.distributions.families.lognormal import Lognormal
from odecomp.distributions.families.negbinomial import NegativeBinomial
from odecomp.distributions.families.normal import Normal
from odecomp.distributions.families.poisson import Poisson

FAMILIES: dict[str, Family] = {
    family.name: family for family in (Normal(), Lognormal(), Poisson(), NegativeBinomial())
}

__all__ = ["FAMILIES", "Family"]
