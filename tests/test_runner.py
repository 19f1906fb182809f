"""What `emkit.fit` promises of any model."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal

import emkit
from emkit import EM, GaussianMixture, tree
from emkit.execution import progress
from emkit.stopping import ParameterChange
from examples.linkage import COUNTS, Linkage
from tests.plugins import DEATHS, Normals, Poissons, overlapping
from tests.reference import FAITHFUL, ROOT, cases

WAITING = FAITHFUL[:, 1]
START = {
    "weights": np.array([0.5, 0.5]),
    "means": np.array([60.0, 65]),
    "variances": np.full(2, 200.0),
}
SLOW_START = np.array([0.3, 0.7]), np.array([1, 2.5])


class Spoiled(Normals):
    """Its M-step goes wrong at one call."""

    def __init__(self, at, shift):
        super().__init__()
        self.calls, self.at, self.shift = 0, at, shift

    def m_step(self, stats, params):
        self.calls += 1
        params = super().m_step(stats, params)
        params["means"][0] += self.shift if self.calls == self.at else 0
        return params


@pytest.mark.parametrize("algorithm", [EM(), emkit.Anderson(), emkit.Squarem()], ids=repr)
@pytest.mark.parametrize(("shift", "cause"), [(30, "lowered Q"), (np.nan, "invalid parameters")])
def test_a_spoiled_m_step_raises_with_the_last_good_parameters(algorithm, shift, cause):
    good = emkit.fit(Normals(), WAITING, algorithm=EM(), start=START, tol=0, max_iter=4)
    with pytest.raises(emkit.MonotonicityError, match=cause) as caught:
        emkit.fit(Spoiled(5, shift), WAITING, algorithm=algorithm, start=START)
    error = caught.value
    assert (error.iteration, error.before) == (5, good.loglik)
    assert not error.after >= error.before
    assert repr(error.before) in str(error)
    assert_array_equal(tree.flatten(error.params), tree.flatten(good.params))


def test_a_fall_of_a_millionth_of_a_nat_is_caught():
    with pytest.raises(emkit.MonotonicityError) as caught:
        emkit.fit(Spoiled(200, 1e-3), WAITING, algorithm=EM(), start=START, tol=0, max_iter=200)
    assert 0 < caught.value.before - caught.value.after < 2e-6


def test_a_wrong_e_step_is_blamed():
    class Wrong(Normals):
        def e_step(self, x, params):
            return super().e_step(x + 5, params)[0], super().e_step(x, params)[1]

    with pytest.raises(emkit.MonotonicityError, match="e_step's statistics"):
        emkit.fit(Wrong(), WAITING, rng=0)


def test_an_invalid_start_is_an_error():
    with pytest.raises(emkit.MonotonicityError, match="start is not valid"):
        emkit.fit(Normals(), WAITING, start=START | {"variances": -np.ones(2)})


def test_the_trace_describes_the_returned_parameters():
    fit = emkit.fit(Normals(), WAITING, algorithm=EM(), start=START, trace_params=True)
    assert fit.converged
    assert len(fit.trace.params) == len(fit.trace.loglik) == fit.n_iter + 1 == fit.n_passes
    assert_array_equal(
        fit.trace.loglik, [Normals().e_step(WAITING, p)[1] for p in fit.trace.params]
    )
    assert fit.loglik == Normals().e_step(WAITING, fit.params)[1] == fit.score()


@pytest.mark.parametrize("algorithm", [EM(), emkit.Anderson(), emkit.Squarem()], ids=repr)
@pytest.mark.parametrize("n", [0, 1, 60])
def test_tol_zero_takes_exactly_max_iter_steps(algorithm, n):
    fit = emkit.fit(Linkage(), COUNTS, algorithm=algorithm, start=0.5, tol=0, max_iter=n)
    assert (fit.n_iter, fit.status) == (n, "max_iter")


def test_running_out_of_iterations_warns():
    with pytest.warns(emkit.ConvergenceWarning, match="max_iter"):
        fit = emkit.fit(Poissons(), DEATHS, start=SLOW_START, max_iter=3)
    assert not fit.converged


@pytest.mark.parametrize("tol", [1e-2, 1e-5])
def test_tol_bounds_the_distance_to_the_limit_and_not_the_last_gain(tol):
    limit = cases("hasselblad")["death_notices_k2"]["loglik"]
    model, rows = (
        emkit.Mixture(emkit.families.Poisson(), 2),
        emkit.Rows(DEATHS[0], weights=DEATHS[1]),
    )
    start = {"weights": [0.1, 0.9], "rates": [0.6, 2.3]}
    fit = emkit.fit(model, rows, algorithm=EM(), start=start, tol=tol)
    assert limit - fit.loglik < 2 * tol
    assert np.diff(fit.trace.loglik)[-1] < tol / 50


def test_the_textbook_rule_stops_at_the_first_small_change():
    rule = ParameterChange(1e-6)
    fit = emkit.fit(Linkage(), COUNTS, algorithm=EM(), start=0.5, tol=rule, trace_params=True)
    changes = np.abs(np.diff(fit.trace.params))
    assert changes[-1] < 1e-6 < changes[-2]


def test_a_callback_sees_every_iterate_and_can_stop():
    seen = []

    def watch(iterate):
        seen.append(iterate.loglik)
        return iterate.iteration == 3

    fit = emkit.fit(Normals(), WAITING, start=START, callback=watch)
    assert (fit.status, fit.n_iter) == ("interrupted", 3)
    assert_array_equal(seen, fit.trace.loglik)


@pytest.mark.parametrize(
    "rng", [None, 7, np.random.default_rng(1)], ids=["none", "int", "generator"]
)
def test_the_seed_replays_a_fit(rng):
    first = emkit.fit(GaussianMixture(3), FAITHFUL, rng=rng)
    again = emkit.fit(GaussianMixture(3), FAITHFUL, rng=first.seed)
    assert_array_equal(first.trace.loglik, again.trace.loglik)


@pytest.mark.parametrize(("start", "at"), [(START, 6), (None, 30)], ids=["one run", "a search"])
def test_ctrl_c_stops_the_script_and_keeps_the_best_fit_so_far(start, at):
    class Interrupted(Normals):
        calls = 0

        def e_step(self, x, params):
            self.calls += 1
            if self.calls == at:
                raise KeyboardInterrupt
            return super().e_step(x, params)

    with pytest.raises(KeyboardInterrupt) as caught:
        emkit.fit(Interrupted(), WAITING, start=start, rng=0)
    fit = caught.value.fit
    assert fit.status == "interrupted"
    assert fit.loglik == Normals().e_step(WAITING, fit.params)[1]


class Splittable(Normals):
    def split(self, x):
        return np.array_split(x, 7)


@pytest.mark.parametrize("algorithm", [None, emkit.CEM(), emkit.SEM(8)], ids=repr)
def test_the_result_does_not_depend_on_the_threads(algorithm):
    x = np.random.default_rng(0).normal(size=(40_000, 8)) + 3 * (np.arange(40_000) % 3)[:, None]
    options = {"algorithm": algorithm, "start": emkit.starts.KMeans(), "rng": 0}
    fits = [emkit.fit(GaussianMixture(3), x, workers=n, **options) for n in (1, 2, 5)]
    assert len(fits[0].problem().chunks()) > 2
    for fit in fits[1:]:
        assert_array_equal(tree.flatten(fit.params), tree.flatten(fits[0].params))


def test_chunks_give_the_fit_of_the_whole():
    options = {"algorithm": EM(), "start": START, "tol": 0, "max_iter": 20}
    whole, parts = (emkit.fit(m, WAITING, workers=3, **options) for m in (Normals(), Splittable()))
    assert_allclose(tree.flatten(parts.params), tree.flatten(whole.params), rtol=1e-10)


def test_an_error_in_a_thread_reaches_the_caller():
    class Failing(Splittable):
        def e_step(self, x, params):
            if x[0] == np.array_split(WAITING, 7)[5][0]:
                raise KeyError("a bug")
            return super().e_step(x, params)

    with pytest.raises(KeyError, match="a bug"):
        emkit.fit(Failing(), WAITING, workers=3, rng=0)


def test_simultaneous_fits_disturb_neither_each_other_nor_global_state():
    def state():
        legacy = np.random.get_state()[1].tobytes()  # noqa: NPY002
        return threadpoolctl.threadpool_info(), np.geterr(), legacy

    def run(seed):
        return emkit.fit(GaussianMixture(2), overlapping(seed, gap=4), rng=seed).trace.loglik

    with threadpoolctl.threadpool_limits(2, "blas"):
        before = state()
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(run, range(4)))
        assert state() == before
    for seed, trace in enumerate(together):
        assert_array_equal(trace, run(seed))


@pytest.mark.parametrize(("terminal", "delay", "shown"), [(1, 0, 1), (1, 1e9, 0), (0, 0, 0)])
def test_a_bar_appears_on_a_terminal_when_the_wait_is_long(monkeypatch, terminal, delay, shown):
    stream = io.StringIO()
    stream.isatty = lambda: bool(terminal)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", delay)
    emkit.fit(Linkage(), COUNTS, start=0.5)
    assert ("passes" in stream.getvalue()) == shown


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"algorithm": EM}, TypeError, r"write EM\(...\)"),
        ({"algorithm": "em"}, TypeError, "`steps`"),
        ({"algorithm": emkit.CEM()}, emkit.MissingMethodError, "`posterior`, which Linkage lacks"),
        ({"start": emkit.starts.KMeans()}, emkit.MissingMethodError, "`points`"),
        ({"tol": -1}, ValueError, "tol"),
        ({"max_iter": 1.5}, ValueError, "max_iter"),
        ({"workers": 0}, ValueError, "workers"),
    ],
)
def test_a_bad_argument_is_named(options, error, message):
    with pytest.raises(error, match=message):
        emkit.fit(Linkage(), COUNTS, **options)


def test_import_loads_no_optional_package_and_no_scipy():
    code = "import sys, emkit; print(*{name.partition('.')[0] for name in sys.modules})"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "emkit" in loaded
    assert not loaded & {"scipy", "pandas", "polars", "matplotlib", "sklearn", "dask", "tqdm"}
