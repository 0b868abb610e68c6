"""Rough sizes of the unknowns, by dimensional analysis.

Terms that are added are taken to be alike in size, arguments of exp and sin to be near 1, and each
state to change over a third of the time span. In logarithms these are linear equations, solved by
least squares. So the sizes follow the units of the data, and with them the starts and priors.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import sympy

from odecomp.arrays import Floats
from odecomp.compiler.printer import evaluate
from odecomp.data import Dataset, Observed
from odecomp.language.functions import Absolute, Comparison, Maximum, Minimum
from odecomp.language.model import TIME, Model, Observation, Prior

#: A logarithm of size, as {unknown or known name: power}. The name "" stands for e.
Form = dict[str, float]

_FIRM, _WEAK = 5.0, 0.3
#: In e-folds, the spread of the equations' weights in another reading.
_DISCORD = 1.5
#: The series, and the rows of each, that are enough to tell the pace.
_SERIES, _FEWEST_ROWS, _MOST_ROWS = 3, 12, 4096


@dataclass(frozen=True)
class Scales:
    #: For each parameter, state and unknown function.
    size: dict[str, float]
    #: For each state, at its start.
    starts: dict[str, float]
    #: For those that stand in an exponent, such as `lk` in exp(lk): the value that fits.
    exponent: dict[str, float]
    #: The power of 1 / time in each one's units.
    tempo: dict[str, float]
    #: For those that are compared with `t`: their values at the data's first and last times.
    instants: dict[str, tuple[float, float]]
    #: Some measurement is negative, so that a state's sign is open.
    signed: bool
    #: In e-folds, how much faster the measurements change than the sizes suppose.
    pace: float
    #: The equations, as matrix @ logs = target, and each name's column.
    matrix: Floats
    target: Floats
    column: dict[str, int]

    def other_readings(self, rng: np.random.Generator, names: list[str], count: int) -> Floats:
        """(reading, name): how far the logs of the sizes move when some equations count for more.

        Terms that are added are not always alike, and least squares splits the difference. This is
        the Bayesian bootstrap of that fit, which finds what follows if one side is right.
        """
        weights = np.exp(_DISCORD * rng.standard_normal((count, len(self.target))))
        logs = [np.linalg.lstsq(w[:, None] * self.matrix, w * self.target)[0] for w in weights]
        moves = np.array(logs) - np.linalg.lstsq(self.matrix, self.target)[0]
        return np.pad(moves, [(0, 0), (0, 1)])[:, [self.column.get(name, -1) for name in names]]


def scales_of(model: Model, dataset: Dataset, bounds: Mapping[str, tuple[float, float]]) -> Scales:
    balance = _balance(model.declared)
    equations, known = list(balance.equations), {"": 1.0}
    known[TIME.name] = _log_size(dataset.segments.end - dataset.segments.start) - np.log(3)
    for name, column in zip(model.inputs, dataset.pieces.value.T, strict=True):
        known[name] = _log_size(np.append(column, dataset.observed.inputs[:, len(known) - 2]))
    for expression, name in balance.given.items():
        inputs = np.concatenate([dataset.pieces.value, dataset.observed.inputs])
        (value,) = evaluate([expression], dict(zip(model.inputs, inputs.T, strict=True)))
        logs = np.log(np.abs(value[np.isfinite(value) & (value != 0)]))
        known[name] = float(logs.mean()) if len(logs) else 0.0
    for k in np.unique(dataset.doses.state):
        amounts = np.maximum(dataset.doses.amount, dataset.doses.rate)[dataset.doses.state == k]
        equations.append((1.0, {model.states[k]: 1.0, "": -_log_size(amounts)}))
    for i, observation in enumerate(model.observations):
        own = dataset.observed.observation == i
        y = dataset.observed.value[own]
        if len(y):
            known[f"location {i}"], known[f"scale {i}"] = _data_sizes(observation, y)
        if len(y) and (logged := _logged(observation.location)) and logged[1].is_Symbol:
            # A state that is seen on a log scale may start far from its usual size.
            first = np.diff(dataset.observed.segment[own], prepend=-1) > 0
            linked = observation.distribution.link(y[first])
            known[f"start {logged[1].name}"] = float(np.max(linked / logged[0]))
    for name, (low, high) in bounds.items():
        if 0 < low < high < np.inf:  # weighted as a prior that is uniform in the logarithm
            weight = min(np.sqrt(12) / np.log(high / low), _FIRM)
            equations.append((weight, {name: 1.0, "": -(np.log(low) + np.log(high)) / 2}))
    for name in model.declared.parameters:
        if median := model.fixed.get(name):
            equations.append((_FIRM, {name: 1.0, "": -float(np.log(abs(median)))}))
    for state in model.states:
        if f"start {state}" not in known:
            equations.append((_FIRM, {f"start {state}": 1.0, state: -1.0}))

    unknown = sorted({name for _, form in equations for name in form}.difference(known))
    place = {name: i for i, name in enumerate(unknown)}
    matrix, target = np.zeros((len(equations), len(unknown))), np.zeros((len(equations), 2))
    for row, (weight, form) in enumerate(equations):
        for name, power in form.items():
            if name in known:
                target[row, 0] -= weight * power * known[name]
                target[row, 1] += weight * power * (name == TIME.name)
            else:
                matrix[row, place[name]] = weight * power
    solved, tempo = (
        dict(zip(unknown, column, strict=True))
        for column in np.linalg.lstsq(matrix, target)[0].clip(-300, 300).T.tolist()
    )
    first, last = float(dataset.segments.start.min()), float(dataset.segments.end.max())
    names = (*model.parameters, *model.states, *model.functions)
    return Scales(
        {name: float(np.exp(solved.get(name, 0.0))) for name in names},
        {s: float(np.exp((solved | known).get(f"start {s}", 0.0))) for s in model.states},
        {name: float(solved.get(f"exp {name}", 0.0) / p) for name, p in balance.exponents.items()},
        {name: tempo.get(name, 0.0) for name in names}
        | {model.initial_name(state): tempo.get(state, 0.0) for state in model.states},
        {
            name: (offset + slope * first, offset + slope * last)
            for name, (offset, slope) in balance.instants.items()
        },
        bool((dataset.observed.value < -0.2 * np.abs(dataset.observed.value).max()).any()),
        _pace(dataset.observed),
        matrix,
        target[:, 0],
        place,
    )


def _pace(rows: Observed) -> float:
    """By the lag at which the longest series' autocorrelation falls to 1/e.

    A third of the time span is far too slow for a record of many periods.
    """
    series = rows.segment * (rows.observation.max(initial=0) + 1) + rows.observation
    counts, pace = np.bincount(series), 0.0
    for number in np.argsort(-counts)[: min(np.count_nonzero(counts > _FEWEST_ROWS), _SERIES)]:
        y = rows.value[series == number][:: -(-counts[number] // _MOST_ROWS)]
        memory = np.fft.irfft(np.abs(np.fft.rfft(y - y.mean(), 2 * len(y))) ** 2)
        pace = max(pace, np.log(len(y) / 3 / ((memory < memory[0] / np.e).argmax() or len(y))))
    return float(pace)


def _log_size(values: Floats) -> float:
    return float(np.log(np.sqrt(np.mean(np.square(values))) or 1.0))


def _logged(location: sympy.Expr) -> tuple[float, sympy.Expr] | None:
    """(c, x) if the location is c * log(x)."""
    factor, rest = location.as_independent(*location.free_symbols, as_Add=False)
    return (float(factor), rest.args[0]) if isinstance(rest, sympy.log) else None


def _data_sizes(observation: Observation, y: Floats) -> tuple[float, float]:
    """The log sizes of what `_balance` reads as the observation's location and scale."""
    noise, y = observation.distribution.rough_scale(y), observation.distribution.link(y)
    if logged := _logged(observation.location):
        return float(np.mean(y / logged[0]) + 0.5 * np.std(y / logged[0])), float(np.log(noise))
    return _log_size(y), float(np.log(noise))


