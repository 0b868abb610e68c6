"""Follow ridges outwards. Neither fresh draws nor straight rays reach the tip of a curved one."""

import numpy as np

from odecomp.arrays import Floats, Ints
from odecomp.engines.mcmc.adaptation.importance import ImportanceSampler, Sample
from odecomp.engines.mcmc.proposals.mixture import Mixture
from odecomp.engines.mcmc.proposals.products import transform

_TEAMS, _MEMBERS = 10, 8
_REWARD = 2.5  # in log density, for each SD from the centre
_PATIENCE, _MOST_STEPS = 4, 50


def follow_ridges(pool: ImportanceSampler, sample: Sample, floor: float) -> Floats:
    """Rows of a point and its log density, from wherever that falls slowly, down to `floor`.

    Small teams set out from the edges of the sample, by differential evolution. Their steps are
    differences between members, which take on the width and direction of the ridge.
    """
    rng, frame = pool.rng, Mixture.fit(sample.points, sample.weights)
    inside = sample.values > floor
    white = transform(frame.inverse_roots[0], (sample.points[inside] - frame.means).T).T
    members = _teams(white, sample.values[inside])
    teams, scores = white[members], _score(white, sample.values[inside])[members]
    idle, record = np.zeros(len(teams)), scores.max(axis=1)
    found = []
    for _ in range(_MOST_STEPS):
        rows = np.arange(len(teams))[:, None]
        best = teams[rows, scores.argmax(axis=1)[:, None]]
        first, second = teams[rows, rng.integers(_MEMBERS, size=(2, *scores.shape))]
        onwards, sideways, fineness = rng.random((3, *scores.shape, 1))
        # Without a jitter of all sizes, a team would shrink to a point or a line.
        jitter = np.exp(-4 * fineness) * rng.standard_normal(teams.shape)
        trials = best + 2 * onwards**2 * (best - teams) + sideways * (first - second) + jitter
        points = transform(frame.roots[0], trials.reshape(-1, frame.dim).T).T + frame.means
        values = pool.density(points)
        found.append(np.column_stack([points, values])[values > floor])
        offers = _score(trials, np.where(values > floor, values, -np.inf).reshape(scores.shape))
        teams = np.where((offers > scores)[..., None], trials, teams)
        scores = np.maximum(offers, scores)
        gained = scores.max(axis=1) > record + 0.5
        idle, record = (idle + 1) * ~gained, np.where(gained, scores.max(axis=1), record)
        teams, scores, idle, record = (x[idle < _PATIENCE] for x in (teams, scores, idle, record))
        if not len(teams):
            break
    return np.concatenate(found)


def _score(white: Floats, values: Floats) -> Floats:
    return values + _REWARD * np.linalg.norm(white, axis=-1)


def _teams(white: Floats, values: Floats) -> Ints:
    """Indices of the best points that lie in different directions, each with its neighbours."""
    scores, lengths = _score(white, values), np.linalg.norm(white, axis=1)
    free = np.ones(len(white), bool)
    teams: list[Ints] = []
    while free.any() and len(teams) < _TEAMS:
        leader = np.where(free, scores, -np.inf).argmax()
        along = np.einsum("nd,d->n", white, white[leader]) / lengths[leader]
        nearest = np.linalg.norm(white - white[leader], axis=1).argsort()
        teams.append(np.resize(nearest, _MEMBERS))
        free &= along < 0.7 * lengths
    return np.array(teams)
