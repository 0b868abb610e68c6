"""A seed gives one table, wherever its replicates run."""

import gc
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info

import odecomp as oc
from odecomp.studies import cluster, running

MODEL = "dx = -k*x; x(0) = 4; y ~ normal(x, sigma)"
TRUTH = {"k": 0.5, "sigma": 0.1}


def study(method="sample", replicates=12, **options):
    return oc.study(
        MODEL, TRUTH, np.linspace(0, 5, 40), method, replicates, progress=False, **options
    )


def assert_same(first, second):
    assert_frame_equal(first, second, check_exact=True)


@pytest.fixture(scope="module")
def alone():
    return study(workers=1)


def test_threads(alone):
    with ThreadPoolExecutor(3) as pool:
        assert_same(study(executor=pool), alone)


def test_the_standard_process_pool_takes_a_lambda(alone):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        table = study(lambda model, data, seed: oc.sample(model, data, seed=seed), executor=pool)
    assert_same(table, alone)


def test_a_script_needs_no_guard_and_may_hold_lambdas(tmp_path):
    (script := tmp_path / "script.py").write_text("""
import numpy as np, odecomp as oc
print("began")
truth = {"a": lambda t: np.cos(t), "sigma_x": 0.1}
one, two = (oc.study("dx = a(t); x(0) = 0", truth, range(9), "fit", 4, workers=n) for n in (1, 2))
print(one.equals(two), one.failed.sum())
""")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stdout == "began\nTrue 0\n", done.stderr


def test_a_long_study_moves_to_single_threaded_processes(monkeypatch):
    monkeypatch.setattr(running, "cores", lambda: 2)
    monkeypatch.setattr(running, "_SHORT_STUDY_SECONDS", 0)
    home = os.getpid()

    def where(model, data, seed):
        threads = max((pool["num_threads"] for pool in threadpool_info()), default=1)
        return {"k": 0.5 + (os.getpid() != home), "sigma": 0.1 * threads}

    table = study(where, 10)
    assert table.bias.to_dict() == pytest.approx({"k": 200 * 9 / 10, "sigma": 0})
    assert not multiprocessing.active_children()


def test_a_method_that_cannot_travel_runs_here_unless_workers_are_asked_for(monkeypatch):
    monkeypatch.setattr(running, "_SHORT_STUDY_SECONDS", 0)
    lock = threading.Lock()

    def method(model, data, seed):
        with lock:
            return TRUTH

    assert study(method).failed.sum() == 0
    with pytest.raises(oc.ModelError, match="workers=1"):
        study(method, workers=2)


class Counting(Executor):
    """Runs each task at once, and counts those whose results have not been collected."""

    def __init__(self):
        self.flying = self.most = 0

    def submit(self, function, *arguments):
        self.flying += 1
        self.most = max(self.most, self.flying)
        future = Future()
        future.set_result(function(*arguments))
        result = future.result

        def collect():
            self.flying -= 1
            return result()

        future.result = collect
        return future


@pytest.mark.parametrize(("workers", "most"), [(None, 64), (3, 6)])
def test_tasks_in_flight_are_bounded(workers, most):
    executor = Counting()
    study(lambda *_: TRUTH, 200, executor=executor, workers=workers)
    assert (executor.most, executor.flying) == (most, 0)


def test_no_result_outlives_its_replicate():
    earlier = []

    def method(model, data, seed):
        gc.collect()
        assert not any(draws() is not None for draws in earlier)
        result = oc.sample(model, data, seed=seed)
        earlier.append(weakref.ref(result.outcome.values["k"]))
        return result

    assert study(method, 4, workers=1).attrs["failures"] == {}


def test_an_interrupt_keeps_finished_work_and_no_half_drawn_posterior(tmp_path, alone):
    """`sample` answers Ctrl-C with the draws so far, which must not pass for a replicate."""
    calls = []

    def method(model, data, seed):
        calls.append(seed)
        try:
            if len(calls) == 3:
                signal.raise_signal(signal.SIGINT)
        except KeyboardInterrupt:
            return TRUTH
        return oc.sample(model, data, seed=seed)

    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    with pytest.raises(KeyboardInterrupt):
        study(method, workers=1, checkpoint=tmp_path / "c")
    signal.signal(signal.SIGINT, usual)
    assert_same(study(method, workers=1, checkpoint=tmp_path / "c"), alone)


@pytest.fixture(scope="module")
def scheduler():
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        scheduler_port=0,
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as local:
        yield local.scheduler_address


def test_dask(scheduler, alone):
    with cluster(scheduler) as executor:
        assert_same(study(executor=executor), alone)


def test_dask_with_a_worker_killed_midway(scheduler, alone, tmp_path):
    def method(model, data, seed):
        (tmp_path / f"began {seed}").touch()
        if len(list(tmp_path.iterdir())) > 4:
            try:
                (tmp_path / "killed").touch(exist_ok=False)
                os._exit(1)
            except FileExistsError:
                pass
        return oc.sample(model, data, seed=seed)

    with cluster(scheduler) as executor:
        assert_same(study(method, executor=executor), alone)
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer(listening):
    pytest.importorskip("distributed")
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        with pytest.raises(oc.ModelError, match="no Dask scheduler answers"), cluster(address, 0.3):
            pass


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(oc.ModelError, match=r"odecomp\[cluster\]"), cluster("anywhere"):
        pass
