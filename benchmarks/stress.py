"""Fit random models with default settings, and compare each with a fit by an ODE solver.

    python -m benchmarks.stress [COUNT] [FIRST_SEED]

The solver's fit starts at the truth. Ours must reach a likelihood as high, with the same estimates
and standard errors, or carry a finding. Anything else is a silent miss.
"""

import sys
import time
import warnings
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import sympy
from scipy.integrate import odeint
from scipy.optimize import approx_fprime, least_squares

import odecomp as oc


@dataclass
class Case:
    """In natural units. `units` gives each parameter's powers of time and of amount."""

    equations: dict[str, str]
    truth: dict[str, float]
    starts: dict[str, float]
    span: float
    units: dict[str, tuple[int, int]] = field(default_factory=dict)
    seen: list[str] = field(default_factory=list)
    geometric: bool = False
    positive: bool = True


def around(rng, value, factor=2.0):
    return value * factor ** rng.uniform(-1, 1)


def compartments(rng, stiff=False):
    """A random tree of first-order transfers, with some flows back."""
    size = int(rng.integers(2 if stiff else 1, 6))
    flows = [(int(rng.integers(j)), j) for j in range(1, size)]
    flows += [(j, i) for i, j in flows if rng.random() < 0.25]
    flows += [(j, None) for j in range(size) if all(i != j for i, _ in flows) or j == size - 1]
    terms, truth = {f"x{j}": "" for j in range(size)}, {}
    for number, (source, sink) in enumerate(flows):
        truth[f"k{number}"] = around(rng, 300 if stiff and number == 0 else 1, 3)
        terms[f"x{source}"] += f" - k{number}*x{source}"
        if sink is not None:
            terms[f"x{sink}"] += f" + k{number}*x{source}"
    seen = [state for state in terms if rng.random() < 0.75] or [f"x{size - 1}"]
    starts = {state: float(state == "x0") for state in terms}
    return Case(terms, truth, starts, 8, seen=seen, geometric=stiff)


def stiff(rng):
    return compartments(rng, stiff=True)


def oscillator(rng):
    truth = {"w": around(rng, 4, 4), "c": around(rng, 0.2)}
    equations, units = {"x": "w*y", "y": "-w*x - c*y"}, {}
    return Case(equations, truth, {"x": 1, "y": 0.3}, 10, units, ["x"], positive=False)


def growth(rng):
    return Case({"x": "r*x"}, {"r": around(rng, 1, 2.5)}, {"x": 1}, 10)


def logistic(rng):
    truth = {"r": around(rng, 1.2), "K": around(rng, 30)}
    return Case({"x": "r*x*(1 - x/K)"}, truth, {"x": 1}, 10, {"K": (0, 1)})


def saturation(rng):
    equations = {"A": "-ka*A", "C": "ka*A - Vm*C/(Km + C)"}
    truth = {"ka": around(rng, 2), "Vm": around(rng, 0.25, 1.4), "Km": around(rng, 0.3)}
    return Case(equations, truth, {"A": 1, "C": 0}, 10, {"Vm": (-1, 1), "Km": (0, 1)}, ["C"])


def hill(rng):
    equations = {"C": "-k*C", "E": "kin*C^n/(K^n + C^n) - kout*E"}
    truth = {"k": around(rng, 0.5, 1.5), "kin": around(rng, 1), "n": rng.uniform(1, 4)}
    truth |= {"K": around(rng, 0.25, 1.5), "kout": around(rng, 1)}
    return Case(equations, truth, {"C": 1, "E": 0}, 10, {"kin": (-1, 1), "n": (0, 0), "K": (0, 1)})


def predator(rng):
    equations = {"u": "a*u - b*u*v", "v": "d*u*v - c*v"}
    truth = {name: around(rng, 1, 1.8) for name in "abcd"}
    units = {"b": (-1, -1), "d": (-1, -1)}
    return Case(equations, truth, {"u": 2, "v": 0.6}, around(rng, 15), units)


def epidemic(rng):
    equations = {"S": "-beta*S*I", "I": "beta*S*I - gamma*I"}
    truth = {"beta": around(rng, 2, 1.4), "gamma": around(rng, 0.5)}
    seen = ["I"] if rng.random() < 0.5 else []
    return Case(
        equations, truth, {"S": 1, "I": around(rng, 0.003, 5)}, 18, {"beta": (-1, -1)}, seen
    )


def relaxation(rng):
    equations = {"x": "w*y", "y": "m*(1 - (x/K)^2)*y - w*x"}
    truth = {"w": around(rng, 1.5), "m": around(rng, 1.5), "K": around(rng, 1, 1.5)}
    seen = ["x"] if rng.random() < 0.5 else []
    return Case(equations, truth, {"x": 1, "y": 0.5}, 15, {"K": (0, 1)}, seen, positive=False)


KINDS = [compartments, compartments, stiff, oscillator, growth, logistic]
KINDS += [saturation, hill, predator, epidemic, relaxation]


