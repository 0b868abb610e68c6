"""NumPyro's NUTS with a dense metric on Diffrax's Tsit5, differentiated in forward mode.

One jitted function runs a whole chain, so that compilation is not timed.
"""

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from common import TRUTH, WARMUP, Timer, report, sampler_options, starts
from numpyro.infer.hmc import hmc
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

numpyro.enable_x64()
numpyro.enable_validation(False)
options = sampler_options().parse_args()
table = pd.read_csv(options.data[0])
times, y = jnp.asarray(table.time.values), jnp.asarray(table.drop(columns="time").values)


def solve(rates, start):
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda _t, x, _args: jnp.array(rates(*x))),
        diffrax.Tsit5(),
        0.0,
        times[-1],
        None,
        jnp.array(start),
        saveat=diffrax.SaveAt(ts=times),
        stepsize_controller=diffrax.PIDController(rtol=1e-6, atol=1e-6),
        adjoint=diffrax.ForwardMode(),
        max_steps=1000,
        throw=False,
    ).ys


def oral():
    ke = numpyro.sample("ke", dist.LogNormal(np.log(2), 1))
    ka = numpyro.sample("ka", dist.ImproperUniform(dist.constraints.greater_than(ke), (), ()))
    numpyro.factor("prior_ka", dist.LogNormal(np.log(8), 1).log_prob(ka))
    V = numpyro.sample("V", dist.LogNormal(0, 1))
    x = solve(lambda Qa, Ce: [-ka * Qa, ka / V * Qa - ke * Ce], [20.0, 0.0])
    sigma = numpyro.sample("sigma", dist.HalfNormal(2))
    numpyro.sample("y", dist.Normal(x[:, 1], sigma), obs=y[:, 0])


def lotka():
    fast, slow = dist.TruncatedNormal(1, 0.5, low=0), dist.TruncatedNormal(0.05, 0.05, low=0)
    alpha, gamma = (numpyro.sample(name, fast) for name in ("alpha", "gamma"))
    beta, delta = (numpyro.sample(name, slow) for name in ("beta", "delta"))
    start = [numpyro.sample(name, dist.LogNormal(np.log(10), 1)) for name in ("u0", "v0")]
    sigma = [numpyro.sample(name, dist.LogNormal(-1, 1)) for name in ("sigma_u", "sigma_v")]
    x = solve(lambda u, v: [(alpha - beta * v) * u, (delta * u - gamma) * v], start)
    numpyro.sample("y", dist.LogNormal(jnp.log(x), jnp.array(sigma)), obs=y)


def fhn():
    a, b = (numpyro.sample(name, dist.Normal(0, 1)) for name in "ab")
    c = numpyro.sample("c", dist.LogNormal(1, 0.5))
    start = [numpyro.sample(name, dist.Normal(0, 2)) for name in ("V0", "R0")]
    x = solve(lambda V, R: [c * (V - V**3 / 3 + R), -(V - a + b * R) / c], start)
    numpyro.sample("y", dist.Normal(x, numpyro.sample("sigma", dist.HalfNormal(1))), obs=y)


model = {"oral": oral, "lotka": lotka, "fhn": fhn}[options.model]


def run_chain(key, start):
    init, step = hmc(lambda point: potential_energy(model, (), {}, point), algo="NUTS")
    settings = {"step_size": 0.01, "dense_mass": True, "forward_mode_differentiation": True}
    state = init(start, WARMUP, rng_key=key, **settings)

    def advance(state, _):
        state = step(state)
        return state, constrain_fn(model, (), {}, state.z)

    path = jax.lax.scan(advance, state, length=WARMUP + options.draws)[1]
    return {name: values[WARMUP:] for name, values in path.items()}


arguments = [
    (jax.random.PRNGKey(options.seed + chain), unconstrain_fn(model, (), {}, start))
    for chain, start in enumerate(starts(options.model, options.seed))
]
compiled = jax.jit(run_chain).lower(*arguments[0]).compile()
with Timer() as timer:
    chains = [jax.block_until_ready(compiled(*chain)) for chain in arguments]
draws = {name: np.stack([chain[name] for chain in chains]) for name in TRUTH[options.model]}
report(
    tool=f"NumPyro {numpyro.__version__} + Diffrax {diffrax.__version__}",
    runs=[[{"setting": "Tsit5", "cpu": timer.cpu, "draws": draws}]],
)