class _Balance:
    """Collects weighted equations `form = 0` from expressions."""

    def __init__(self, model: Model) -> None:
        self.equations: list[tuple[float, Form]] = []
        self.exponents: dict[str, float] = {}
        #: Expressions in the inputs alone, whose sizes the data give, with names to stand for them.
        self.given: dict[sympy.Expr, str] = {}
        #: The parameters that are compared with `t`, each as offset + slope * t.
        self.instants = _instants(model)
        self._inputs = set(map(sympy.Symbol, model.inputs))
        self._free = {*model.parameters, *model.functions} - model.fixed.keys()
        self._seen: dict[sympy.Expr, Form] = {}

    def equate(self, expression: sympy.Expr, size: Form, weight: float = 1.0) -> None:
        for term in sympy.Add.make_args(expression):
            if term != 0:
                self.equations.append((weight, _combined([(1, self.form(term)), (-1, size)])))

    def form(self, node: sympy.Expr) -> Form:
        if node not in self._seen:
            self._seen[node] = self._form(node)
        return self._seen[node]

    def _form(self, node: sympy.Expr) -> Form:
        if node.is_number:
            return {"": float(np.log(abs(float(node)) or 1.0))}
        if node.is_Symbol:
            return {node.name: 1.0}
        if node.free_symbols <= self._inputs:
            return {self.given.setdefault(node, f"given {len(self.given)}"): 1.0}
        if (gap := _gap(node)) is not None:
            return self._elapsed(gap, isinstance(node, Comparison))
        if node.is_Mul:
            return _combined([(1, self.form(factor)) for factor in node.args])
        if isinstance(node, sympy.exp) or (node.is_Pow and node.base.is_number):
            return self._exponential(node.exp * sympy.log(node.base))
        if node.is_Pow:
            if not node.exp.is_number:
                self.equate(node.exp, {}, _FIRM)
                # A ratio such as c/K is raised to an unknown power because it has no units.
                if node.base.is_Mul and any(s.name in self._free for s in node.base.free_symbols):
                    self.equate(node.base, {})
            power = (
                float(node.exp)
                if node.exp.is_number
                else -1
                if node.exp.could_extract_minus_sign()
                else 1
            )
            return _combined([(power, self.form(node.base))])
        if node.is_Add or isinstance(node, Maximum | Minimum | Comparison | Absolute):
            terms = [term for term in node.args if term != 0]
            mean = _combined([(1 / len(terms), self.form(term)) for term in terms])
            for term in terms:
                self.equate(term, mean)
            return {} if isinstance(node, Comparison) else mean
        self.equate(node.args[0], {}, _WEAK if isinstance(node, sympy.log) else 1.0)
        return {}

    def _elapsed(self, gap: sympy.Expr, compared: bool) -> Form:
        """The time since an instant is like the time span, wherever the axis has its zero."""
        size = self.form(gap.coeff(TIME) * TIME)
        for term in gap.args:
            if not (term.is_number or any(s.name in self.instants for s in term.free_symbols)):
                self.equate(term, size)
        return {} if compared else size

    def _exponential(self, argument: sympy.Expr) -> Form:
        """A name added in an exponent can make it any size. All else there is near 1."""
        size: Form = {}
        known: Form = {}
        for term in sympy.Add.make_args(argument):
            factor, name = term.as_independent(*term.free_symbols, as_Add=False)
            if not size and name.is_Symbol and name.name in self._free:
                power = self.exponents.setdefault(name.name, float(factor))
                size = {f"exp {name.name}": float(factor) / power}
            if term.free_symbols <= self._inputs:
                known = _combined([(1, known), (1, self.form(sympy.exp(term)))])
            else:
                self.equate(term, {})
        return size | known


