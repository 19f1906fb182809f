"""Test a model against the five laws that the runner and its features rely on."""

import copy
import itertools
import pickle
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from emkit import tree
from emkit.ascent import OUTSIDE, slack
from emkit.errors import DegenerateError, ModelCheckError
from emkit.execution import Problem, Step, pose
from emkit.execution.problem import computing
from emkit.execution.threads import add_all
from emkit.protocols import require_model

LAWS = {
    1: "statistics and log-likelihood are sums over independent units",
    2: "Q is affine in the statistics",
    3: "m_step never lowers Q",
    4: "Q and the log-likelihood have the same gradient (Fisher's identity)",
    5: "no method changes its inputs",
}
STARTS, STEPS = 3, 3


def check_model(model: Any, data: Any, *, rng: Any = 0) -> None:
    """Raise `ModelCheckError`, saying which law fails and where, unless `model` obeys them all.

    The laws are tried along a few EM steps from a few of the model's own starts. Small data is
    enough. Law 1 can be tried in full only on a model that can `split` this data.
    """
    require_model(model)
    with computing(model, 1):
        original, data = data, _copied(data)  # a model that breaks law 5 spoils only the copy
        problem = pose(model, data, np.random.default_rng(rng))
        if _differs(original, data):
            _fail(5, "before fitting", "prepare changed the data")
        checker = _Checker(
            problem := problem if problem.source is None else problem.subsample(4096)
        )
        paths = [list(checker.path(start)) for start in range(STARTS)]
        steps = [(place, step) for path in paths for place, step in path]
        sound = [(place, step) for place, step in steps if not problem.is_degenerate(step)]
        if not sound:
            raise ModelCheckError("Every fit of this data is degenerate. Check on easier data.")
        for law in (checker.sums, checker.affine, checker.ascent, checker.gradient):
            for place, step in sound:
                others = [s for _, s in sound if s is not step]
                law(place, step, [s for s in others if tree.same_frame(s.stats, step.stats)])
        _check_movement([[step.params for _, step in path] for path in paths if len(path) > 1])
        if getattr(model, "broadcasts", False):
            try:
                _check_batches(problem, [step for _, step in sound[-2:]])
            except (ValueError, TypeError, IndexError) as error:
                raise ModelCheckError(
                    "The model says it broadcasts, but fails on a batch of candidates. Index from "
                    "the last axis, as in stats[..., 0], or remove `broadcasts`."
                ) from error


def _check_movement(paths: list[list[Any]]) -> None:
    """A parameter that starts at random is not fixed, so the M-step must move it."""
    named = [[tree.named_leaves(params) for params in path] for path in paths]
    for name in named[0][0] if named else ():
        values = [[leaves.get(name, ()) for leaves in path] for path in named]
        is_random = any(not np.array_equal(path[0], values[0][0]) for path in values)
        if is_random and all(np.array_equal(path[0], path[-1]) for path in values):
            finding = f"m_step never changed `{name or 'params'}`, so it does not find Q's maximum"
            _fail(3, "from any start", finding)


def _check_batches(problem: Problem, steps: list[Step]) -> None:
    """A model that `broadcasts` must treat each candidate in a batch as it would alone."""
    steps = [step for step in steps if tree.same_frame(step.stats, steps[0].stats)]
    q, (params, stats, *_) = problem.model.complete_loglik, steps[0]
    batch = problem.e_step(tree.stack([step.params for step in steps]), batch=len(steps))
    all_stats = tree.stack([step.stats for step in steps])
    together = [q(all_stats, params), q(stats, batch.params)]
    apart = [[q(step.stats, params) for step in steps], [q(stats, step.params) for step in steps]]
    agrees = {
        # Only a batch's E-step may be in single precision.
        "e_step": np.allclose(batch.objective, [step.objective for step in steps], 1e-4, 1e-2),
        "complete_loglik": _mismatch(np.array(together), np.array(apart)) is None,
    }
    for method, is_same in agrees.items():
        if not is_same:
            raise ModelCheckError(
                f"The model says it broadcasts, but {method} mixes candidates up."
            )
    # An iterative M-step may stop sooner in a batch, so a batch is compared with its own halves.
    alone = [tree.stack([(step.stats, step.params)]) for step in steps]
    for i, pair in enumerate(alone):
        together = tree.take(problem.m_step(all_stats, batch.params), [i])
        gap = q(pair[0], together) - q(pair[0], problem.m_step(*pair))
        if not abs(gap) <= 1e-6 * (1 + abs(steps[i].objective)):
            raise ModelCheckError("The model says it broadcasts, but m_step mixes candidates up.")


