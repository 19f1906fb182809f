import contextlib
import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import chisquare

from emkit.posteriors.markov import Markov, banded, smoothing, textbook
from emkit.posteriors.markov.grid import Grid
from emkit.posteriors.markov.logs import Best

# (block length, rounds of mending); None leaves the choice of kernel to the library.
ROUTES = [None, (1, 0), (3, 0), (2, 1), (5, 50), (40, 2)]


@contextlib.contextmanager
def route(choice):
    if choice is None:
        yield
        return

    def of(starts, n, length, map):
        return Grid(starts, n, choice[0], map)

    def plan(algebra, shape, starts, map):
        return of(starts, shape[-1], None, map), choice[1]

    with (
        mock.patch.object(Grid, "of", of),
        mock.patch.object(Best, "plan", plan),
        mock.patch.object(banded, "LIMIT", 0),
    ):
        yield


def log(p):
    with np.errstate(divide="ignore"):
        return np.log(p)


def chain(seed, k, n, zeros=False, spread=1.0):
    rng = np.random.default_rng(seed)
    initial, transition = rng.dirichlet(np.ones(k)), rng.dirichlet(np.ones(k), k)
    if zeros:
        transition *= (rng.random((k, k)) < 0.4) | np.eye(k, dtype=bool)[rng.permutation(k)]
        transition /= transition.sum(1, keepdims=True)
        initial = np.eye(k)[0]
    return initial, transition, spread * rng.standard_normal((k, n))


def enumerate_paths(initial, transition, log_density, starts=(0,), beta=1.0):
    """Every path, its log p(x, path), and the tempered posterior's moments."""
    k, n = log_density.shape
    paths = np.array(list(itertools.product(range(k), repeat=n)))
    linked = [t for t in range(n) if t not in starts]
    joint = log_density[paths, range(n)].sum(1) + log(initial)[paths[:, list(starts)]].sum(1)
    for t in linked:
        joint += log(transition)[paths[:, t - 1], paths[:, t]]
    total = logsumexp(beta * joint)
    p = np.exp(beta * joint - total)
    moves = np.zeros((k, k))
    for t in linked:
        np.add.at(moves, (paths[:, t - 1], paths[:, t]), p)
    resp = np.array([p @ (paths == j) for j in range(k)])
    return paths, joint, resp, moves, total / beta


@pytest.mark.parametrize("zeros", [False, True])
def test_the_textbook_recursions_equal_enumeration(zeros):
    initial, transition, log_density = chain(0, 3, 6, zeros)
    paths, joint, *expected = enumerate_paths(initial, transition, log_density)
    logs = log(initial), log(transition), log_density
    for found, wanted in zip(textbook.forward_backward(*logs), expected, strict=True):
        assert_allclose(found, wanted, atol=1e-13)
    assert_array_equal(textbook.viterbi(*logs), paths[joint.argmax()])


@settings(max_examples=150, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    k=st.integers(1, 3),
    lengths=st.lists(st.integers(1, 7), min_size=1, max_size=4).filter(lambda x: sum(x) <= 7),
    zeros=st.booleans(),
    spread=st.sampled_from([1.0, 60.0, 2000.0]),
    beta=st.sampled_from([1.0, 0.4]),
    choice=st.sampled_from(ROUTES),
)
def test_every_kernel_equals_enumeration(seed, k, lengths, zeros, spread, beta, choice):
    model = chain(seed, k, sum(lengths), zeros, spread)
    starts = np.cumsum(lengths) - lengths
    paths, joint, resp, moves, total = enumerate_paths(*model, starts, beta)
    posterior = Markov(*model, starts=starts)
    with route(choice):
        (visits, found), (best, top) = posterior.mean(beta), posterior.mode()
    assert_allclose(found, total, rtol=1e-13, atol=1e-12)
    assert_allclose(visits.resp, resp, atol=1e-11)
    assert_allclose(visits.moves, moves, atol=1e-11)
    assert_allclose(visits.first, resp[:, starts].sum(1), atol=1e-11)
    assert not visits.moves[model[1] == 0].any()
    assert_array_equal(best.resp.argmax(0), paths[joint.argmax()])
    assert_allclose(top, joint.max(), rtol=1e-13, atol=1e-12)


STICKY = np.full(3, 1 / 3), np.eye(3) * (1 - 3e-9) + 1e-9
LEFT_TO_RIGHT = np.eye(3)[0], np.array([[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]])
CYCLE = np.full(3, 1 / 3), np.roll(np.eye(3), 1, 1)


@pytest.mark.parametrize("choice", [None, (7, 0), (64, 1), (30, 4)])
@pytest.mark.parametrize("spread", [0.05, 30])
@pytest.mark.parametrize("moves", [chain(1, 3, 1)[:2], STICKY, LEFT_TO_RIGHT, CYCLE])
def test_long_chains_equal_the_textbook_whether_or_not_they_forget(moves, spread, choice):
    log_density = chain(2, 3, 701, spread=spread)[2]
    logs = *map(log, moves), log_density
    resp, counts, loglik = textbook.forward_backward(*logs)
    posterior = Markov(*moves, log_density)
    with route(choice):
        (visits, found), path = posterior.mean(), posterior.path()
    assert_allclose(found, loglik, rtol=1e-13, atol=1e-11)
    assert_allclose(visits.resp, resp, atol=1e-9)
    assert_allclose(visits.moves, counts, rtol=1e-9, atol=1e-9)
    assert_array_equal(path, textbook.viterbi(*logs))


