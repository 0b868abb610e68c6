from itertools import count

import numpy as np
import pytest

from odecomp.engines.mcmc.chains import Plan, run_walkers
from odecomp.engines.progress import Progress


def autoregression(rho, walkers):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(walkers, 1))

    def advance():
        state[:] = rho * state + np.sqrt(1 - rho**2) * rng.normal(size=state.shape)
        return state

    return advance


def run_of(advance, walkers, chains=4, draws=None, most=20_000):
    def rows():
        state = advance()
        return np.c_[state[:, 0], np.zeros(walkers), state[:, 1:]]

    return run_walkers(rows, walkers, 1, Plan(chains, draws), most, Progress())


def test_a_chain_is_its_walkers_first_halves_and_then_their_second():
    steps = count()
    run = run_of(lambda: 10 * np.arange(4)[:, None] + next(steps), 4, chains=2, draws=7)
    assert run.values[..., 0].tolist() == [[0, 1, 10, 11, 2, 3, 12], [20, 21, 30, 31, 22, 23, 32]]


def test_a_slow_run_is_extended_and_its_ess_is_honest():
    run = run_of(autoregression(0.9, 32), 32)
    assert run.converged
    assert run.ess[0] == pytest.approx(run.values[..., 0].size * 0.1 / 1.9, rel=0.25)


def test_walkers_that_never_move_do_not_converge():
    run = run_of(autoregression(1.0, 2000), 2000, most=3000)
    assert run.ess[0] > 400
    assert not run.converged
    assert run.values.shape[1] <= 3000


@pytest.mark.parametrize(("shift", "growth"), [(0, 0), (0.03, 0), (0, 0.05)])
def test_r_hat_sees_many_short_paths_drift_in_place_or_spread(shift, growth):
    advance, steps = autoregression(0, 128), count()

    def drifting():
        step = next(steps)
        return advance() * (1 + growth * step) + shift * step

    run = run_of(drifting, 128, draws=1000)
    assert (run.r_hat[0] > 1.01) == bool(shift or growth)


def test_a_tail_in_which_walkers_stick_shows_in_the_tail_ess():
    rng = np.random.default_rng(0)
    state = rng.normal(size=(32, 1))

    def advance():
        free = (state < 1.5) | (rng.random(state.shape) < 0.03)
        offer = rng.normal(size=state.shape)
        state[:] = np.where(free & ((offer < 1.5) | (rng.random(state.shape) < 0.03)), offer, state)
        return state

    run = run_of(advance, 32, draws=1500)
    assert run.tail_ess[0] < 400 < run.ess[0]
    assert not run.converged


@pytest.mark.parametrize("draws", [None, 1003])
def test_extras_are_bounded_and_belong_to_their_draws(draws):
    advance = autoregression(0.5, 16)
    run = run_of(lambda: advance() * np.full(20_000, 2) ** (np.arange(20_000) > 0), 16, draws=draws)
    assert run.converged and run.ess.shape == (1,) and run.values.shape[2] == 2
    assert run.extras.dtype == np.float32
    assert 90 <= run.extras[..., 0].size <= 200
    assert run.extras[..., -1] == pytest.approx(2 * run.values[:, run.extra_draws, 0])
