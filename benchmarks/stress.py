"""Fit random models with default settings, and compare each with a fit by an ODE solver.

    python -m benchmarks.stress [COUNT] [FIRST_SEED] [KIND ...]

The solver's fit starts at the truth. Ours must reach a likelihood as high, with the same estimates
and standard errors, or carry a finding that says why not. A worse optimum is a miss unless the
finding is one about optima: `not-identified` and `ode-misfit` blame the data or the model for it.
"""

import sys
import time
import warnings
from collections import Counter

import numpy as np
from scipy.integrate import odeint
from scipy.optimize import approx_fprime, least_squares

import odecomp as oc
from benchmarks.stress_models import KINDS, growth

#: The findings that own up to a worse optimum.
OWNING_UP = {"uncertain-optimum", "not-converged"}
#: An alias that `multiple-optima` shows may be this many nats better than the slowest.
RIVAL = 4


class Trial:
    """A case in random units, with simulated data and its model text."""

    def __init__(self, seed, kinds=KINDS):
        rng = np.random.default_rng(seed)
        self.kind = kinds[seed % len(kinds)]
        case = self.case = self.kind(rng)
        hour, gram = 10.0 ** rng.uniform(-6, 6, 2) if rng.random() < 0.6 else (1.0, 1.0)
        powers = {name: case.units.get(name, (-1, 0)) for name in case.truth}
        self.truth = {
            n: v * hour ** powers[n][0] * gram ** powers[n][1] for n, v in case.truth.items()
        }
        self.origin = float(f"{case.origin * hour:.6g}")
        self.truth |= {name: self.truth[name] + self.origin for name in case.instants}
        self.starts = {state: value * gram for state, value in case.starts.items()}
        self.seen, self.gram = case.seen or list(case.equations), gram
        free = [s for s in self.seen if case.starts[s] and rng.random() < 0.6]
        self.named_start = 0 if len(free) == len(self.starts) else self.origin
        self.truth |= {self.initial(state): self.starts[state] for state in free}

        self.seconds = 0.0
        self.span = hour * case.span
        count = case.rows or int(rng.choice([30, 60, 200]))
        shares = (
            np.sort(rng.random(count)) if rng.random() < 0.5 else np.linspace(0, 1, count + 1)[1:]
        )
        self.times = hour * case.span * (1e-4 ** (1 - shares) if case.geometric else shares)
        self.times[0] = 0.0 if len(free) == len(self.starts) else self.times[0]
        self.times = self.times + self.origin
        names = ("t", *case.equations, *case.truth)
        slopes = ", ".join(e.replace("^", "**") for e in case.equations.values())
        self.slopes = eval(f"lambda {', '.join(names)}: [{slopes}]", {"exp": np.exp})
        curves = self.curves(self.truth)
        self.logged = case.positive and curves.min() > 1e-7 * gram and rng.random() < 0.4
        self.logged |= self.kind is growth
        noise = rng.choice(case.noises) * rng.standard_normal(curves.shape)
        self.y = curves * np.exp(noise) if self.logged else curves + noise * np.abs(curves).max()
        self.data = {"time": self.times, **dict(zip(self.seen, self.y.T, strict=True))}

        lines = [f"{state}' = {rhs}" for state, rhs in case.equations.items()]
        lines += [
            f"{self.initial(s)} = {float(v)!r}" for s, v in self.starts.items() if s not in free
        ]
        form = "{0} ~ lognormal(log({0}), s)" if self.logged else "{0} ~ normal({0}, s)"
        lines += [form.format(state) for state in self.seen]
        bounded = [name for name in case.truth if name not in case.instants]
        #: In units of the truth.
        self.bounds = dict.fromkeys(case.truth, (0, np.inf))
        if case.decades:  # off centre, so that the middle of a box tells nothing
            for name in bounded:
                ends = 10.0 ** (rng.uniform(0.5, case.decades, 2) * [-1, 1]) * [rng.integers(2), 1]
                low, high = (self.truth[name] * ends).tolist()
                self.bounds[name] = tuple(ends)
                lines.append(f"{low!r} < {name} < {high!r}")
        else:
            lines += [f"{name} > 0" for name in bounded if rng.random() < 0.5]
        self.text = "\n".join(lines)

    def initial(self, state):
        return f"{state}({self.named_start:.15g})"

    def curves(self, values):
        start = [values.get(self.initial(state), value) for state, value in self.starts.items()]
        rates = [values[name] for name in self.case.truth]
        floor = 0.0 if self.case.rooted else -np.inf
        solved = odeint(
            lambda x, t: self.slopes(t + self.origin, *np.maximum(x, floor), *rates),
            start,
            np.append(0, self.times - self.origin),
            hmax=self.span / 400 if self.case.instants else 0,
            rtol=1e-11,
            atol=1e-16 * self.gram,
            mxstep=20_000,
        )
        return solved[1:, [list(self.starts).index(state) for state in self.seen]]

    def residuals(self, values):
        curves = self.curves(values)
        return (np.log(self.y / curves) if self.logged else (self.y - curves) / self.gram).ravel()

    def reference(self):
        """The least-squares estimates and standard errors, and the sum of squares."""
        shift = self.origin * np.isin(list(self.truth), self.case.instants)
        truth = np.array(list(self.truth.values())) - shift

        def residuals(x):
            return np.nan_to_num(
                self.residuals(dict(zip(self.truth, shift + x * truth, strict=True))), nan=1e3
            )

        found = least_squares(
            residuals,
            np.ones(len(truth)),
            bounds=np.transpose([self.bounds.get(name, (-np.inf, np.inf)) for name in self.truth]),
            diff_step=self.case.step,
            xtol=1e-12,
            ftol=1e-10,
            gtol=None,
            max_nfev=40,
        )
        variance = 2 * found.cost / (self.y.size - len(truth))
        # The optimiser's own steps are relative, and so vanish for an estimate at 0.
        jacobian = approx_fprime(
            found.x, residuals, self.case.step * np.maximum(np.abs(found.x), 1)
        )
        errors = np.sqrt(np.abs(np.diag(np.linalg.pinv(jacobian.T @ jacobian, 1e-15))) * variance)
        return shift + found.x * truth, errors * truth, 2 * found.cost


