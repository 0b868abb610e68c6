"""How the measurements sit against the fitted curves, and against data simulated from the fit."""

from dataclasses import replace

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.data import Dataset, select, take
from odecomp.inference.outcome import Outcome
from odecomp.results import scenarios
from odecomp.results.curves import curves_of
from odecomp.results.designs import unobserved
from odecomp.results.prediction import generator

_DRAWS = 48


def thinned(dataset: Dataset, most: int) -> Dataset:
    """With at most so many measurements, chosen at random but always the same."""
    count = len(dataset.observed.time)
    if count <= most:
        return dataset
    kept = np.sort(np.random.default_rng(0).choice(count, most, replace=False))
    return replace(dataset, observed=take(dataset.observed, kept))


def some_subjects(dataset: Dataset, most: int) -> tuple[Dataset, Ints]:
    """At most so many subjects, chosen at random but always the same, and their positions."""
    who = np.sort(np.random.default_rng(0).permutation(dataset.subjects)[:most])
    return select(dataset, who), who


def residuals(outcome: Outcome, shown: Dataset) -> tuple[Floats, Floats]:
    """For each measurement of `shown`: its fitted value, and its residual in noise deviations."""
    rows, model = shown.observed, outcome.model
    scenario = scenarios.fitted(outcome, np.arange(shown.subjects), _DRAWS)
    location, scale = np.empty((2, len(rows.time)))
    design = replace(outcome.dataset, requested=rows)
    for curves in curves_of(model, design, scenario, generator(outcome), beside_noise=True):
        for i, observation in enumerate(model.observations):
            own = rows.observation[curves.rows] == i
            for target, x in zip((location, scale), curves.arguments(observation), strict=True):
                target[curves.rows][own] = curves.spread.describe(x[own], 0.5).estimate
    fitted, standardised = np.empty((2, len(rows.time)))
    for i, observation in enumerate(model.observations):
        own, family = rows.observation == i, observation.distribution
        with np.errstate(all="ignore"):
            fitted[own] = family.centre(location[own])
            deviation = family.deviation(location[own], scale[own])
            standardised[own] = (family.link(rows.value[own]) - location[own]) / deviation
    return fitted, np.where(rows.censored == 0, standardised, np.nan)


def replicates(outcome: Outcome, dataset: Dataset, size: int) -> Floats:
    """The dataset's measurements made again on new subjects, as (row, replicate)."""
    rows, rng = dataset.observed, generator(outcome)
    design = replace(unobserved(dataset), requested=rows)
    made = np.empty((len(rows.time), size))
    scenario = scenarios.new(outcome, design, rng, size)
    for curves in curves_of(outcome.model, design, scenario, rng, beside_noise=True):
        for i, observation in enumerate(outcome.model.observations):
            own = rows.observation[curves.rows] == i
            location, scale = curves.arguments(observation)
            with np.errstate(all="ignore"):
                made[curves.rows][own] = observation.distribution.draw(
                    location[own], scale[own], rng
                )
    return made


def time_bins(time: Floats, count: int) -> Ints:
    """Each entry's bin, from 0. Bins hold about equally many, and keep clusters whole."""
    if len(np.unique(time)) > count:
        ordered, size = np.sort(time), len(time) / count
        gaps, cuts, at = np.diff(ordered, prepend=ordered[0]), [], 0
        while at + 1.6 * size < len(time):
            first = at + int(np.ceil(0.6 * size))
            at = first + int(gaps[first : at + int(1.4 * size) + 1].argmax())
            cuts.append(ordered[at - 1])
        time = np.searchsorted(cuts, time).astype(float)
    return np.unique(time, return_inverse=True)[1]


def bin_means(bins: Ints, x: Floats, weight: Floats | None = None) -> Floats:
    return np.bincount(bins, x if weight is None else x * weight) / np.bincount(bins, weight)
