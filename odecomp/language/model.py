"""The checked model: the record that every later stage reads.

Every expression is sympy, with its definitions substituted. States, parameters, inputs, unknown
functions and time (`TIME`) are all plain `sympy.Symbol(name)`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import sympy

from odecomp import display
from odecomp.distributions.families import FAMILIES, Family
from odecomp.errors import Place

TIME = sympy.Symbol("t")

Kind = Literal["affine", "varying", "nonlinear"]
Scale = Literal["plain", "log", "logit"]
Modifier = Literal["lag", "bioavailability", "rate", "duration"]


@dataclass(frozen=True)
class Prior:
    """One of `distributions.priors`. Only an initial value's arguments may hold names."""

    family: str
    arguments: tuple[sympy.Expr, ...]


@dataclass(frozen=True)
class Input:
    """A data column. With a `level`, the input is 1 where the column holds that text, else 0."""

    column: str
    interpolation: Literal["linear", "hold", "next"]
    level: str | None = None


@dataclass(frozen=True)
class Smooth:
    """The B-spline basis of an unknown function: equally spaced breakpoints, ends included."""

    knots: int = 10
    order: int = 4


@dataclass(frozen=True)
class Observation:
    """`name ~ family(location, scale)`, as written. A family that takes no scale has 1."""

    name: str
    family: str
    location: sympy.Expr
    scale: sympy.Expr

    @property
    def distribution(self) -> Family:
        return FAMILIES[self.family]

    @property
    def arguments(self) -> tuple[sympy.Expr, ...]:
        return (self.location, self.scale)[: len(self.distribution.arguments)]


@dataclass(frozen=True)
class Wishart:
    """A prior on a block's precision matrix, in the order of the block's names."""

    df: float
    scale: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Block:
    """One `vary` statement: parameters whose subject effects are correlated."""

    names: tuple[str, ...]
    scales: tuple[Scale, ...]
    wishart: Wishart | None = None


@dataclass(frozen=True)
class Reason:
    """The term that keeps a model from being affine, and the state in whose equation it stands."""

    state: str
    term: sympy.Expr


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A compiled model. `odecomp.compile` makes one."""

    text: str
    states: tuple[str, ...]
    parameters: tuple[str, ...]
    #: By symbol name. A text comparison is an input of its own, named like `sex == "male"`.
    inputs: Mapping[str, Input]
    functions: Mapping[str, Smooth]
    #: The right-hand sides, in the order of `states`.
    rhs: tuple[sympy.Expr, ...]
    definitions: Mapping[str, sympy.Expr]
    #: An exact value or an uncertain one. A state that is absent has none written.
    initial: Mapping[str, sympy.Expr | Prior]
    #: The written start time, if any.
    start: float | None
    observations: tuple[Observation, ...]
    #: By summary name: `ka`, `sd(ka)`, `precision(ka)`, `adhesion(C)`.
    priors: Mapping[str, Prior]
    #: Expressions in the parameters, each of which must be positive.
    constraints: tuple[sympy.Expr, ...]
    blocks: tuple[Block, ...]
    #: Adhesions fixed by `adhesion(C) = 1e8`, by state.
    adhesion: Mapping[str, float]
    modifiers: Mapping[Modifier, Mapping[str, sympy.Expr]]
    kind: Kind
    #: x' = A x + b. A is the Jacobian of `rhs`, so in a nonlinear model both hold states.
    A: sympy.ImmutableMatrix
    b: sympy.ImmutableMatrix
    #: Where each name first stands; also `X'`, `X(0)` and `y ~` for those statements.
    places: Mapping[str, Place]
    #: Why the kind is not affine. None also if unknown functions stand in no equation.
    reason: Reason | None = None
    #: Right-hand sides (as `X'`) and definitions, with definitions not substituted.
    written: Mapping[str, sympy.Expr] = field(default_factory=dict)
    #: States whose start a saved result estimated, and which therefore never default to 0.
    estimated_starts: frozenset[str] = frozenset()

    def __repr__(self) -> str:
        return f"Model(kind={self.kind!r}, states={self.states}, parameters={self.parameters})"

    def _repr_markdown_(self) -> str:
        return display.as_markdown(self)

    def initial_name(self, state: str) -> str:
        """The summary's name for the initial value of `state`."""
        return f"{state}({self.start or 0:.15g})"
