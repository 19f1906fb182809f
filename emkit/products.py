"""Matrix products with one very long side, the rows of a chunk, arranged as BLAS likes them."""

import numpy as np

from emkit.linalg import Array

# OpenBLAS multiplies small matrices in place, and larger ones only after copying them. When one
# side is thin the copy is most of the work, so products are cut into blocks under its threshold.
SMALL_PRODUCT = 1_000_000
FEW = 3  # for no more components than this, a matrix-vector product each is quicker still
# `matmul` lets other threads run only if its result has more entries than this. `dot` always does.
LOCKED = 500


def project(natural: Array, features: Array) -> Array:
    """natural (..., k, m) @ features (m, n)."""
    m, n = features.shape
    flat = natural.reshape(-1, m)
    result = np.empty((len(flat), n), np.result_type(flat, features))
    size = _block_size(flat.size, n)
    end = n - n % size if size else 0
    if end:
        _product(flat, _blocks(features, size), _blocks(result, size))
    _product(flat, features[:, end:], result[:, end:])
    return result.reshape(*natural.shape[:-1], n)


def weighted_sums(resp: Array, features: Array) -> Array:
    """resp (..., k, n) @ features (m, n).T."""
    m, n = features.shape
    flat = resp.reshape(-1, n)
    size = _block_size(len(flat) * m, n)
    if size:
        end = n - n % size
        result: Array = flat[:, end:] @ features[:, end:].T
        result += _product(_blocks(flat, size), _blocks(features, size).mT).sum(0)
    else:
        result = np.dot(flat, features.T)
    return result.reshape(*resp.shape[:-1], m)


def row_sums(resp: Array) -> Array:
    """resp (..., k, n) summed over the rows: a product with ones is twice as fast as `sum`."""
    n = resp.shape[-1]
    sums = resp.reshape(-1, n).dot(np.ones(n, resp.dtype))
    return np.asarray(sums, float).reshape(resp.shape[:-1])


def _block_size(cells: int, n: int) -> int:
    """Rows in a block, if a row takes `cells` multiplications; or 0 not to cut."""
    size = min(SMALL_PRODUCT // cells, n // (LOCKED // cells + 1)) // 8 * 8
    return size if size >= 512 and cells * n > SMALL_PRODUCT // 8 else 0


def _blocks(table: Array, size: int) -> Array:
    """A view of (m, n) as (n // size, m, size)."""
    count = table.shape[1] // size
    return table[:, : count * size].reshape(len(table), count, size).swapaxes(0, 1)


def _product(left: Array, right: Array, out: Array | None = None) -> Array:
    if left.shape[-2] <= FEW:
        return np.asarray(np.vecmat(left, right[..., None, :, :], out=out))
    return np.asarray(np.matmul(left, right, out=out))