class Trial:
    """A case in random units, with simulated data and its model text."""

    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.kind = KINDS[seed % len(KINDS)]
        case = self.case = self.kind(rng)
        hour, gram = 10.0 ** rng.uniform(-6, 6, 2) if rng.random() < 0.6 else (1.0, 1.0)
        powers = {name: case.units.get(name, (-1, 0)) for name in case.truth}
        self.truth = {
            n: v * hour ** powers[n][0] * gram ** powers[n][1] for n, v in case.truth.items()
        }
        self.starts = {state: value * gram for state, value in case.starts.items()}
        self.seen, self.gram = case.seen or list(case.equations), gram
        free = [s for s in self.seen if case.starts[s] and rng.random() < 0.6]
        self.truth |= {f"{state}(0)": self.starts[state] for state in free}

        count = int(rng.choice([30, 60, 200]))
        shares = (
            np.sort(rng.random(count)) if rng.random() < 0.5 else np.linspace(0, 1, count + 1)[1:]
        )
        self.times = hour * case.span * (1e-4 ** (1 - shares) if case.geometric else shares)
        self.times[0] = 0.0 if len(free) == len(self.starts) else self.times[0]
        symbols = {name: sympy.Symbol(name) for name in (*case.equations, *case.truth)}
        slopes = [sympy.parse_expr(e.replace("^", "**"), symbols) for e in case.equations.values()]
        self.slopes = sympy.lambdify(list(symbols.values()), slopes)
        curves = self.curves(self.truth)
        self.logged = case.positive and curves.min() > 1e-7 * gram and rng.random() < 0.4
        self.logged |= self.kind is growth
        noise = rng.choice([1e-4, 0.02, 0.1]) * rng.standard_normal(curves.shape)
        self.y = curves * np.exp(noise) if self.logged else curves + noise * np.abs(curves).max()
        self.data = {"time": self.times, **dict(zip(self.seen, self.y.T, strict=True))}

        lines = [f"{state}' = {rhs}" for state, rhs in case.equations.items()]
        lines += [f"{s}(0) = {float(v)!r}" for s, v in self.starts.items() if s not in free]
        form = "{0} ~ lognormal(log({0}), s)" if self.logged else "{0} ~ normal({0}, s)"
        lines += [form.format(state) for state in self.seen]
        lines += [f"{name} > 0" for name in case.truth if rng.random() < 0.5]
        self.text = "\n".join(lines)

    def curves(self, values):
        start = [values.get(f"{state}(0)", value) for state, value in self.starts.items()]
        rates = [values[name] for name in self.case.truth]
        floor = 0.0 if self.kind is hill else -np.inf
        solved = odeint(
            lambda x, _: self.slopes(*np.maximum(x, floor), *rates),
            start,
            np.append(0, self.times),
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
        truth = np.array(list(self.truth.values()))

        def residuals(x):
            return np.nan_to_num(
                self.residuals(dict(zip(self.truth, x * truth, strict=True))), nan=1e3
            )

        found = least_squares(
            residuals,
            np.ones(len(truth)),
            bounds=([0 if name in self.case.truth else -np.inf for name in self.truth], np.inf),
            diff_step=1e-6,
            xtol=1e-12,
            ftol=1e-10,
            gtol=None,
            max_nfev=40,
        )
        variance = 2 * found.cost / (self.y.size - len(truth))
        # The optimiser's own steps are relative, and so vanish for an estimate at 0.
        jacobian = approx_fprime(found.x, residuals, 1e-6 * np.maximum(np.abs(found.x), 1))
        errors = np.sqrt(np.abs(np.diag(np.linalg.pinv(jacobian.T @ jacobian, 1e-15))) * variance)
        return found.x * truth, errors * truth, 2 * found.cost


def verdict(trial):
    """ "agrees", "better", a finding's code, or a silent miss in capitals."""
    result = oc.fit(trial.text, trial.data, progress=False)
    ours = result.summary().loc[list(trial.truth)]
    estimates, errors, least = trial.reference()
    squares = np.square(trial.residuals(ours.estimate.to_dict())).sum()
    nats = trial.y.size / 2 * np.log(squares / least)
    same = (np.abs(ours.estimate - estimates) < 0.1 * errors).all()
    if same and (np.abs(ours.sd / errors - 1) < 0.1).all():
        return "agrees" + "".join(f", {finding.code}" for finding in result.findings)
    if result.findings:
        return result.findings[0].code + (", worse" if not nats < 0.05 else "")
    if abs(nats) < 0.01 and not same and (np.abs(ours.estimate - estimates) < ours.sd).all():
        return "as likely, and within one standard error"
    if nats < -1e-4:
        return "better"
    return "WORSE OPTIMUM" if not nats < 0.02 else "OTHER ERRORS" if same else "OTHER ESTIMATES"


def run(count=330, first=0):
    tally, seconds = Counter(), []
    for seed in range(first, first + count):
        trial, began = Trial(seed), time.process_time()
        with warnings.catch_warnings(action="ignore"):
            try:
                found = verdict(trial)
            except (oc.ModelError, oc.DataError) as error:
                found = f"REFUSED: {str(error)[:80]}"
        seconds.append(time.process_time() - began)
        tally[found] += 1
        if found != "agrees" or seconds[-1] > 5:
            print(f"{seed} {trial.kind.__name__}: {found} ({seconds[-1]:.1f} s)", file=sys.stderr)
    return [{"verdict": name, "models": number} for name, number in tally.most_common()]


if __name__ == "__main__":
    for row in run(*map(int, sys.argv[1:])):
        print(f"{row['models']:4} {row['verdict']}")
