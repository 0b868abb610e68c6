"""The unknowns of a model and its data, with their bounds and written priors."""

from dataclasses import dataclass, replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import combinations

import numpy as np
import sympy

from odecomp.data import Dataset, initial_values
from odecomp.distributions.priors import DISTRIBUTIONS
from odecomp.errors import ModelError
from odecomp.inference.parameters.coordinates import ASINH, Coordinate, NumericPrior, Role
from odecomp.inference.parameters.scales import Scales
from odecomp.inference.parameters.space import Shape, Space
from odecomp.language.model import RANGES, Model, Prior
from odecomp.likelihood.numerics import Numerics
from odecomp.parameters import partial_name, precision_name, roughness_name, sd_name

#: Noise is kept above this share of the data's spread, so that noise-free data have an optimum.
_LEAST_NOISE = 1e-10
#: An unbounded unknown's steps are linear within this share of its size, and logarithmic beyond.
_LINEAR_SHARE = 0.2
NOTHING_UNKNOWN = "the model has nothing to estimate: every name in it has a value"


def written_prior(prior: Prior | None, on_precision: bool = False) -> NumericPrior | None:
    if prior is None:
        return None
    return NumericPrior(prior.family, tuple(map(float, prior.arguments)), True, on_precision)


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


def bounds_of(model: Model) -> dict[str, tuple[float, float]]:
    """The parameters' bounds that are numbers."""
    return {c.name: (c.lower, c.upper) for c in _structure(model).coordinates}


def pooled_space(
    model: Model, dataset: Dataset, numerics: Numerics, scales: Scales, density: bool
) -> Space:
    """The unknowns if all subjects were alike."""
    structure = _structure(model)
    coordinates = []
    for template in structure.coordinates:
        coordinates.append(_sized(template, scales.size[template.name], scales))
    for state, prior in open_starts(model, dataset).items():
        belief = written_prior(prior) if is_plain(prior) else None
        template = Coordinate(model.initial_name(state), "parameter", 1, 1, prior=belief)
        coordinates.append(_sized(_supported(template), scales.starts[state], scales))
    shapes = tuple(
        Shape(name, basis.shapes, 1.0, scales.exponent[name])
        if name in scales.exponent
        else Shape(name, basis.shapes, scales.size[name])
        for name, basis in numerics.bases.items()
    )
    fixed = dict(model.fixed)
    sizes = {name: scales.size[name] for name in model.parameters if name in fixed}
    if model.blocks and not (coordinates or shapes):
        # Only spreads are unknown. The search needs something to move, and is given the medians.
        for name in model.declared.parameters:
            template = Coordinate(name, "parameter", 1, 1, 0.0, *RANGES[model.scales[name]])
            coordinates.append(_sized(template, sizes[name], scales))
            del fixed[name]
    fixed |= {roughness_name(name): 1.0 for name in model.functions}
    return Space(
        tuple(coordinates), shapes, (), fixed, structure.constraints, density, fixed_sizes=sizes
    )


def population_space(model: Model, pooled: Space, point: np.ndarray, own: set[str]) -> Space:
    """`pooled` with the variation between subjects, and without the starts that each has `own`."""
    sizes = dict(pooled.fixed_sizes)
    for c, slope in zip(pooled.coordinates, np.abs(pooled.slopes(point)[0]), strict=True):
        sizes[c.name] = c.size if c.linear else max(slope, 0.3 * c.size)
    coordinates = [c for c in pooled.coordinates if c.name not in {*own, *model.fixed}]
    for block in model.blocks:
        for name, parameter, scale in zip(block.names, block.parameters, block.scales, strict=True):
            if sd_name(name) in model.fixed:
                continue
            size = sizes[parameter] if scale == "plain" else 1.0
            prior = written_prior(model.priors.get(sd_name(name)))
            prior = prior or written_prior(model.priors.get(precision_name(name)), True)
            spread = Coordinate(sd_name(name), "spread", size, 0.3 * size, lower=0.0, prior=prior)
            coordinates.append(_supported(spread))
        coordinates += [
            Coordinate(partial_name(*pair), "partial", 1, 1, lower=-1.0, upper=1.0, boxed=False)
            for pair in combinations(block.names, 2)
        ]
    if not (coordinates or pooled.functions):
        raise ModelError(NOTHING_UNKNOWN)
    fixed = {**pooled.fixed, **model.fixed}
    return replace(pooled, coordinates=tuple(coordinates), blocks=model.blocks, fixed=fixed)


def effect_units(space: Space) -> dict[str, float]:
    """`effects_of`'s units, from a population's space."""
    sizes = {**space.fixed, **{c.name: c.size for c in space.coordinates}}
    return {name: sizes[sd_name(name)] for block in space.blocks for name in block.names}


def adhesion_coordinate(name: str, threshold: float, prior: NumericPrior) -> Coordinate:
    return _supported(Coordinate(name, "adhesion", threshold, threshold, lower=0.0, prior=prior))


def _sized(template: Coordinate, size: float, scales: Scales) -> Coordinate:
    bounds = template.lower, template.upper
    if template.name in scales.instants and template.boxed and not template.dependent:
        first, last = np.clip(scales.instants[template.name], *bounds)
        size = (last - first) / 3 or size
        return replace(template, size=size, scale=size, centre=(first + last) / 2, linear=True)
    nearest, farthest = abs(np.clip(0, *bounds)), max(map(abs, bounds))
    size = float(np.clip(size, nearest, farthest))
    if template.transform is not ASINH:
        if template.role == "noise" and template.lower == 0 and not template.prior:
            template = replace(template, floor=_LEAST_NOISE * size)
        return replace(template, size=size, scale=size)
    if template.name in scales.exponent:
        centre = scales.exponent[template.name]
        return replace(template, size=size, scale=size, centre=centre, linear=True)
    hurry = np.exp(scales.pace * max(scales.tempo[template.name], 0))
    return replace(template, size=size, scale=min(_LINEAR_SHARE * size * hurry, farthest))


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
    free = [name for name in model.parameters if name not in model.fixed]
    vary, found = model.scales, {}
    for name in free:
        low, high = RANGES[vary.get(name, "log" if name in positive else "plain")]
        if prior := written_prior(model.priors.get(name)):
            prior = replace(prior, scale=vary.get(name, "plain"))
        role: Role = "noise" if name in noise else "parameter"
        # A median is estimated on its `vary` scale, where the ends are infinitely far away.
        boxed = vary.get(name) != "logit"
        template = Coordinate(name, role, 1, 1, 0.0, low, high, prior=prior, boxed=boxed)
        found[name] = _supported(template)
    needs: dict[str, list[str]] = {name: [] for name in free}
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
