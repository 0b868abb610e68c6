"""The kinds of random model in the stress run."""

from dataclasses import dataclass, field, replace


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
    #: A fractional power of a state is taken at 0 below 0.
    rooted: bool = False
    rows: int = 0
    noises: tuple[float, ...] = (1e-4, 0.02, 0.1)
    #: With any, every parameter lies between bounds up to so many decades from its true value.
    decades: float = 0
    #: The start time, and the parameters that are times on its axis.
    origin: float = 0
    instants: tuple[str, ...] = ()
    #: For the reference's differences.
    step: float = 1e-6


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
    units = {"kin": (-1, 1), "n": (0, 0), "K": (0, 1)}
    return Case(equations, truth, {"C": 1, "E": 0}, 10, units, rooted=True)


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


def long_oscillation(rng):
    """20 to 120 periods, with 4 to 12 rows in each."""
    case, periods = rng.choice([oscillator, predator, relaxation])(rng), rng.uniform(20, 120)
    truth = case.truth
    if "K" in truth:
        period = (6.3 + 1.1 * truth["m"] / truth["w"]) / truth["w"]
    elif "w" in truth:
        period = 6.3 / truth["w"]
        truth["c"] = around(rng, 1 / periods / period)
    else:
        period = 7 / (truth["a"] * truth["c"]) ** 0.5
    rows = int(periods * rng.uniform(4, 12))
    return replace(case, span=periods * period, rows=rows, noises=(0.02, 0.1), step=1e-7)


def chaos(rng):
    """Lorenz's or Rössler's system, for three to eight times its Lyapunov time."""
    if rng.random() < 0.5:
        equations = {"x": "p*(y - x)", "y": "r*x - u*x*z - q*y", "z": "u*x*y - b*z"}
        truth = {"p": around(rng, 10, 1.1), "r": around(rng, 28, 1.1), "q": 1, "b": 8 / 3, "u": 1}
        starts, span = {"x": -8, "y": around(rng, 7, 1.3), "z": 27}, rng.uniform(3, 9)
    else:
        equations = {"x": "-w*y - w*z", "y": "w*x + a*y", "z": "b + u*z*x - c*z"}
        truth = {"w": 1, "a": around(rng, 0.2, 1.05), "b": 0.2, "u": 1, "c": around(rng, 5.7, 1.05)}
        starts, span = {"x": around(rng, 5, 1.5), "y": 1, "z": 0.1}, rng.uniform(40, 110)
    units = {"u": (-1, -1)} | ({"b": (-1, 1)} if "w" in truth else {})
    return Case(
        equations, truth, starts, span, units, positive=False, rows=300, noises=(0.02,), step=1e-8
    )


def wide_bounds(rng):
    kinds = [compartments, logistic, saturation, hill, predator, epidemic]
    return replace(rng.choice(kinds)(rng), decades=8)


def exponent(rng):
    """A reaction of unknown order, or a Hill term that starts from 0, maybe as a root."""
    if rng.random() < 0.5:
        equations = {"c": "-v*(c/K)^n", "b": "v*(c/K)^n - v*b/K"}
        truth = {"v": around(rng, 0.4), "K": around(rng, 1, 1.5), "n": rng.uniform(1.1, 3)}
        units = {"v": (-1, 1), "K": (0, 1), "n": (0, 0)}
        return Case(equations, truth, {"c": 1, "b": 0}, 12, units, rooted=True)
    equations = {"A": "-ka*A", "C": "ka*A - k*C", "E": "top*C^n/(K^n + C^n) - kout*E"}
    truth = {"ka": around(rng, 1.5), "k": around(rng, 0.3, 1.5), "top": around(rng, 0.6)}
    truth |= {"n": around(rng, 1.2, 3), "K": around(rng, 0.3, 1.5), "kout": around(rng, 0.6)}
    units = {"top": (-1, 1), "n": (0, 0), "K": (0, 1)}
    return Case(equations, truth, {"A": 1, "C": 0, "E": 0}, 20, units, ["C", "E"], rooted=True)


def event_time(rng):
    """A switch, a window or a smooth pulse at an unknown time, often on an axis of years."""
    truth = {"k": around(rng, 0.6), "r": around(rng, 0.8), "at": rng.uniform(1.5, 7)}
    inflow = rng.choice(["r*(t > at)", "r*(t > at)*(t < at + w)", "r*exp(-((t - at)/w)^2)"])
    if "w" in inflow:
        truth["w"] = around(rng, 1 if ">" in inflow else 0.4)
    units = {"r": (-1, 1), "at": (1, 0), "w": (1, 0)}
    return Case(
        {"x": f"{inflow} - k*x"}, truth, {"x": 1}, 10, units,
        noises=(0.01, 0.03), origin=rng.choice([0, 30, 2020]), instants=("at",),
    )  # fmt: skip


def network(rng):
    """A branching pathway of linear, saturable and catalysed steps, with 10 to 30 unknowns."""
    size, wanted = int(rng.integers(5, 11)), rng.integers(10, 31)
    steps = [(int(rng.integers(max(j - 3, 0), j)), j) for j in range(1, size)] + [(size - 1, None)]
    terms, truth, units = {f"x{j}": "" for j in range(size)}, {}, {}
    for number in range(40):
        if number >= len(steps) and len(truth) >= wanted:
            break
        source, sink = steps[number] if number < len(steps) else rng.choice(size, 2, replace=False)
        k, K, x = f"k{number}", f"K{number}", f"x{source}"
        rate = rng.choice([f"{k}*{x}", f"{k}*{x}/({K} + {x})", f"{k}*{x}*x{rng.integers(size)}"])
        rate = f"{k}*{x}" if number < len(steps) and rate.count("*") == 2 else str(rate)
        truth[k] = around(rng, 0.6 if number < len(steps) else 0.2, 3)
        if K in rate:
            truth |= {k: 0.3 * truth[k], K: around(rng, 0.2)}
            units |= {k: (-1, 1), K: (0, 1)}
        elif rate.count("*") == 2:
            truth[k], units[k] = 5 * truth[k], (-1, -1)
        terms[x] += f" - {rate}"
        if sink is not None:
            terms[f"x{sink}"] += f" + {rate}"
    seen = [state for state in terms if rng.random() < 0.8] or list(terms)
    starts = {state: float(state == "x0") for state in terms}
    return Case(terms, truth, starts, 15, units, seen, rows=30, noises=(0.003, 0.02), decades=5)


KINDS = [compartments, compartments, stiff, oscillator, growth, logistic]
KINDS += [saturation, hill, predator, epidemic, relaxation]
KINDS += [long_oscillation, chaos, wide_bounds, exponent, event_time, network]
