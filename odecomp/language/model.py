"""The checked model: the record that every later stage reads.

Every expression is sympy, with its definitions substituted. States, parameters, inputs, unknown
functions and time (`TIME`) are all plain `sympy.Symbol(name)`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import inf
from typing import Literal

import sympy

from odecomp import display
from odecomp.distributions.families import FAMILIES, Family
from odecomp.errors import Place
from odecomp.parameters import parts_of

TIME = sympy.Symbol("t")

Kind = Literal["affine", "varying", "nonlinear"]
Scale = Literal["plain", "log", "logit"]
Modifier = Literal["lag", "bioavailability", "rate", "duration"]

#: The values that each `vary` scale allows.
RANGES = {"plain": (-inf, inf), "log": (0.0, inf), "logit": (0.0, 1.0)}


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
    #: The column names occasions, and the input stands for its labels and not for its numbers.
    occasions: bool = False


@dataclass(frozen=True)
class Smooth:
    """The B-spline basis of an unknown function: equally spaced breakpoints, ends included."""

    knots: int = 10
    order: int = 4
    #: The knots were not written, and are only the first that a fit tries.
    grows: bool = True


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
    """One `vary` statement: parameters whose effects are correlated."""

    #: With `by`, each is like `CL|OCC`.
    names: tuple[str, ...]
    scales: tuple[Scale, ...]
    wishart: Wishart | None = None
    #: The column of the occasions, if it is they that differ and not the subjects.
    by: str | None = None

    @property
    def parameters(self) -> tuple[str, ...]:
        return tuple(parts_of(name)[0] for name in self.names)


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
    #: Medians and spreads that are set and not estimated, by summary name. Such a median is among
    #: the `parameters`, since each subject has a value of its own.
    fixed: Mapping[str, float] = field(default_factory=dict)
    #: The scale of each parameter that `vary` names, even if its spread is fixed at 0.
    scales: Mapping[str, Scale] = field(default_factory=dict)
    #: After `occasions.with_occasions`: how many each column has, and the model before that.
    occasions: Mapping[str, int] = field(default_factory=dict)
    origin: "Model | None" = None

    @property
    def declared(self) -> "Model":
        """The model as its text has it, which suits any number of occasions."""
        return self.origin or self

    @property
    def occasion_columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(block.by for block in self.blocks if block.by))

    def __repr__(self) -> str:
        return f"Model(kind={self.kind!r}, states={self.states}, parameters={self.parameters})"

    def _repr_markdown_(self) -> str:
        return display.as_markdown(self)

    def initial_name(self, state: str) -> str:
        """The summary's name for the initial value of `state`."""
        return f"{state}({self.start or 0:.15g})"
