"""The E-step of factor analysis, on blocks of rows.

The factors' posterior mean is linear in the row (1, x), and every statistic is quadratic in it. So
any rows with the same matrix of moments give the same statistics, and d + 1 made-up rows can stand
for all the complete ones.
"""

from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from emkit import linalg, tree
from emkit.data import Rows
from emkit.execution import sum_chunks
from emkit.linalg import LOG_2PI
from emkit.models.linear import Frame, patterns, root
from emkit.protocols import Array

BLOCK_CELLS = 1 << 19


@attrs.frozen(eq=False)
class FactorParams:
    """`mean` (d,), `loadings` (d, q) and `noise_variances` (d,)."""

    mean: Array = tree.array("column")
    loadings: Array = tree.array("column", "factor")
    noise_variances: Array = tree.array("column", bounds=(0, np.inf))

    @property
    def covariance(self) -> Array:
        """The covariance of a row, shape (d, d)."""
        covariance: Array = self.loadings @ self.loadings.T + np.diag(self.noise_variances)
        return covariance


@attrs.frozen(eq=False)
class FactorStats:
    """Expected sums over rows, with x less the frame's centre and z = (1, factors)."""

    zz: Array  # (q + 1, q + 1)
    xz: Array  # (d, q + 1)
    xx: Array  # (d,): the diagonal
    # Q needs no more. The rest follows from those sums, but not to any precision if a noise
    # variance is near zero.
    score: Array  # (d, q + 2): the gradient in the mean, the loadings and the noise variance
    precision: Array  # (d,): the diagonal of each row's inverse covariance
    seen: Array  # (d,): the number of cells
    frame: Frame = tree.static()


class Block(NamedTuple):
    """Rows, each times the root of its weight, with p distinct patterns of missing cells."""

    ones: Array  # (r,)
    x: Array  # (r, d), centred, and zero where missing
    pattern: NDArray[np.intp]  # (r,)
    seen: NDArray[np.bool_]  # (p, d)
    counts: Array  # (p,): each pattern's weight
    frame: Frame

    @classmethod
    def of(cls, rows: Rows) -> Block:
        x, ones = rows.x - rows.frame.centre, np.sqrt(rows.frequencies)
        if rows.has_blanks:
            x[np.isnan(x)] = 0
        if rows.weights is not None:
            x *= ones[:, None]
        seen, pattern = patterns(rows)
        counts = np.bincount(pattern, rows.weights).astype(float)
        return cls(ones, x, pattern, seen, counts, rows.frame)


