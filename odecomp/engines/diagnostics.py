"""Bulk and tail effective sample sizes and rank-normalised split R-hat, as ArviZ defines them.

The tests hold these equal to `arviz_stats`, which takes longer to import than most fits take to
run. Here all dimensions are handled at once, and the statistics share their ranks.
"""

import numpy as np

from odecomp.arrays import Floats

_FEWEST_DRAWS = 4
_BLOCK = 1 << 20  # values ranked at a time, which bounds the working memory


def bulk_ess(draws: Floats) -> Floats:
    """The bulk effective sample size of each dimension of a (chain, draw, dim) array."""
    return diagnose(draws)[0]


def r_hat(draws: Floats) -> Floats:
    """R-hat of each dimension of a (chain, draw, dim) array; NaN for a single chain."""
    ratios = diagnose(draws)[2]
    return ratios if len(draws) > 1 else np.full_like(ratios, np.nan)


def diagnose(draws: Floats) -> tuple[Floats, Floats, Floats]:
    """Bulk ESS, tail ESS and R-hat. A single chain's R-hat compares its two halves."""
    draws = np.asarray(draws)
    if draws.ndim != 3:
        raise ValueError(f"draws must have shape (chain, draw, dim), not {draws.shape}")
    chains, length, dim = draws.shape
    ess, tails, ratios = found = np.full((3, dim), np.nan)
    if length < _FEWEST_DRAWS:
        return ess, tails, ratios
    width = max(1, _BLOCK // (chains * length))
    with np.errstate(divide="ignore", invalid="ignore"):
        for first in range(0, dim, width):
            block = slice(first, first + width)
            found[:, block] = _diagnose_block(draws[:, :, block])
    invalid = np.isnan(draws).any(axis=0).any(axis=0)
    found[:, invalid] = np.nan
    return ess, tails, ratios


def _diagnose_block(draws: Floats) -> tuple[Floats, Floats, Floats]:
    from scipy.special import ndtri

    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]], dtype=float)
    series = np.ascontiguousarray(split.transpose(2, 0, 1))
    size = series[0].size
    # Tied values share their mean rank, so ranks come in halves.
    scores = ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    bulk, medians = _normal_scores(series, scores)
    folded, _ = _normal_scores(np.abs(series - medians[:, None, None]), scores)
    edges = np.quantile(draws, [0.05, 0.95], axis=(0, 1))[..., None, None]
    sizes = _effective_size(np.concatenate([bulk, *(series <= edges)])).reshape(3, -1)
    return sizes[0], sizes[1:].min(axis=0), np.fmax(_variance_ratio(bulk), _variance_ratio(folded))


def _normal_scores(series: Floats, scores: Floats) -> tuple[Floats, Floats]:
    """Each value of (dim, chain, draw) replaced by its rank's score; and the medians."""
    dim, size = len(series), series[0].size
    order = series.reshape(dim, size).argsort(axis=1) + size * np.arange(dim)[:, None]
    ordered = series.take(order)
    differs = np.ones((dim, size), dtype=bool)
    differs[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    firsts = np.flatnonzero(differs)
    ties = np.diff(firsts, append=dim * size)
    result = np.empty(dim * size)
    result[order.ravel()] = scores[2 * (firsts % size) + ties - 1].repeat(ties)
    return result.reshape(series.shape), (ordered[:, size // 2 - 1] + ordered[:, size // 2]) / 2


def _variance_ratio(series: Floats) -> Floats:
    length = series.shape[2]
    between = series.mean(axis=2).var(axis=1, ddof=1)
    within = series.var(axis=2, ddof=1).mean(axis=1)
    return np.sqrt(between / within + (length - 1) / length)


def _effective_size(series: Floats) -> Floats:
    """Geyer's initial monotone sequence, with ArviZ's treatment of the last lag."""
    dim, chains, length = series.shape
    correlation = _autocorrelation(series)
    most = max(0, (length - 3) // 2)
    even = correlation[:, : 2 * most + 2 : 2]
    pairs = even + correlation[:, 1 : 2 * most + 2 : 2]
    ends = pairs <= 0
    ends[:, -1] = True
    rows, last = np.arange(dim), ends.argmax(axis=1)
    body = np.minimum.accumulate(pairs, axis=1) * (np.arange(most + 1) < last[:, None])
    tail = even[rows, last] * ((even[rows, last] > 0) | (pairs[rows, last] >= 0))
    size = chains * length
    time = np.maximum(2 * body.sum(axis=1) + tail - 1, 1 / np.log10(size))
    return np.where(np.ptp(series, axis=(1, 2)) == 0, size, size / time)


def _autocorrelation(series: Floats) -> Floats:
    length = series.shape[2]
    means = series.mean(axis=2)
    padded = 1 << (2 * length - 1).bit_length()
    spectrum = np.fft.rfft(series - means[:, :, None], padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, padded)[:, :length] / length
    variance = covariance[:, :1]
    total = variance + means.var(axis=1, ddof=1, keepdims=True)
    correlation = 1 - (variance * length / (length - 1) - covariance) / total
    correlation[:, 0] = 1
    return correlation
