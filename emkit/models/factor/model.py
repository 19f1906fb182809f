"""Factor analysis: x = mean + loadings @ factors + noise, with standard normal factors."""

from collections.abc import Iterator
from typing import Any

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from emkit.data import Layout, Rows, as_rows
from emkit.data.restoring import restore
from emkit.data.witnesses import find_witnesses
from emkit.errors import DataError
from emkit.execution import Problem, map_chunks, sum_chunks
from emkit.linalg import EPS
from emkit.models import linear
from emkit.models.arguments import read_start
from emkit.models.factor import posterior
from emkit.models.factor.chart import FactorChart
from emkit.models.factor.posterior import Block, FactorParams, FactorStats
from emkit.models.factor.profile import Profile
from emkit.models.factor.spectral import Spectrum
from emkit.models.linear import Frame, Normals
from emkit.protocols import Array, Flaw
from emkit.sizes import whole_number

FLOOR = 1e-10  # the least noise variance, as a share of its column's variance
HEYWOOD = 1e-6  # a noise variance below this share of the column's variance given the rest is zero
STARTS = 32
FILLED_ROWS = 10_000  # enough for any start


def _count(q: Any) -> int:
    return whole_number(q, "q, the number of factors,")


@attrs.frozen
class FactorAnalysis:
    """Rows that are normal with covariance loadings @ loadings.T + diag(noise_variances).

    The steps are those of Rubin and Thayer (1982). The data is a table, or `Rows` with weights;
    NaN is a missing cell.

    Parameters
    ----------
    q : int
        The number of factors.
    noise : "diag" or "spherical"
        A noise variance for each column; or one for all, which is probabilistic PCA.
    """

    q: int = attrs.field(converter=_count)
    noise: str = attrs.field(default="diag")

    @noise.validator
    def _is_known(self, _: Any, name: str) -> None:
        if name not in ("diag", "spherical"):
            raise ValueError(f"noise must be 'diag', or 'spherical' for PCA, not {name!r}.")

    def init(self, data: Any, rng: Generator) -> FactorParams:
        """Random noise variances, with the loadings that suit them best."""
        rows = self._rows(data)
        spectrum, floor, variances = (
            self._spectrum(rows),
            self._floor(rows.frame),
            rows.frame.variances,
        )
        if self._tied:  # one noise for all must lie below the weakest factor, or that dies out
            variances = spectrum.principal(floor).noise_variances
        shares = rng.uniform(0.2, 0.9, len(variances))
        # Optima differ in which columns have a factor nearly to themselves.
        shares[rng.choice(len(shares), rng.integers(self.q + 1), replace=False)] = 0.02
        return spectrum.params(np.maximum(self._pooled(shares * variances), floor))

    def e_step(self, data: Any, params: FactorParams) -> tuple[FactorStats, float]:
        blocks = [data] if isinstance(data, Block) else self.split(data)
        return sum_chunks(lambda block: posterior.e_step(block, params), blocks)

    def m_step(self, stats: FactorStats, params: FactorParams) -> FactorParams:
        """Regress each column on (1, factors)."""
        coefficients: Any = np.linalg.solve(stats.zz, stats.xz.T).T
        noise = self._pooled(stats.xx - (coefficients * stats.xz).sum(1)) / stats.zz[0, 0]
        mean, loadings = stats.frame.centre + coefficients[:, 0], coefficients[:, 1:]
        return FactorParams(mean, loadings, np.maximum(noise, self._floor(stats.frame)))

    def complete_loglik(self, stats: FactorStats, params: FactorParams) -> float:
        coefficients, noise = posterior.coefficients(params, stats.frame), params.noise_variances
        squares = stats.xx + (coefficients * (coefficients @ stats.zz - 2 * stats.xz)).sum(1)
        return -0.5 * float((stats.zz[0, 0] * np.log(noise) + squares / noise).sum())

    @property
    def _tied(self) -> bool:
        return self.noise == "spherical"

    def _pooled(self, by_column: Array) -> Array:
        return np.full_like(by_column, by_column.mean()) if self._tied else by_column

    def _floor(self, frame: Frame) -> Array:
        if not self._tied:
            return FLOOR * frame.variances
        # The least that the sums of the widest column can still tell from zero.
        return self._pooled(FLOOR * np.maximum(frame.variances.min(), 0.1 * frame.variances))

    # Reading and splitting data

    def survey(self, data: Any) -> Layout:
        rows = as_rows(data)
        linear.check(rows)
        layout = linear.survey(rows, drop_constants=not self._tied)
        d = len(layout.kept)
        if self.q >= d:
            raise DataError(
                f"q is {self.q}, but x has only {d} column(s) that vary. Use fewer factors."
            )
        if self._n_covariance(d) > d * (d + 1) // 2:
            note = (
                f"{d} columns cannot identify {self.q} factor(s): other loadings and noise "
                "variances may fit as well, and n_params is that of a free covariance."
            )
            return attrs.evolve(layout, notes=(*layout.notes, note))
        return layout

    def prepare(self, data: Any, layout: Layout) -> Rows:
        rows = layout.arrange(as_rows(data))
        linear.check(rows)
        return rows

    def _rows(self, data: Any) -> Rows:
        """`data`, prepared: so that the four methods also take a bare table."""
        rows = as_rows(data)
        return rows if rows.prepared else linear.survey(rows, drop_constants=False).arrange(rows)

    def split(self, data: Any) -> list[Block]:
        return posterior.blocks(self._rows(data), self.q)

    def subsample(self, data: Any, size: int, rng: Generator) -> Rows:
        return self._rows(data).subsample(size, rng)

    def take(self, data: Any, index: NDArray[np.intp]) -> Rows:
        return self._rows(data).take(index)

    def witnesses(self, rows: Rows) -> NDArray[np.intp]:
        linear.check(rows)
        return find_witnesses(rows)

    def n_units(self, data: Any) -> float:
        return as_rows(data).n_units

    # Starting and climbing

    def propose(self, problem: Problem, effort: float) -> Iterator[FactorParams]:
        """The best that a search of the profile likelihood finds.

        With blanks that search sees only a filled-in table, so its runners-up are tried too.
        """
        rows, floor = problem.data, self._floor(problem.data.frame)
        spectrum = self._spectrum(rows, self._filler(rows) if rows.has_blanks else None)
        if self._tied:
            yield spectrum.principal(floor)
        elif rows.has_blanks:
            yield from Profile(spectrum, floor).optima(effort, problem.rng, starts=STARTS * 2)
        else:
            yield Profile(spectrum, floor).optima(effort, problem.rng, starts=STARTS)[0]

    def _filler(self, rows: Rows) -> FactorParams:
        """A rough fit to fill blanks from. It has factors to spare, so as to favour no optimum."""
        rich = FactorAnalysis(min(2 * self.q + 2, max(len(rows.columns) - 2, 1)))
        params = rich._spectrum(rows).params(rows.frame.variances / 2)
        for _ in range(2 + int(70 * np.isnan(rows.x).mean())):  # more blanks settle more slowly
            params = Profile(rich._spectrum(rows, params), rich._floor(rows.frame)).first()
        return params

    def _spectrum(self, rows: Rows, params: FactorParams | None = None) -> Spectrum:
        """That of `rows`, with their blanks filled in from `params`, or else by the means."""
        if not rows.has_blanks:
            return Spectrum(rows, self.q)
        rows = rows.thinned(FILLED_ROWS)
        missing, expected, noise = np.isnan(rows.x), rows.frame.centre, rows.frame.variances
        if params is not None:
            expected, noise = self._expected(rows, params), params.noise_variances
        extra = noise * (rows.frequencies @ missing) / rows.n_units
        return Spectrum(rows.replace(x=np.where(missing, expected, rows.x)), self.q, extra)

    def chart(self, stats: FactorStats, params: FactorParams) -> FactorChart:
        return FactorChart(stats, params, self._floor(stats.frame), self._tied)

    def admit(self, data: Rows, start: Any) -> FactorParams:
        guess = self._spectrum(data).params(self._pooled(data.frame.variances / 2))
        params: FactorParams = read_start(guess, start)
        noise = self._pooled(params.noise_variances)
        if not np.allclose(noise, params.noise_variances, 1e-9, 0):
            raise DataError("start: with noise='spherical', make the noise_variances all equal.")
        if np.linalg.matrix_rank(params.loadings / data.frame.variances[:, None] ** 0.5) < self.q:
            raise DataError(
                "start: the columns of loadings are linearly dependent, and EM would keep them "
                "so. Use random loadings, or leave them out of a dict."
            )
        return attrs.evolve(params, noise_variances=np.maximum(noise, self._floor(data.frame)))

    # Judging a fit

    def twins(self, data: Any, params: FactorParams) -> bool:
        """Whether a factor has vanished, or repeats the others. EM can stop there on a saddle."""
        spreads = np.sqrt(np.square(params.loadings).sum(1) + params.noise_variances)
        return bool(np.linalg.svdvals(params.loadings / spreads[:, None]).min(initial=1) < 1e-3)

    def flaws(self, stats: FactorStats, params: FactorParams) -> Iterator[Flaw]:
        noise = params.noise_variances
        held = noise < 1.01 * self._floor(stats.frame)
        zero = held | (noise * stats.precision < HEYWOOD * stats.seen) & (not self._tied)
        if zero.any():
            message = (
                f"Heywood case: the noise variance of {linear.naming(stats.frame.columns, zero)} "
                "has gone to zero. Use fewer factors or more rows, or drop a redundant column."
            )
            yield Flaw(True, message, demotes=False)

    def rounding(self, stats: FactorStats, params: FactorParams) -> float:
        # A residual loses digits in proportion to its column's size, and the M-step's noise
        # variance in proportion to the square of it; but there the likelihood is level.
        sizes = (stats.xx / stats.zz[0, 0] + EPS * params.mean**2) / params.noise_variances
        return float(stats.zz[0, 0] * (8 * EPS * sizes**0.5 + (8 * EPS * sizes) ** 2).sum())

    def n_params(self, params: FactorParams) -> int:
        d = len(params.mean)
        return d + min(self._n_covariance(d), d * (d + 1) // 2)

    def _n_covariance(self, d: int) -> int:
        """Loadings less their rotations, and noise variances."""
        return d * self.q - self.q * (self.q - 1) // 2 + (1 if self._tied else d)

    def standard_form(self, params: FactorParams) -> FactorParams:
        """Rotated so that L' Psi^-1 L is diagonal and falling, and each top loading positive."""
        scale = np.sqrt(params.noise_variances)[:, None]
        axes, _, rotation = np.linalg.svd(params.loadings / scale, full_matrices=False)
        signs = np.sign(axes[np.abs(axes).argmax(0), np.arange(self.q)])
        return attrs.evolve(params, loadings=params.loadings @ rotation.T * signs)

    # Using a fit

    def predict(self, data: Any, params: FactorParams) -> Array:
        """The factor scores: each row's posterior mean, shape (n, q)."""
        return self._by_row(data, params, lambda block, found: found.means)

    def smooth(self, data: Any, params: FactorParams) -> Normals:
        """The factors' posterior means (n, q) and covariances (n, q, q)."""
        covariances = self._by_row(
            data, params, lambda block, found: (found.whitener.mT @ found.whitener)[block.pattern]
        )
        return Normals(self.predict(data, params), covariances)

    def impute(self, data: Any, params: FactorParams) -> Any:
        rows = self._rows(data)
        return restore(rows, np.where(np.isnan(rows.x), self._expected(rows, params), rows.x))

    def _expected(self, rows: Rows, params: FactorParams) -> Array:
        return np.asarray(params.mean + self.predict(rows, params) @ params.loadings.T)

    def _by_row(self, data: Any, params: FactorParams, read: Any) -> Array:
        def visit(chunk: Rows) -> Any:
            block = Block.of(chunk)
            return read(block, posterior.posterior(block, params))

        rows = self._rows(data).replace(weights=None)
        return np.concatenate(map_chunks(visit, posterior.chunks(rows, self.q)))

    def sample(self, params: FactorParams, n: int, rng: Generator) -> tuple[Array, Array]:
        """`n` new rows (n, d), and their factors (n, q)."""
        factors = rng.standard_normal((n, self.q))
        noise = rng.standard_normal((n, len(params.mean))) * np.sqrt(params.noise_variances)
        return params.mean + factors @ params.loadings.T + noise, factors
