"""The names that results give to unknowns which the model text does not name itself."""

from itertools import combinations
from typing import Literal, NamedTuple, Self

Kind = Literal["sd", "precision", "corr", "partial", "adhesion", "roughness"]
_KINDS: tuple[Kind, ...] = ("sd", "precision", "corr", "partial", "adhesion", "roughness")


class Derived(NamedTuple):
    """A name such as `sd(CL)` or `corr(CL,V)`, in its parts."""

    kind: Kind
    of: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.kind}({','.join(self.of)})"

    @classmethod
    def parse(cls, name: object) -> Self | None:
        """For names that a user gives. None for any other, such as `k` or `X(0)`."""
        head, _, rest = str(name).partition("(")
        kind = next((kind for kind in _KINDS if kind == head), None)
        return cls(kind, tuple(rest[:-1].split(","))) if kind and rest.endswith(")") else None


def kind_of(name: object) -> Kind | None:
    derived = Derived.parse(name)
    return derived.kind if derived else None


def sd_name(parameter: str) -> str:
    return str(Derived("sd", (parameter,)))


def precision_name(*parameters: str) -> str:
    return str(Derived("precision", parameters))


def corr_name(*parameters: str) -> str:
    return str(Derived("corr", parameters))


def corr_names(parameters: tuple[str, ...]) -> list[str]:
    return [corr_name(*pair) for pair in combinations(parameters, 2)]


def partial_name(first: str, second: str) -> str:
    return str(Derived("partial", (first, second)))


def adhesion_name(state: str) -> str:
    return str(Derived("adhesion", (state,)))


def roughness_name(function: str) -> str:
    return str(Derived("roughness", (function,)))