def chunks(rows: Rows, q: int) -> list[Rows]:
    """Chunks whose working arrays stay in the cache."""
    cells = max(rows.x.shape[1], q) * (q + 2 if rows.has_blanks else 4)
    return list(rows.chunks(max(8, BLOCK_CELLS // cells)))


def blocks(rows: Rows, q: int) -> list[Block]:
    """The complete rows as one block of at most d + 1 rows, and the others in chunks."""
    if not rows.has_blanks:
        return [summary(rows)]
    gaps = np.isnan(rows.x.sum(1))
    complete = [] if gaps.all() else [summary(rows.take(~gaps))]
    return complete + [Block.of(chunk) for chunk in chunks(rows.take(gaps), q)]


def summary(rows: Rows) -> Block:
    """At most d + 1 rows with the moments of `rows`, which are complete."""
    n, d = rows.x.shape
    if n <= d + 1:
        return Block.of(rows)

    def table(chunk: Rows) -> Array:
        x = np.ones((len(chunk), d + 1))
        np.subtract(chunk.x, rows.frame.centre, out=x[:, 1:])
        if chunk.weights is not None:
            x *= np.sqrt(chunk.weights)[:, None]
        return x

    def moments(chunk: Rows) -> Any:
        x = table(chunk)
        return x.T @ x

    def factor(rows: Rows) -> Any:
        chunks = list(rows.chunks(max(2 * d + 2, BLOCK_CELLS // 4 // d)))
        gram = sum_chunks(moments, chunks)
        if linalg.is_positive_definite(gram - np.diag(1e-6 * gram.diagonal())):
            return root(gram).T
        # Nearly dependent columns: QR keeps the digits that the products lose.
        upper = np.zeros((d + 1, d + 1))
        for chunk in chunks:
            upper = np.asarray(np.linalg.qr(np.vstack([upper, table(chunk)]), mode="r"))
        return upper

    made_up = rows.memo("root", factor)
    pattern, seen = np.zeros(d + 1, np.intp), np.ones((1, d), bool)
    return Block(made_up[:, 0], made_up[:, 1:], pattern, seen, np.array([rows.n_units]), rows.frame)


class Posterior(NamedTuple):
    """Row i's factors are normal, with covariance W'W for W = whitener[pattern[i]]."""

    means: Array  # (r, q), times the block's `ones`
    whitener: Array  # (p, q, q)
    log_det: Array  # (p,), of the inverse covariance


def posterior(block: Block, params: FactorParams) -> Posterior:
    """The precision is I + L' Psi^-1 L and the mean solves it for L' Psi^-1 (x - mean), over the
    cells that are seen."""
    loadings, q = params.loadings, params.loadings.shape[1]
    weighted = loadings / params.noise_variances[:, None]
    stacked = (block.seen[:, None, :] * weighted.T).reshape(-1, len(loadings))
    precision = (stacked @ loadings).reshape(-1, q, q) + np.eye(q)
    whitener, log_det = linalg.whitener(precision)
    # Beside a tiny noise variance the product above rounds away the other columns; QR keeps them.
    inexact = ~(linalg.diagonal(precision) * linalg.diagonal(whitener) ** 2 < 1e3).all(1)
    if inexact.any():
        scaled = block.seen[inexact, :, None] * (loadings / params.noise_variances[:, None] ** 0.5)
        prior = np.broadcast_to(np.eye(q), (len(scaled), q, q))
        upper: Any = np.linalg.qr(np.concatenate([scaled, prior], 1), mode="r")
        whitener[inexact] = np.linalg.inv(upper).mT
        log_det[inexact] = np.log(linalg.diagonal(upper) ** 2).sum(1)
    shifts = (block.seen * (params.mean - block.frame.centre)) @ weighted
    pulls = block.x @ weighted - block.ones[:, None] * shifts.take(block.pattern, 0)
    if len(whitener) == 1:
        return Posterior(pulls @ whitener[0].T @ whitener[0], whitener, log_det)
    own = whitener[block.pattern]
    means = np.einsum("rij,ri->rj", own, np.einsum("rij,rj->ri", own, pulls))
    return Posterior(means, whitener, log_det)


def coefficients(params: FactorParams, frame: Frame) -> Array:
    """The (d, q + 1) map from z = (1, factors) to the centred row."""
    return np.concatenate([(params.mean - frame.centre)[:, None], params.loadings], 1)


def e_step(block: Block, params: FactorParams) -> tuple[FactorStats, float]:
    loadings, noise, counts = params.loadings, params.noise_variances, block.counts
    (d, q), seen = loadings.shape, block.seen
    means, whitener, log_det = posterior(block, params)
    z = np.concatenate([block.ones[:, None], means], 1)
    fitted = z @ coefficients(params, block.frame).T
    residuals = block.x - fitted
    if not seen.all():
        residuals *= seen[block.pattern]
    filled = np.add(fitted, residuals, out=fitted)
    squares = np.einsum("rd,rd->d", residuals, residuals) / noise

    # What the factors' posterior covariance C adds: C itself, C L', and the diagonal of L C L'.
    flat, weighted = whitener.reshape(-1, q), (whitener * counts[:, None, None]).reshape(-1, q)
    spread = (flat @ loadings.T).reshape(-1, q, d)
    variances = np.einsum("pqd,pqd->pd", spread, spread)
    total = weighted.T @ flat
    where_seen = (spread * seen[:, None, :]).reshape(-1, d).T @ weighted

    zz, xz = z.T @ z, filled.T @ z
    zz[1:, 1:] += total
    xz[:, 1:] += loadings @ total - where_seen
    xx = np.einsum("rd,rd->d", filled, filled) + counts @ (~seen * (variances + noise))
    unexplained = counts @ (seen * (1 - variances / noise))
    score = np.concatenate([residuals.T @ z, (squares - unexplained)[:, None] / 2], 1)
    score[:, 1:-1] -= where_seen
    score /= noise[:, None]
    stats = FactorStats(zz, xz, xx, score, unexplained / noise, counts @ seen, block.frame)

    log_dets = counts @ (log_det + seen @ (np.log(noise) + LOG_2PI))
    return stats, -0.5 * float(log_dets + squares.sum() + np.vdot(means, means))
