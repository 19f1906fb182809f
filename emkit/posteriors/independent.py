"""The posterior of a mixture: each row picks its component independently."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.errors import DataError
from emkit.protocols import Array

# No responsibility is below exp(LOG_TINY), about 1e-130. That is far below rounding, keeps slow
# denormal numbers out, and means that no M-step divides zero by zero for an emptied component.
LOG_TINY = -300.0
TINY = float(np.exp(LOG_TINY))
# The C library's exp takes a branch of its own at zero, and a mispredicted branch doubles its cost.
ALMOST_ZERO = -(2.0**-53)


@attrs.define(eq=False)
class Independent:
    """The posterior over k components for each of n rows.

    Parameters
    ----------
    log_joint : shape (..., k, n)
        log p(row i, component j).
    collect : function
        From responsibilities times weights, shape (..., k, n), to statistics.
    weights : shape (n,), optional
        How many units each row stands for.
    """

    log_joint: Array
    collect: Callable[[Array], Any]
    weights: Array | None = None
    _untempered: tuple[Array, Any] | None = attrs.field(default=None, init=False)

    def mean(self, beta: float = 1.0) -> tuple[Array, Any]:
        if beta != 1:
            resp, log_sum = self._softmax(beta * self.log_joint)
            return resp, log_sum / beta
        if self._untempered is None:
            self._untempered = self._softmax(self.log_joint)
        return self._untempered

    def _softmax(self, log_joint: Array) -> tuple[Array, Any]:
        resp, top, sums = _normalize(log_joint)
        if self.weights is not None or sums.size < 2048:
            return resp, self._total(top + np.log(sums))
        # Each sum lies between 1 and k, so 32 of them can share one logarithm.
        odd = sums.shape[-1] % 32
        products = np.multiply.reduce(sums[..., odd:].reshape(*sums.shape[:-1], 32, -1), -2, float)
        logs = np.log(np.concatenate([products, sums[..., :odd]], -1))
        return resp, self._total(top) + self._total(logs)

    def mode(self) -> tuple[Array, Any]:
        labels, top = argmax(self.log_joint)
        return one_hot(labels, self.log_joint.shape[-2]), self._total(top)

    def sample(self, rng: Generator) -> Array:
        resp = self.mean()[0]
        if self.weights is None:
            remaining = rng.random(resp[..., 0, :].shape)
            labels = np.zeros(remaining.shape, np.intp)
            for j in range(resp.shape[-2] - 1):
                remaining -= resp[..., j, :]
                labels += remaining > 0
            return one_hot(labels, resp.shape[-2])
        if (self.weights != np.floor(self.weights)).any():
            raise DataError(
                "SEM and SAEM draw a component for each unit, so a fractional weight has no "
                "meaning. Use whole numbers as weights, or another algorithm."
            )
        counts = rng.multinomial(self.weights.astype(np.int64), resp.mT).mT
        shares: Array = counts / np.maximum(self.weights, 1) + TINY
        return shares

    def summarize(self, resp: Array) -> Any:
        return self.collect(
            resp if self.weights is None else resp * self.weights.astype(resp.dtype, copy=False)
        )

    def _total(self, by_row: Array) -> Any:
        return np.add.reduce(by_row if self.weights is None else by_row * self.weights, -1, float)


def softmax(log_joint: Array) -> tuple[Array, Array]:
    """Normalised exponentials along axis -2, and the logarithms of their sums."""
    resp, top, sums = _normalize(log_joint)
    return resp, top + np.log(sums)


def _normalize(log_joint: Array) -> tuple[Array, Array, Array]:
    top = np.maximum.reduce(log_joint, -2)
    if log_joint.shape[-2] == 2:  # the larger of two gives exp(0), which spares half the work
        smaller = exponentiate(np.minimum.reduce(log_joint, -2) - top)
        resp = np.maximum(log_joint == top[..., None, :], smaller[..., None, :])
    else:
        resp = exponentiate(log_joint - top[..., None, :])
    sums = np.add.reduce(resp, -2)
    resp *= 1 / sums[..., None, :]
    return resp, top, sums


def exponentiate(logs: Array) -> Array:
    """exp of values that are at most zero, in place, and no less than `TINY`."""
    least = LOG_TINY if logs.itemsize == 8 else -80.0  # single precision ends at exp(-87)
    return np.exp(logs.clip(least, ALMOST_ZERO, out=logs), out=logs)


def argmax(scores: Array) -> tuple[NDArray[Any], Array]:
    """The first position of the maximum along axis -2, and the maximum.

    NumPy's own argmax is several times slower across a short axis that is not the last.
    """
    k = scores.shape[-2]
    top = scores.max(-2, keepdims=True)
    countdown = np.arange(k, 0, -1, dtype=np.min_scalar_type(k))[:, None]
    return k - ((scores == top) * countdown).max(-2), top[..., 0, :]


def one_hot(labels: NDArray[Any], k: int) -> Array:
    """Labels (..., n) as responsibilities (..., k, n)."""
    resp: Array = (labels[..., None, :] == np.arange(k, dtype=labels.dtype)[:, None]) + TINY
    return resp
