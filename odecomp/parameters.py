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


def within_name(parameter: str, column: str | None) -> str:
    """What varies between the occasions of a column, as in `sd(CL|OCC)`."""
    return parameter if column is None else f"{parameter}|{column}"


def parts_of(within: str) -> tuple[str, str]:
    """The parameter, and the column if there is one."""
    parameter, _, column = within.partition("|")
    return parameter, column


def effect_name(within: str, number: int) -> str:
    """The effect of a subject's first, second, … occasion, on the `vary` scale."""
    return f"effect({within},{number})"


def occasion_name(column: str, number: int | None = None) -> str:
    """The input that codes a column's occasions, or that is 1 in a subject's numbered one."""
    return f"occasion({column})" if number is None else f"occasion({column},{number})"


def on_occasion_name(name: str, column: str, label: str) -> str:
    return f"{name}[{column}={label}]"