def _fail(law: int, place: str, finding: str) -> NoReturn:
    raise ModelCheckError(f"Law {law} fails ({LAWS[law]}): {place}, {finding}.")


def _copied(value: Any) -> Any:
    try:
        return copy.deepcopy(value)
    except TypeError, pickle.PicklingError:  # an open file, say
        return value


def _differs(first: Any, second: Any) -> bool:
    """Whether any array, table or public attribute within two copies differs."""
    if first is second:
        return False
    ours, theirs = list(tree.walk(first)), list(tree.walk(second))
    if len(ours) != len(theirs):
        return True
    for (_, a, _), (_, b, _) in zip(ours, theirs, strict=True):
        if tree.is_leaf(a) or hasattr(a, "__array__"):
            a, b = np.asarray(a), np.asarray(b)
            numeric = a.dtype.kind in "fiub"
            if not (np.array_equal(a, b, True) if numeric else str(a.tolist()) == str(b.tolist())):
                return True
        elif hasattr(a, "__dict__") and a is not b and _differs(_public(a), _public(b)):
            return True
    return False


def _public(value: Any) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if not name.startswith("_")}


def _mismatch(first: Any, second: Any) -> str | None:
    """The path of the first leaf at which two trees differ by more than rounding."""
    theirs = tree.named_leaves(second)
    for path, leaf in tree.named_leaves(first).items():
        other = theirs.get(path, np.nan)
        scale = np.max(np.abs(leaf), initial=0.0)
        if np.shape(leaf) != np.shape(other) or not np.allclose(leaf, other, 1e-8, 1e-10 * scale):
            return path
    return None


