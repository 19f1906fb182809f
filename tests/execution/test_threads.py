"""Fits that run at once, and the global state that they share."""

import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl

import emkit
from emkit import families
from emkit.execution import blas, threads
from tests.execution.helpers import clusters

X = clusters(3000)


class Shared:
    user_api, filepath, scope, num_threads = "blas", "path", "process", 4

    def info(self, debugging_info):
        return {"thread_limit_scope": self.scope}

    def set_num_threads(self, n):
        self.num_threads = n


class PerThread(Shared, threading.local):
    """As MKL is."""

    scope = "current_thread"


@pytest.fixture(params=[Shared, PerThread])
def library(request, monkeypatch):
    library = request.param()
    controller = types.SimpleNamespace(lib_controllers=[library])
    monkeypatch.setattr(blas, "get_cached_controller", lambda: controller)
    monkeypatch.setattr(blas, "_scopes", {})
    return library


def test_blas_is_held_until_the_last_fit_ends_and_restored_in_every_thread(library):
    first, second = blas.one_thread(), blas.one_thread()
    with ThreadPoolExecutor(1) as other:
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert other.submit(lambda: library.num_threads).result() == 1
        other.submit(second.__exit__, None, None, None).result()
        assert library.num_threads == other.submit(lambda: library.num_threads).result() == 4


def test_the_real_blas_is_restored_by_a_thread_that_did_not_limit_it():
    def counts():
        found = threadpoolctl.ThreadpoolController().select(user_api="blas").info()
        return [library["num_threads"] for library in found]

    first, second = blas.one_thread(), blas.one_thread()
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        before = counts()
        blas._scopes.clear()  # so that the libraries are probed while this thread owns their counts
        first.__enter__()
        other.submit(second.__enter__).result()
        first.__exit__(None, None, None)
        assert set(other.submit(counts).result()) <= {1}
        other.submit(second.__exit__, None, None, None).result()
        assert counts() == before


def test_a_limit_that_ends_during_a_fit_is_not_brought_back(library):
    library.set_num_threads(1)  # as scikit-learn's k-means does, in another thread
    with blas.one_thread():
        library.set_num_threads(4)
    assert library.num_threads == 4


def test_blas_is_held_in_every_thread_of_a_team(library):
    both = threading.Barrier(2, timeout=60)
    with threads.threads(2):
        counts = threads.map_chunks(lambda _: (both.wait(), library.num_threads)[1], [0, 1])
    assert counts == [1, 1]


def test_a_blas_that_is_loaded_after_the_first_fit_is_held_too():
    code = """if True:
        import emkit, threadpoolctl
        fit = lambda **options: emkit.fit(emkit.GaussianMixture(1), [1.0, 2.0, 4.0], **options)
        fit()
        import scipy.linalg
        counts = lambda _: print(*(i["num_threads"] for i in threadpoolctl.threadpool_info()
                                   if i["user_api"] == "blas"))
        with threadpoolctl.threadpool_limits(2):
            fit(callback=counts)
    """
    assert set(subprocess.check_output([sys.executable, "-c", code]).split()) <= {b"1"}


def test_unlike_fits_at_once_equal_those_in_turn_and_leave_no_trace():
    hmm, counts = emkit.HiddenMarkov(families.Gaussian(), 3), np.round(np.abs(X))
    jobs = [
        (emkit.GaussianMixture(3), X, None),
        (emkit.GaussianMixture(3), X, emkit.SEM(10)),
        (emkit.GaussianMixture(3), emkit.Batches([X[:1000], X[1000:]]), None),
        (emkit.Mixture(families.Poisson(), 2), counts, None),
        (hmm, np.tile(X, (15, 1)), emkit.EM()),  # long enough to be cut into blocks
        (hmm, X, None),
    ]

    def state():
        legacy = np.random.get_state()[1:3]  # noqa: NPY002
        shared = threadpoolctl.threadpool_info(), legacy[0].tobytes(), legacy[1]
        return np.geterr(), np.getbufsize(), shared

    def run(job):
        options = {"start": emkit.starts.KMeans(), "tol": 0, "max_iter": 5, "workers": 2}
        with np.errstate(all="raise"):
            np.setbufsize(4096)
            before = state()[:2]
            fit = emkit.fit(*job[:2], algorithm=job[2], rng=0, **options)
            assert state()[:2] == before
        return emkit.tree.flatten(fit.params).tobytes()

    in_turn = list(map(run, jobs))
    with threadpoolctl.threadpool_limits(2, "blas"), ThreadPoolExecutor(len(jobs)) as pool:
        before = state()
        assert list(pool.map(run, jobs)) == in_turn
        assert state() == before
