"""The unknowns of a model and its data, with their bounds and written priors."""

from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
import sympy

from odecomp.data import Dataset, initial_values
from odecomp.distributions import DISTRIBUTIONS
from odecomp.inference.coordinates import Belief, Coordinate
from odecomp.inference.scales import Scales
from odecomp.inference.space import Shape, Space, partial_name, roughness_name
from odecomp.language.model import Model, Prior
from odecomp.smoothing.numerics import Numerics

#: Noise is kept above this share of the data's spread, so that noise-free data have an optimum.
_LEAST_NOISE = 1e-10
#: An unbounded unknown's steps are linear within this share of its size, and logarithmic beyond.
_LINEAR_SHARE = 0.2
_VARY_BOUNDS = {"plain": (-np.inf, np.inf), "log": (0.0, np.inf), "logit": (0.0, 1.0)}


def written_belief(prior: Prior | None, on_precision: bool = False) -> Belief | None:
    if prior is None:
        return None
    return Belief(prior.family, tuple(map(float, prior.arguments)), True, on_precision)


def open_starts(model: Model, dataset: Dataset) -> dict[str, Prior | None]:
    """The states whose initial value is uncertain (with its prior) or estimated (None)."""
    return {
        state: value
        for state, value in initial_values(model, dataset).items()
        if value is None or isinstance(value, Prior)
    }


def is_plain(prior: Prior | None) -> bool:
    """Whether a start's prior is the same for all subjects and parameter values."""
    return prior is None or all(argument.is_number for argument in prior.arguments)


def pooled_space(
    model: Model, dataset: Dataset, numerics: Numerics, scales: Scales, density: bool
) -> Space:
    """The unknowns if all subjects were alike."""
    structure = _structure(model)
    coordinates = []
    for template in structure.coordinates:
        size, exponent = scales.size[template.name], scales.exponent.get(template.name)
        coordinates.append(_sized(template, size, exponent))
    for state, prior in open_starts(model, dataset).items():
        belief = written_belief(prior) if is_plain(prior) else None
        template = Coordinate(model.initial_name(state), "parameter", 1, 1, prior=belief)
        coordinates.append(_sized(_supported(template), _start_size(model, dataset, state, scales)))
    shapes = tuple(
        Shape(name, basis.shapes, 1.0, scales.exponent[name])
        if name in scales.exponent
        else Shape(name, basis.shapes, scales.size[name])
        for name, basis in numerics.bases.items()
    )
    fixed = {roughness_name(name): 1.0 for name in model.functions}
    return Space(tuple(coordinates), shapes, (), fixed, structure.constraints, density)


def population_space(model: Model, pooled: Space, point: np.ndarray, own: set[str]) -> Space:
    """`pooled` with the variation between subjects, and without the starts that each has `own`."""
    typical = dict(zip(pooled.names, np.abs(pooled.slopes(point)[0]), strict=True))
    coordinates = [c for c in pooled.coordinates if c.name not in own]
    by_name = {c.name: c for c in coordinates}
    for block in model.blocks:
        for name, scale in zip(block.names, block.scales, strict=True):
            plain = scale == "plain" and not by_name[name].linear
            size = max(typical[name], 0.3 * by_name[name].size) if plain else 1.0
            prior = written_belief(model.priors.get(f"sd({name})"))
            prior = prior or written_belief(model.priors.get(f"precision({name})"), True)
            spread = Coordinate(f"sd({name})", "spread", size, 0.3 * size, lower=0.0, prior=prior)
            coordinates.append(_supported(spread))
        coordinates += [
            Coordinate(partial_name(*pair), "partial", 1, 1, lower=-1.0, upper=1.0)
            for pair in combinations(block.names, 2)
        ]
    return replace(pooled, coordinates=tuple(coordinates), blocks=model.blocks)


def adhesion_coordinate(name: str, threshold: float, prior: Belief) -> Coordinate:
    return _supported(Coordinate(name, "adhesion", threshold, threshold, lower=0.0, prior=prior))


def _start_size(model: Model, dataset: Dataset, state: str, scales: Scales) -> float:
    """A state that is seen on a log scale may start far below its usual size."""
    for i, observation in enumerate(model.observations):
        rows = np.flatnonzero(dataset.observed.observation == i)
        y = dataset.observed.value[rows[np.diff(dataset.observed.segment[rows], prepend=-1) > 0]]
        direct = observation.location == sympy.log(sympy.Symbol(state))
        if observation.family == "lognormal" and direct and len(y):
            return float(y.max())
    return scales.size[state]


