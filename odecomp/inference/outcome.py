"""What a fit or a sample found: plain named arrays, from which every result is computed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset
from odecomp.language.model import Model
from odecomp.likelihood.numerics import Numerics

Code = Literal[
    "not-converged",
    "uncertain-optimum",
    "not-identified",
    "multiple-optima",
    "ode-misfit",
    "noise-misfit",
]

#: How far a column of a point estimate moves along a direction that the data leave flat.
FLAT_MOVE = 1e-6
#: That of the intervals which a result holds and prints.
LEVEL = 0.95


@dataclass(frozen=True)
class Finding:
    """Something about a result that its user must know. The message says what to do."""

    code: Code
    message: str


@dataclass(frozen=True)
class Outcome:
    """The values have *columns*, each a full set of parameters.

    After `sample` the columns are the draws, chain after chain. After `fit`, column 0 is the
    optimum, and column k + 1 has moved `steps[k]` standard errors along one of some independent
    directions. The variance of any quantity x is then the sum of ((x[k + 1] - x[0]) / steps[k])^2.
    A step of 0 marks a move of FLAT_MOVE, relative, along a flat direction: what it changes in
    proportion is not identified.
    """

    model: Model
    dataset: Dataset
    #: The call's options and seed, as JSON types.
    settings: Mapping[str, Any]
    numerics: Numerics
    #: By summary name and in the summary's order, as (column,). A name such as `X(0)` is here for
    #: one series and in `subject_values` for several. A fixed adhesion is here too.
    values: Mapping[str, Floats]
    #: Each unknown function's coefficients in `numerics.bases`, as (coefficient, column).
    functions: Mapping[str, Floats]
    #: The priors that were used, as text, by name.
    priors: Mapping[str, str]
    findings: tuple[Finding, ...]
    #: `log_likelihood` at the optimum, `df(a)` for each unknown function, and so on.
    statistics: Mapping[str, float]
    #: 0 after `fit`.
    chains: int = 0
    steps: Floats = field(default_factory=lambda: np.empty(0))
    #: After `fit`: the bounds of the names that have any, and Student's degrees of freedom.
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    freedom: float = np.inf
    #: In a population each direction has its own, and `freedom` is not used.
    freedoms: Floats = field(default_factory=lambda: np.empty(0))
    #: What varies between subjects, as (subject, k). Entry k goes with column `subject_columns[k]`.
    #: After `fit` these are all the columns, and then further ones that go with column 0 and move
    #: each subject's own effects; `subject_steps` is their `steps`.
    subject_values: Mapping[str, Floats] = field(default_factory=dict)
    subject_columns: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    subject_steps: Floats = field(default_factory=lambda: np.empty(0))
    #: After `fit`: the intervals at LEVEL that come from the profile likelihood.
    ends: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    #: In a population: the medians and covariate effects that each spread is measured about.
    fitted_means: float = 0.0