def verdict(trial):
    """ "agrees", "better", a finding's code, or a silent miss in capitals."""
    began = time.process_time()
    result = oc.fit(trial.text, trial.data, progress=False, workers=1)
    trial.seconds = time.process_time() - began
    ours = result.summary().loc[list(trial.truth)]
    estimates, errors, least = trial.reference()
    squares = np.square(trial.residuals(ours.estimate.to_dict())).sum()
    nats = trial.y.size / 2 * np.log(squares / least)
    same = (np.abs(ours.estimate - estimates) < 0.1 * errors).all()
    if same and (np.abs(ours.sd / errors - 1) < 0.1).all():
        return "agrees" + "".join(f", {finding.code}" for finding in result.findings)
    codes = [finding.code for finding in result.findings]
    if not nats < 0.1 and codes:
        if owned := [
            c for c in codes if c in OWNING_UP or (c == "multiple-optima" and nats < RIVAL)
        ]:
            return f"worse, with {owned[0]}"
        return f"WORSE OPTIMUM, blamed on {codes[0]}"
    if codes:
        return ", ".join(codes)
    if abs(nats) < 0.01 and not same and (np.abs(ours.estimate - estimates) < ours.sd).all():
        return "as likely, and within one standard error"
    if nats < -1e-4:
        return "better"
    return "WORSE OPTIMUM" if not nats < 0.02 else "OTHER ERRORS" if same else "OTHER ESTIMATES"


def run(count=400, first=0, names=()):
    kinds = [kind for kind in KINDS if not names or kind.__name__ in names]
    tally, seconds = Counter(), []
    for seed in range(first, first + count):
        trial = Trial(seed, kinds)
        with warnings.catch_warnings(action="ignore"):
            try:
                found = verdict(trial)
            except (oc.ModelError, oc.DataError) as error:
                found = f"REFUSED: {str(error)[:80]}"
        seconds.append(trial.seconds)
        tally[found] += 1
        if found != "agrees" or seconds[-1] > 3:
            print(f"{seed} {trial.kind.__name__}: {found} ({seconds[-1]:.1f} s)", file=sys.stderr)
    return [{"verdict": name, "models": number} for name, number in tally.most_common()]


if __name__ == "__main__":
    for row in run(*map(int, sys.argv[1:3]), names=sys.argv[3:]):
        print(f"{row['models']:4} {row['verdict']}")