def _sized(template: Coordinate, size: float, exponent: float | None = None) -> Coordinate:
    if not template.bounded:
        if exponent is not None:
            return replace(template, size=size, scale=size, centre=exponent, linear=True)
        return replace(template, size=size, scale=_LINEAR_SHARE * size)
    if template.role == "noise" and template.lower == 0 and not template.prior:
        template = replace(template, floor=min(_LEAST_NOISE * size, template.upper / 2))
    return replace(template, size=size, scale=size)


def _supported(coordinate: Coordinate) -> Coordinate:
    """Bounded by its prior's support."""
    if not (prior := coordinate.prior):
        return coordinate
    low, high = DISTRIBUTIONS[prior.family].support(*prior.arguments)
    if prior.on_precision:
        low, high = high**-0.5, low**-0.5 if low > 0 else np.inf
    return replace(coordinate, lower=max(coordinate.lower, low), upper=min(coordinate.upper, high))


@dataclass(frozen=True)
class _Structure:
    coordinates: tuple[Coordinate, ...]
    constraints: tuple[sympy.Expr, ...]


@lru_cache(maxsize=128)
def _structure(model: Model) -> _Structure:
    """The parameters in an order in which each one's bounds use only those before it."""
    noise, positive = _noise_parameters(model)
    vary = {n: s for block in model.blocks for n, s in zip(block.names, block.scales, strict=True)}
    found = {}
    for name in model.parameters:
        low, high = _VARY_BOUNDS[vary.get(name, "log" if name in positive else "plain")]
        if prior := written_belief(model.priors.get(name)):
            prior = replace(prior, scale=vary.get(name, "plain"))
        role = "noise" if name in noise else "parameter"
        found[name] = _supported(Coordinate(name, role, 1, 1, 0.0, low, high, prior=prior))  # type: ignore[arg-type]
    needs: dict[str, list[str]] = {name: [] for name in model.parameters}
    margins = sorted(model.constraints, key=lambda margin: len(margin.free_symbols))
    left = [margin for margin in margins if not _enforce(margin, found, needs)]
    order = TopologicalSorter(needs).static_order()
    return _Structure(tuple(found[name] for name in order), tuple(left))


def _enforce(margin: sympy.Expr, found: dict[str, Coordinate], needs: dict[str, list[str]]) -> bool:
    """Make `margin > 0` a bound on a parameter in which it is linear, with a known sign."""
    positive = {
        sympy.Symbol(n): sympy.Dummy(positive=True) for n, c in found.items() if c.lower >= 0
    }
    symbols = sorted(margin.free_symbols, key=lambda symbol: symbol.name, reverse=True)
    slopes = {symbol: margin.diff(symbol) for symbol in symbols}
    rising = {
        symbol: slope.xreplace(positive).is_positive
        for symbol, slope in slopes.items()
        if not slope.has(symbol) and slope.xreplace(positive).is_nonzero
    }
    for symbol in sorted((s for s in rising if rising[s] is not None), key=lambda s: not rising[s]):
        bound, old = -margin.subs(symbol, 0) / slopes[symbol], found[symbol.name]
        wider = {**needs, old.name: [*needs[old.name], *sorted(s.name for s in bound.free_symbols)]}
        try:
            TopologicalSorter(wider).prepare()
        except CycleError:
            continue
        needs.update(wider)
        if bound.is_number and rising[symbol]:
            found[old.name] = replace(old, lower=max(old.lower, float(bound)))
        elif bound.is_number:
            found[old.name] = replace(old, upper=min(old.upper, float(bound)))
        elif rising[symbol]:
            found[old.name] = replace(old, above=(*old.above, bound))
        else:
            found[old.name] = replace(old, below=(*old.below, bound))
        return True
    return False


def _noise_parameters(model: Model) -> tuple[set[str], set[str]]:
    """Those that only set noise scales, and those among them that this makes positive."""
    starts = [
        part
        for value in model.initial.values()
        for part in (value.arguments if isinstance(value, Prior) else [value])
    ]
    modifiers = [value for by_state in model.modifiers.values() for value in by_state.values()]
    elsewhere = [*model.rhs, *starts, *modifiers, *(o.location for o in model.observations)]
    scales = [observation.scale for observation in model.observations]
    powers = [p.exp for scale in scales for p in scale.atoms(sympy.exp, sympy.Pow)]

    def names(expressions: list[sympy.Expr]) -> set[str]:
        return {symbol.name for expression in expressions for symbol in expression.free_symbols}

    noise = names(scales).intersection(model.parameters) - names(elsewhere)
    return noise, noise - names(powers)