def _gap(node: sympy.Basic) -> sympy.Expr | None:
    """A sum, or the difference of two things compared, if it is a number times `t` less others."""
    if isinstance(node, Comparison | Maximum | Minimum):
        node = node.args[0] - node.args[1]
    if not node.is_Add or TIME not in node.free_symbols:
        return None
    slope = node.coeff(TIME)
    if not slope.is_number or slope == 0 or (node - slope * TIME).has(TIME):
        return None
    others = [term.as_coeff_Mul()[0] for term in node.args if not term.has(TIME)]
    return node if any(factor / slope < 0 for factor in others) else None


def _instants(model: Model) -> dict[str, tuple[float, float]]:
    """In `t > start + length`, one parameter is an instant and the others are durations."""
    parts = (*model.rhs, *(part for seen in model.observations for part in seen.arguments))
    nodes = {node for part in parts if part.has(TIME) for node in sympy.preorder_traversal(part)}
    gaps = [gap for gap in map(_gap, nodes) if gap is not None]
    found: dict[str, tuple[float, float]] = {}
    for gap in sorted(gaps, key=lambda gap: (len(gap.free_symbols), sympy.default_sort_key(gap))):
        if any(symbol.name in found for symbol in gap.free_symbols):
            continue
        for symbol in (sympy.Symbol(n) for n in model.parameters if n not in model.fixed):
            factor = gap.diff(symbol) if symbol in gap.free_symbols else sympy.S.Zero
            if factor.is_number and factor / gap.coeff(TIME) < 0:
                constant = gap.as_independent(*gap.free_symbols, as_Add=True)[0]
                found[symbol.name] = float(-constant / factor), float(-gap.coeff(TIME) / factor)
                break
    return found


def _combined(parts: list[tuple[float, Form]]) -> Form:
    total: Form = {}
    for factor, form in parts:
        for name, power in form.items():
            total[name] = total.get(name, 0.0) + factor * power
    return total


@lru_cache(maxsize=128)
def _balance(model: Model) -> _Balance:
    balance, time = _Balance(model), TIME.name
    for state, rhs in zip(model.states, model.rhs, strict=True):
        balance.equate(rhs, {state: 1.0, time: -1.0})
    for state, value in model.initial.items():
        if not isinstance(value, Prior):
            balance.equate(value, {f"start {state}" if value.free_symbols else state: 1.0})
    for i, observation in enumerate(model.observations):
        logged = _logged(observation.location)
        balance.equate(logged[1] if logged else observation.location, {f"location {i}": 1.0}, _FIRM)
        if not observation.scale.is_number:
            balance.equate(observation.scale, {f"scale {i}": 1.0})
    brief = {time: 1.0, "": -np.log(20)}
    for modifier, by_state in model.modifiers.items():
        for state, expression in by_state.items():
            rate = _combined([(1, {state: 1.0}), (-1, brief)])
            balance.equate(expression, {"bioavailability": {}, "rate": rate}.get(modifier, brief))
    return balance
