"""Random populations, and their marginal likelihood by means that share nothing with odecomp."""

from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import optimize, special, stats


class Kinetics(NamedTuple):
    equations: str
    #: Each parameter's usual value, and its powers of time, amount and volume.
    parameters: dict[str, tuple[float, int, int, int]]
    #: Of the time since a unit dose, the infusion's length, and the parameters.
    curve: Callable
    dosed: bool = True


def _bolus(t, _, cl, v):
    return np.exp(-cl / v * t) / v


def _infusion(t, length, cl, v):
    running = np.minimum(t, length)
    return -np.expm1(-cl / v * running) * np.exp(-cl / v * (t - running)) / (cl * length)


def _oral(t, _, ka, cl, v):
    return ka / v * t * np.exp(-np.minimum(ka, cl / v) * t) * special.exprel(-abs(ka - cl / v) * t)


def _logistic(t, _, r, top, x0):
    return top / (1 + (top / x0 - 1) * np.exp(-r * t))


def _turnover(t, _, kin, kout, x0):
    return x0 * np.exp(-kout * t) - kin / kout * np.expm1(-kout * t)


_ONE = "dx = -{cl}/{v}*x; f = x/{v}"
_PK = {"cl": (1.0, -1, 0, 1), "v": (5.0, 0, 0, 1)}
KINETICS = {
    "bolus": Kinetics(_ONE, _PK, _bolus),
    "infusion": Kinetics(_ONE, _PK, _infusion),
    "oral": Kinetics(
        "dgut = -{ka}*gut; dx = {ka}*gut - {cl}/{v}*x; f = x/{v}",
        {"ka": (1.2, -1, 0, 0), **_PK},
        _oral,
    ),
    "logistic": Kinetics(
        "dx = {r}*x*(1 - x/{top}); x(0) = {x0}; f = x",
        {"r": (0.6, -1, 0, 0), "top": (30.0, 0, 1, -1), "x0": (2.0, 0, 1, -1)},
        _logistic,
        False,
    ),
    "turnover": Kinetics(
        "dx = {kin} - {kout}*x; x(0) = {x0}; f = x",
        {"kin": (10.0, -1, 1, -1), "kout": (0.35, -1, 0, 0), "x0": (5.0, 0, 1, -1)},
        _turnover,
        False,
    ),
}
NOISES = {
    "additive": "normal(f, s)",
    "censored": "normal(f, s)",
    "proportional": "normal(f, s*f)",
    "lognormal": "lognormal(log(f), s)",
    "counts": "poisson(f)",
}
COVARIATES = {"weight": "{}*(w/70)^b", "group": "{}*exp(b*w)", "year": "{} + b*w"}
_DOSE, _SPAN, _MIDDLE_YEAR, _MOST_SUBJECTS = 100.0, 12.0, 2010, 100


