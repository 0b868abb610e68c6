from itertools import count

import numpy as np
import pytest

from odecomp.engines.mcmc.chains import run_walkers


def autoregression(rho, walkers):
    rng = np.random.default_rng(0)
    state = rng.normal(size=(walkers, 1))

    def advance():
        state[:] = rho * state + np.sqrt(1 - rho**2) * rng.normal(size=state.shape)
        return state

    return advance


def test_chains_are_walkers_laid_end_to_end():
    steps = count()
    run = run_walkers(lambda: 10 * np.arange(4)[:, None] + next(steps), 4, chains=2, draws=5)
    assert run.values[..., 0].tolist() == [[0, 1, 2, 10, 11], [20, 21, 22, 30, 31]]


def test_a_slow_run_is_extended_and_its_ess_is_honest():
    run = run_walkers(autoregression(0.9, 32), 32, chains=4)
    assert run.converged
    assert run.ess[0] == pytest.approx(run.values.size * 0.1 / 1.9, rel=0.25)


def test_walkers_that_never_move_do_not_converge():
    run = run_walkers(autoregression(1.0, 2000), 2000, chains=4, max_draws=3000)
    assert run.ess[0] > 400
    assert not run.converged
    assert run.values.shape == (4, 3000, 1)


@pytest.mark.parametrize("draws", [None, 1003])
def test_extras_are_bounded_and_belong_to_their_draws(draws):
    advance = autoregression(0.5, 16)

    def with_extras():
        state = advance()
        return np.c_[state, np.zeros(16), 2 * state]

    run = run_walkers(with_extras, 16, chains=4, draws=draws, judged=1, full=2, max_extras=200)
    assert run.converged and run.ess.shape == (1,) and run.values.shape[2] == 2
    assert run.extras.dtype == np.float32
    assert 90 <= run.extras.size <= 200
    assert run.extras == pytest.approx(2 * run.values[:, run.extra_draws, :1])