@pytest.mark.parametrize("choice", [None, (9, 1)])
def test_a_path_that_underflows_in_both_directions_is_still_found(choice):
    # State 0 falls 1000 nats behind from either end, and wins by 1000 in all.
    advantage = np.repeat([-10.0, 30.0, -10.0], 100)
    posterior = Markov(np.full(2, 0.5), np.eye(2), np.array([advantage, 0 * advantage]))
    with route(choice):
        visits, loglik = posterior.mean()
    assert_allclose(loglik, 1000 + np.log(0.5), rtol=1e-14)
    assert_allclose(visits.resp[0], 1)


def test_zeros_that_the_data_respect_need_no_logarithms():
    log_density = -2.0 * (np.arange(3)[:, None] != np.arange(3000) // 1000)
    with mock.patch.object(smoothing, "_in_logs", side_effect=AssertionError):
        visits, _ = Markov(*LEFT_TO_RIGHT, log_density).mean()
    assert_allclose(visits.resp.sum(1), 1000, atol=0.5)


@pytest.mark.parametrize("switch", [0.3, 1e-12, 1e-30])
def test_a_likelihood_far_below_the_smallest_float_needs_no_logarithms(switch):
    moves = np.full(2, 0.5), np.array([[1 - switch, switch], [switch, 1 - switch]])
    parts = [20 * chain(i, 2, n)[2] for i, n in enumerate([700, 1, 513])]
    expected = [textbook.forward_backward(*map(log, moves), part) for part in parts]
    with mock.patch.object(smoothing, "_in_logs", side_effect=AssertionError):
        visits, loglik = Markov(*moves, np.hstack(parts), starts=[0, 700, 701]).mean()
    resp, counts, logliks = zip(*expected, strict=True)
    assert_allclose(loglik, sum(logliks), rtol=1e-13)
    assert_allclose(visits.resp, np.hstack(resp), atol=1e-9)
    assert_allclose(visits.moves, sum(counts), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("choice", [None, (4, 0), (12, 2)])
def test_a_batch_equals_its_candidates_one_by_one(choice):
    models = [chain(i, 3, 50, zeros=i % 2, spread=1 + 200 * (i == 3)) for i in range(6)]
    stacked = [
        np.array(parts).reshape(2, 3, *parts[0].shape) for parts in zip(*models, strict=True)
    ]
    batch = Markov(*stacked, starts=[0, 20])
    for method in Markov.mean, Markov.mode:
        with route(choice):
            visits, totals = method(batch)
        for c, model in zip(np.ndindex(2, 3), models, strict=True):
            alone, total = method(Markov(*model, starts=[0, 20]))
            assert_allclose(totals[c], total, rtol=1e-13)
            for together, own in zip(visits, alone, strict=True):
                assert_allclose(together[c], own, atol=1e-11)


@pytest.mark.parametrize("choice", [None, (3, 0), (7, 3), "textbook"])
def test_sampled_paths_follow_the_posterior(choice):
    initial, transition, log_density = chain(3, 2, 4)
    transition[1] = 1, 0
    _, joint, *_, total = enumerate_paths(initial, transition, log_density)
    rng, copies = np.random.default_rng(0), 3000
    if choice == "textbook":
        logs = log(initial), log(transition), log_density
        drawn = np.array([textbook.sample(*logs, rng) for _ in range(copies)])
    else:
        many = Markov(initial, transition, np.tile(log_density, copies), starts=range(0, 12000, 4))
        with route(choice):
            drawn = many.sample(rng).resp.argmax(0).reshape(copies, 4)
    counts, possible = np.bincount(drawn @ [8, 4, 2, 1], minlength=16), joint > -np.inf
    assert not counts[~possible].any()
    assert chisquare(counts[possible], copies * np.exp(joint[possible] - total)).pvalue > 0.001


@pytest.mark.parametrize("choice", [None, (2, 0)])
def test_impossible_data_have_likelihood_zero(choice):
    with route(choice):
        assert Markov(*LEFT_TO_RIGHT, log(np.eye(3)[:, [0, 1, 0, 1]])).mean()[1] == -np.inf


@pytest.mark.parametrize("lengths", [[50] * 200, [3, 47, 100, 10] * 60, [4000, 1, 5999]])
def test_the_librarys_own_blocks_equal_the_textbook_on_each_sequence(lengths):
    initial, transition, log_density = chain(5, 4, sum(lengths), spread=0.3)
    transition = 0.999 * np.eye(4) + 0.001 * transition  # slow to forget
    starts = np.cumsum(lengths) - lengths
    parts = [(log(initial), log(transition), x) for x in np.split(log_density, starts[1:], 1)]
    resp, moves, loglik = zip(*(textbook.forward_backward(*part) for part in parts), strict=True)
    posterior = Markov(initial, transition, log_density, starts=starts)
    visits, found = posterior.mean()
    assert_allclose(found, sum(loglik), rtol=1e-12)
    assert_allclose(visits.resp, np.hstack(resp), atol=1e-10)
    assert_allclose(visits.moves, sum(moves), rtol=1e-9)
    assert_array_equal(posterior.path(), np.hstack([textbook.viterbi(*part) for part in parts]))