class Population:
    """A point holds the log medians, the covariate's effect, the log noise, and the Cholesky
    factor of the effects' covariance, all in natural units. The text and data are in others."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.kind, self.noise = rng.choice(list(KINETICS)), rng.choice(list(NOISES))
        kinetics = self.kinetics = KINETICS[self.kind]
        self.names = list(kinetics.parameters)
        rows = rng.choice([1, 2, 3, 5, 8])
        q = rng.integers(1, min(len(self.names), rows + 1) + 1)
        self.varying = np.sort(rng.choice(len(self.names), q, replace=False))
        self.correlated = bool(q > 1 and rng.random() < 0.5)
        self.cells = np.tril_indices(q) if self.correlated else np.diag_indices(q)
        self.covered = rng.integers(len(self.names))
        forms = [None, *COVARIATES][: 3 if self.covered in self.varying else 4]
        self.covariate = forms[rng.integers(len(forms))]
        subjects = round(np.exp(rng.uniform(np.log(max(8, 30 / rows)), np.log(_MOST_SUBJECTS))))
        self.label = (
            f"{self.kind}, {self.noise}, {subjects} x {rows}, {q}"
            f"{' correlated' * self.correlated} effects, covariate {self.covariate}"
        )

        self.times = np.sort(rng.uniform(0.02, 1, (subjects, rows))) * _SPAN
        self.doses = np.arange(rng.integers(1, 3) if kinetics.dosed else 1) * _SPAN / 2
        self.length = rng.uniform(0.5, 3)
        self.w = {
            "weight": rng.uniform(40, 110, subjects),
            "year": rng.integers(-10, 11, subjects) + float(_MIDDLE_YEAR),
        }.get(self.covariate, np.arange(subjects) % 2.0)
        usual = np.array(list(kinetics.parameters.values()))
        medians = np.log(usual[:, 0]) + rng.normal(0, 0.25, len(usual))
        sds, tie = rng.uniform(0.15, 0.6, q), rng.uniform(-0.4, 0.8) * self.correlated
        root = sds[:, None] * np.linalg.cholesky(tie + (1 - tie) * np.eye(q))
        scale = rng.uniform(0.08, 0.3) * (8 if NOISES[self.noise] == "normal(f, s)" else 1)
        self.truth = np.array([*medians, rng.uniform(-0.5, 0.8), np.log(scale), *root[self.cells]])
        f = self._curves(self.truth, rng.standard_normal((subjects, 1, q)))[..., 0].T
        errors = scale * rng.standard_normal(f.shape)
        self.y = {
            "proportional": f * (1 + errors),
            "lognormal": f * np.exp(errors),
            "counts": rng.poisson(f).astype(float),
        }.get(self.noise, f + errors)
        self.below = (self.y < np.quantile(self.y, 0.25)) & (self.noise == "censored")
        self.y[self.below] = np.quantile(self.y, 0.25)

        hour, gram, litre = 10.0 ** rng.uniform(-3, 3, 3) if rng.random() < 0.6 else np.ones(3)
        litre = gram if self.noise == "counts" else litre
        self.units, self.unit = np.prod([hour, gram, litre] ** usual[:, 1:], axis=1), gram / litre
        self.text, self.data = self._text(), self._records(hour, gram)

    def _text(self):
        terms, varying = {n: n for n in self.names}, [self.names[i] for i in self.varying]
        lines = [f"y ~ {NOISES[self.noise]}"]
        if self.covariate:
            name = self.names[self.covered]
            terms[name] = f"({COVARIATES[self.covariate].format(name)})"
            lines.append("input w")
        lines += [f"{n} > 0" for n in self.names if n not in varying and "+" not in terms[n]]
        joint = ", " if self.correlated else "; vary "
        lines.append("vary " + joint.join(f"log({name})" for name in varying))
        return "\n".join([self.kinetics.equations.format(**terms), *lines])

    def _records(self, hour, gram):
        records = []
        rate = _DOSE / self.length * gram / hour * (self.kind == "infusion")
        for i, times in enumerate(self.times):
            own = [(t, np.nan, 0, _DOSE * gram, rate) for t in self.doses if self.kinetics.dosed]
            own += zip(times, self.y[i] * self.unit, self.below[i], *[0 * times] * 2, strict=True)
            records += [(i, self.w[i], t * hour, *rest) for t, *rest in sorted(own)]
        names = ["ID", "w", "TIME", "DV", "CENS", "AMT", "RATE"][: 7 if self.kinetics.dosed else 5]
        return dict(zip(names, np.array(records, float).T, strict=False))

    def point(self, estimates):
        """From a fit's estimates."""
        medians = np.array([estimates[name] for name in self.names]) / self.units
        b = estimates.get("b", 0.0)
        if self.covariate == "year":
            slope = b / self.units[self.covered]
            medians[self.covered] += slope * _MIDDLE_YEAR
            b = 20 * slope / medians[self.covered]
        varying = [self.names[i] for i in self.varying]
        ties = np.eye(len(varying))
        for (i, first), (j, second) in combinations(enumerate(varying), 2):
            ties[i, j] = ties[j, i] = (1 - 1e-9) * estimates.get(f"corr({first},{second})", 0)
        root = np.array([[estimates[f"sd({n})"]] for n in varying]) * np.linalg.cholesky(ties)
        scale = estimates.get("s", 1) / (self.unit if NOISES[self.noise] == "normal(f, s)" else 1)
        return np.array([*np.log(medians), b, np.log(scale), *root[self.cells]])

    def _root(self, point):
        root = np.zeros((len(self.varying),) * 2)
        root[self.cells] = point[len(self.names) + 2 :]
        return root

    def _curves(self, point, z):
        """As (row, subject, node), from standard normal effects as (subject, node, effect)."""
        values, b = list(np.exp(point[: len(self.names)])), point[len(self.names)]
        for i, effect in zip(self.varying, np.moveaxis(z @ self._root(point).T, 2, 0), strict=True):
            values[i] = values[i] * np.exp(effect)
        w = self.w[:, None]
        if self.covariate == "year":
            values[self.covered] *= 1 + b * (w - _MIDDLE_YEAR) / 20
        elif self.covariate:
            power = np.log(w / 70) if self.covariate == "weight" else w
            values[self.covered] = values[self.covered] * np.exp(b * power)
        since = [self.times.T[..., None] - time for time in self.doses]
        each = (self.kinetics.curve(t.clip(0), self.length, *values) * (t > 0) for t in since)
        return sum(each) * (_DOSE if self.kinetics.dosed else 1)

    def _log_joint(self, point, z):
        f, y, s = self._curves(point, z), self.y.T[..., None], np.exp(point[len(self.names) + 1])
        if self.noise == "counts":
            logs = y * np.log(f + 1e-300) - f - special.gammaln(y + 1)
        else:
            sd = s * f if self.noise == "proportional" else s
            error = (np.log(y / f) if self.noise == "lognormal" else y - f) / sd
            unit = self.unit * np.sqrt(2 * np.pi) * (y if self.noise == "lognormal" else 1)
            logs = -(error**2) / 2 - np.log(sd * unit)
            logs[self.below.T] = special.log_ndtr(error[self.below.T])
        return np.fmax(logs.sum(axis=0), -1e10) + _log_normal(z)

    def _weighted(self, point, mean, covariance, nodes):
        """Importance sampling from Student's t and the population, three to one."""
        heavy, plain = (z[: len(mean)] for z in nodes)
        root, q = np.linalg.cholesky(covariance), mean.shape[1]
        z = np.hstack([mean[:, None] + heavy @ root.mT, plain])
        white = (z - mean[:, None]) @ np.linalg.inv(root).mT
        student = special.gammaln(2 + q / 2) - (2 + q / 2) * np.log1p(_squares(white) / 4)
        student -= np.linalg.slogdet(root)[1][:, None] + q / 2 * np.log(4 * np.pi)
        proposal = np.logaddexp(np.log(0.75) + student, np.log(0.25) + _log_normal(z))
        logs = self._log_joint(point, z) - proposal
        top = logs.max(axis=1, keepdims=True)
        weights = np.exp(logs - top)
        return z, weights, top[:, 0] + np.log(weights.mean(axis=1))

    def _posteriors(self, point):
        """Each subject's mean and covariance of its effects, by adaptive importance sampling."""
        subjects, q = len(self.times), len(self.varying)
        mean, covariance = np.zeros((subjects, q)), np.tile(np.eye(q), (subjects, 1, 1))
        for seed in range(6):
            z, weights, _ = self._weighted(point, mean, covariance, _nodes(q, 64 * q, seed))
            weights /= weights.sum(axis=1, keepdims=True)
            mean = np.einsum("sk,ski->si", weights, z)
            apart, kept = z - mean[:, None], 0.3 * (weights**2).sum(axis=1)[:, None, None]
            covariance = (apart.mT * weights[:, None]) @ apart + kept * covariance
        return mean, covariance

    def log_likelihood(self, point):
        """And its standard error."""
        posteriors, q = self._posteriors(point), len(self.varying)
        each = [self._weighted(point, *posteriors, _nodes(q, 128 * q, i))[2] for i in range(6, 10)]
        value = special.logsumexp(each, axis=0, b=1 / len(each)).sum()
        return value, np.sqrt(np.var(each, axis=0, ddof=1).sum() / len(each))

    def maximum(self, start):
        """Near a point. Each subject's likelihood there, taken as normal, guides the nodes."""
        q, start = len(self.varying), start.copy()
        spreads = len(self.names) + 2 + np.flatnonzero(np.equal(*self.cells))
        start[spreads] = np.maximum(np.abs(start[spreads]), 0.05)
        mean, covariance = self._posteriors(start)
        variances, axes = np.linalg.eigh(covariance)
        seen = axes * (1 / variances - 1).clip(0)[:, None] @ axes.mT
        pull = ((seen + np.eye(q)) @ mean[..., None])[..., 0]
        back, nodes = np.linalg.inv(self._root(start)), _nodes(q, 16 * q, 0)

        def each(point):
            turn, shift = back @ self._root(point), back @ (point - start)[self.varying]
            covariance = np.linalg.inv(turn.T @ seen @ turn + np.eye(q))
            mean = (covariance @ ((pull - seen @ shift) @ turn)[..., None])[..., 0]
            return self._weighted(point, mean, covariance, nodes)[2]

        # In units of the scores' outer products, where the optimiser's first step is a fair one.
        scores = optimize.approx_fprime(start, each, 1e-6)
        axes = np.linalg.inv(np.linalg.cholesky(scores.T @ scores + 10 * np.eye(len(start))))
        found = optimize.minimize(
            lambda x: -each(start + x @ axes).sum(),
            0 * start,
            method="SLSQP",
            bounds=[(-8, 8)] * len(start),
            options={"ftol": 2e-3, "maxiter": 30},
        )
        return start + found.x @ axes


def _squares(z):
    return np.einsum("...i,...i", z, z)


def _log_normal(z):
    return -(_squares(z) + z.shape[-1] * np.log(2 * np.pi)) / 2


@cache
def _nodes(q, count, seed):
    """For each subject: three times `count` of Student's t with 4 degrees of freedom, and `count`
    normal ones, in antithetic pairs."""
    shifts = np.random.default_rng(seed).random((_MOST_SUBJECTS, 1, q + 2))
    cube = (stats.qmc.Halton(q + 2, seed=seed).random(2 * count) + shifts) % 1
    normal, split = special.ndtri(cube[..., :q]), count // 2
    heavy = normal / np.sqrt(-np.log(cube[..., q:]).mean(axis=2, keepdims=True))
    return [np.hstack([z, -z]) for z in (heavy[:, split:], normal[:, :split])]
