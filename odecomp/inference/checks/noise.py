"""Whether the residuals follow the stated noise, judged by their normal scores."""

from typing import NamedTuple

import numpy as np
from scipy import special

from odecomp.arrays import Floats, Ints
from odecomp.inference.checks.findings import listed
from odecomp.inference.checks.residuals import FAR_TOO_LARGE, RARE, Residuals
from odecomp.inference.outcome import Finding
from odecomp.language.model import Observation
from odecomp.likelihood.observations import Observations, observations_of
from odecomp.likelihood.observe import LOCATION, SCALE

# Many rows make any flaw significant, so each must also be large enough to matter.
#: The outliers' share of the squares, which widens the noise by a tenth; the skewness; and the
#: ratio of two variances.
_LEAST_SHARE, _LEAST_SKEW, _LEAST_RATIO = 0.2, 0.5, 3.0
#: A row that the fit all but passes through says nothing of the noise.
_LEAST_KEPT = 0.1
_FEWEST, _SHOWN = 3, 5
#: Of more rows, a sample of so many is judged, with the two extreme values.
_MOST_ROWS = 20_000


class _Scores(NamedTuple):
    """Standard normal if the noise is as stated."""

    z: Floats
    #: The degrees of freedom that each row has left.
    kept: Floats
    location: Floats
    observation: Ints
    source: Ints

    def take(self, index: np.ndarray) -> "_Scores":
        return _Scores._make(part[index] for part in self)


#: Its chance under the stated noise, and what to say.
_Flaw = tuple[float, str]
_NONE: _Flaw = 1.0, ""


def noise_misfit(residuals: Residuals) -> list[Finding]:
    """For each observation, the clearest flaw."""
    scores, said = _scores(residuals), []
    usable = np.isfinite(scores.z) & (scores.kept > _LEAST_KEPT)
    for i, observation in enumerate(residuals.likelihood.model.observations):
        own = scores.take(usable & (scores.observation == i))
        if own.kept.sum() < _FEWEST or not residuals.noisy[i]:
            continue
        flaw, own = _outliers(own, observation)
        chance, text = min(flaw, *(test(own, observation) for test in (_excess, _trend, _skew)))
        said += [text] * bool(chance < RARE)
    return [Finding("noise-misfit", " ".join(said))] if said else []


def _scores(residuals: Residuals) -> _Scores:
    likelihood, rng = residuals.likelihood, np.random.default_rng(0)
    rows, details = likelihood.observations, residuals.details[[LOCATION, SCALE]]
    kept, z = residuals.projection.kept, residuals.value
    if condensed := (rows.measurements.weight != 1).any():
        rows = observations_of(likelihood.model, likelihood.dataset)
    value = rows.measurements.value
    chosen = rng.random(len(value)) < _MOST_ROWS / len(value)
    chosen[[value.argmin(), value.argmax()]] = True
    rows = rows.take(np.flatnonzero(chosen))
    if condensed:  # so many rows have no leverage
        details = likelihood.using(rows).details(residuals.values)[[LOCATION, SCALE]]
        kept, z = np.ones(chosen.sum()), (value[chosen] - details[0]) / details[1]
    else:
        details, kept, z = details[:, chosen], kept[chosen], z[chosen]
    measured = rows.measurements
    z = np.where(details[1] > 0, z / np.sqrt(kept), np.nan)
    for i, observation in enumerate(likelihood.model.observations):
        coarse = (measured.censored != 0) | (not observation.distribution.gaussian)
        if len(own := np.flatnonzero(coarse & (measured.observation == i))):
            z[own] = _quantile_residuals(observation, rows.take(own), details[:, own], rng)
    return _Scores(z, kept, details[0], measured.observation, rows.rows.source)


def _quantile_residuals(
    observation: Observation, rows: Observations, details: Floats, rng: np.random.Generator
) -> Floats:
    """Dunn and Smyth's (1996): drawn within the range of chances that a row stands for."""
    family, value, side = (
        observation.distribution,
        rows.measurements.value,
        rows.measurements.censored,
    )
    below, up_to = (family.cdf(value - gap, *details) for gap in (1e-6 * family.grain, 0))
    low = np.select([side > 0, side < 0], [0, up_to], below)
    high = np.select([side > 0, side < 0], [below, 1], up_to)
    return special.ndtri((low + (high - low) * rng.random(len(value))).clip(1e-16, 1 - 1e-16))