class _Checker:
    def __init__(self, problem: Problem):
        self.problem, self.model = problem, problem.model

    def call(self, method: str, place: str, **arguments: Any) -> Any:
        """Call a method, and see that it leaves its arguments alone (law 5)."""
        before = {name: _copied(value) for name, value in arguments.items() if name != "rng"}
        result = getattr(self.model, method)(*arguments.values())
        if result is None:
            raise ModelCheckError(f"{method} returned None {place}. Does it lack a `return`?")
        for name, value in before.items():
            if _differs(value, arguments[name]):
                _fail(5, place, f"{method} changed its argument `{name}`. Work on a copy")
        return result

    def path(self, start: int) -> Iterator[tuple[str, Step]]:
        problem = self.problem
        try:
            params = self.call("init", f"at start {start}", data=problem.data, rng=problem.rng)
            for iteration in range(STEPS):
                place = f"at start {start}, iteration {iteration}"
                result = self.call("e_step", place, data=problem.data, params=params)
                is_pair = isinstance(result, tuple) and len(result) == 2
                if not (is_pair and tree.is_leaf(result[1]) and np.ndim(result[1]) == 0):
                    _fail(1, place, "e_step must return (statistics, one total log-likelihood)")
                stats, loglik = result
                if not np.isfinite(tree.flatten(result)).all():
                    source = "m_step's result" if iteration else f"init's result. {OUTSIDE}"
                    _fail(3 if iteration else 1, place, f"e_step is not finite at {source}")
                self.call("complete_loglik", place, stats=stats, params=params)
                yield place, Step(params, stats, loglik, loglik + problem.log_prior(params))
                params = self.call("m_step", place, stats=stats, params=params)
        except DegenerateError:
            return

    def sums(self, place: str, step: Step, others: list[Step]) -> None:
        model, data = self.model, self.problem.data
        whole = {"stats": step.stats, "loglik": step.loglik}

        def compare(result: Any, source: str) -> None:
            path = _mismatch(whole, {"stats": result[0], "loglik": result[1]})
            if path is not None:
                _fail(1, place, f"`{path}` from {source} differs from e_step's on all the data")

        compare(model.e_step(data, step.params), "a second, identical call")
        if hasattr(model, "split"):
            chunks = list(model.split(data))
            if len(chunks) == 1 and getattr(model, "broadcasts", False):
                chunks = list(model.split(data, 1 << 20))  # the smallest chunks that it will make
            parts = [model.e_step(chunk, step.params) for chunk in chunks]
            if not all(tree.same_frame(parts[0][0], stats) for stats, _ in parts):
                _fail(1, place, "the chunks' statistics differ in shape or frame")
            stats, loglik = add_all(parts)
            if len(parts) == 1 and not tree.same_frame(stats, step.stats):
                stats = step.stats  # they hold the rows, which `split` has rearranged
            compare((stats, loglik), "the sum over split's chunks")
        if hasattr(model, "posterior"):
            posterior = model.posterior(data, step.params)
            z, loglik = posterior.mean()
            compare((posterior.summarize(z), loglik), "the posterior's mean")

    def affine(self, place: str, step: Step, others: list[Step]) -> None:
        q = self.model.complete_loglik
        for other in others[-3:]:
            ends = q(step.stats, step.params), q(other.stats, step.params)
            middle = q(tree.blend(step.stats, other.stats, 0.3), step.params)
            line = 0.7 * ends[0] + 0.3 * ends[1]
            if not abs(middle - line) <= 1e-10 * sum(map(abs, ends)) + slack(self.problem, step):
                finding = f"Q of a blend of two statistics is {middle:.10g}, not {line:.10g}"
                _fail(2, place, f"{finding}. Keep sums, not ratios or centred moments")

    def ascent(self, place: str, step: Step, others: list[Step]) -> None:
        problem = self.problem
        allowed = 100 * slack(problem, step)

        def climbs(stats: Any, params: Any, what: str) -> None:
            before, after = (
                problem.q(stats, params),
                problem.q(stats, problem.m_step(stats, params)),
            )
            if not after >= before - allowed:
                _fail(3, place, f"m_step took Q from {before:.10g} to {after:.10g}{what}")

        climbs(step.stats, step.params, "")
        # Only blends of true statistics are sure to be ones that some data could give.
        for other in others[-2:]:
            climbs(
                tree.blend(step.stats, other.stats, 1e-4), step.params, " on perturbed statistics"
            )
        # An M-step that aims at the wrong point still climbs from afar, but not from close by.
        params = problem.m_step(step.stats, step.params)
        for other, share in itertools.product(others[-5:], (1e-2, 1e-1)):
            rival = problem.m_step(tree.blend(step.stats, other.stats, share), params)
            climbs(step.stats, rival, ", so it does not find Q's maximum")

    def gradient(self, place: str, step: Step, others: list[Step]) -> None:
        for other in others[-3:]:
            # Rounding in the model's own sums can spoil the finer difference.
            if self._slopes(step, other, 1e-4) and (slopes := self._slopes(step, other, 1e-2)):
                finding = "Q has slope {:.6g} but the log-likelihood {:.6g}".format(*slopes)
                _fail(4, place, f"{finding}. Compare e_step's statistics, its log-likelihood and Q")

    def _slopes(self, step: Step, other: Step, h: float) -> tuple[float, float] | None:
        """The slopes of Q and of the log-likelihood, if they differ.

        The M-steps of blended statistics trace a curve of valid parameters, whatever their
        constraints. Along it, the two functions must have the same slope.
        """
        problem, q = self.problem, self.model.complete_loglik
        low, here, high = (
            problem.m_step(tree.blend(step.stats, other.stats, 0.25 + shift), step.params)
            for shift in (-h, 0, h)
        )
        centre = problem.e_step(here)
        by_q = [q(centre.stats, params) for params in (low, here, high)]
        rises = by_q[2] - by_q[0], problem.e_step(high).loglik - problem.e_step(low).loglik
        bend = abs(by_q[0] - 2 * by_q[1] + by_q[2])
        allowed = 1e-4 * max(map(abs, rises)) + 0.1 * bend + slack(problem, centre)
        agree = abs(rises[0] - rises[1]) <= allowed
        return None if agree else (rises[0] / (2 * h), rises[1] / (2 * h))