def _outliers(scores: _Scores, observation: Observation) -> tuple[_Flaw, _Scores]:
    """By Rosner's generalised ESD, among a tenth of the rows. Also the other rows."""
    squares, freedom = scores.z**2, scores.kept.sum()
    most = int(freedom / 10) + 1
    worst = np.argpartition(-squares, most)[:most]
    worst = worst[np.argsort(-squares[worst])]
    left = freedom - 1 - np.arange(most)
    gone = np.cumsum((squares * scores.kept)[worst])
    gone[0] = squares[worst[0]]  # with what it added to the others by pulling the fit
    t = np.sqrt(squares[worst] * left / np.maximum(squares @ scores.kept - gone, 1e-300))
    chances = np.ones(most)
    far = t > -special.ndtri(RARE)
    chances[far] = 2 * len(squares) * special.stdtr(left[far], -t[far])
    worst = worst[: np.flatnonzero(chances < RARE).max(initial=-1) + 1]
    if not squares[worst].sum() > _LEAST_SHARE * squares.sum():
        return _NONE, scores
    named = [str(row) for row in scores.source[worst[:_SHOWN]]]
    named += [f"{len(worst) - _SHOWN} more"] * (len(worst) > _SHOWN)
    where = f"row {named[0]} lies" if len(worst) == 1 else f"rows {listed(named)} lie"
    text = (
        f"For {observation.name}, {where} far beyond the noise of the others, which can pull the "
        "estimates and distort their intervals. Look for a slip in the data, or for a process too "
        "fast for the rows to show. Leave a cell empty if its value is not to be trusted."
    )
    return (chances.min(), text), scores.take(np.delete(np.arange(len(squares)), worst))


def _excess(scores: _Scores, observation: Observation) -> _Flaw:
    freedom, squares = scores.kept.sum(), scores.z**2 @ scores.kept
    if not squares > FAR_TOO_LARGE * freedom:
        return _NONE
    return special.chdtrc(freedom, squares), (
        f"{observation.name} scatters more than its noise allows, so the intervals are too narrow. "
        f"{_cure(observation, 'wider')} With few rows, a wrong equation looks the same."
    )


def _trend(scores: _Scores, observation: Observation) -> _Flaw:
    """Goldfeld and Quandt's test, between the lowest and the highest third of the predictions."""
    third = len(scores.z) // 3
    if third < _FEWEST:
        return _NONE
    order = np.argpartition(scores.location, [third, -third])
    ends = order[:third], order[-third:]
    freedom = np.array([scores.kept[end].sum() for end in ends])
    variance = np.array([scores.z[end] ** 2 @ scores.kept[end] for end in ends]) / freedom
    wide = int(variance.argmax())
    if not (ratio := variance[wide] / variance[1 - wide]) > _LEAST_RATIO:
        return _NONE
    return 2 * special.fdtrc(freedom[wide], freedom[1 - wide], ratio), (
        f"Beside the stated noise, {observation.name} scatters {np.sqrt(ratio):.2g} times as "
        f"widely at its {'highest' if wide else 'lowest'} predictions as at its "
        f"{'lowest' if wide else 'highest'}, which distorts the intervals. "
        + _cure(observation, "uneven")
    )


def _skew(scores: _Scores, observation: Observation) -> _Flaw:
    """By D'Agostino's (1970) normalising transform, which needs eight rows."""
    n, z = scores.kept.sum(), scores.z - scores.z.mean()
    skew = (z * z) @ z / len(z) / z.std() ** 3
    if n < 8 or not abs(skew) > _LEAST_SKEW:
        return _NONE
    y = abs(skew) * np.sqrt((n + 1) * (n + 3) / (6 * (n - 2)))
    kurtosis = (
        3 * (n * n + 27 * n - 70) * (n + 1) * (n + 3) / ((n - 2) * (n + 5) * (n + 7) * (n + 9))
    )
    w = np.sqrt(2 * (kurtosis - 1)) - 1
    normal = np.arcsinh(y * np.sqrt((w - 1) / 2)) / np.sqrt(np.log(w) / 2)
    way = "up" if skew > 0 else "down"
    return 2 * special.ndtr(-normal), (
        f"The residuals of {observation.name} are skewed {way}wards "
        f"({skew:.2g}), which its noise does not allow. {_cure(observation, way)}"
    )


def _cure(observation: Observation, flaw: str) -> str:
    return f"Try {observation.distribution.cures.get(flaw, 'another family or scale')}."
