"""The linear regression family."""

from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import attrs
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
lazy from scipy.special import gammaln

from emkit import linalg, tree
from emkit.data import Rows
from emkit.data.layout import positions
from emkit.errors import DataError
from emkit.families import clumps, options
from emkit.families.priors import NormalInverseGamma, prior_field
from emkit.families.regression import design
from emkit.families.regression.design import Products
from emkit.families.support import PRECISION, SLIVER
from emkit.linalg import EPS
from emkit.products import project
from emkit.protocols import Array, Flaw

BY_COEFFICIENT = ("coefs", "mean", "precision")  # the other settings go by component
UNSETTLED = "has fewer rows than coefficients. Use fewer components or covariates, or a prior."
COLLAPSED = (
    "fits its rows exactly, and only the guard holds its standard deviation up. "
    "Use fewer components, equal_variance=True, or a prior."
)


@attrs.frozen(eq=False)
class RegressionParams:
    """`coefs`, shape (k, p), with the intercept first; `sds`, shape (k,); the `names` of coefs."""

    coefs: Array = tree.array("component", "coefficient")
    sds: Array = tree.array("component", bounds=(1e-150, np.inf))
    names: tuple[str | int, ...] = tree.static(default=())


@attrs.frozen(repr=False)
class LinearRegression:
    """y ~ N(covariates @ coefs, sd^2), for `Rows(y, covariates=...)` (DeSarbo and Cron, 1988).

    Parameters
    ----------
    intercept : bool
    equal_variance : bool
        One standard deviation for all the components.
    prior : NormalInverseGamma, optional
    fixed : {"coefs": values, "sds": values}, optional
    """

    intercept: bool = attrs.field(default=True, converter=bool)
    equal_variance: bool = False
    prior: NormalInverseGamma | None = prior_field(NormalInverseGamma)
    fixed: options.Fixed = options.fixed_field(RegressionParams)
    broadcasts: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = True
    discrete: ClassVar[bool] = False
    __repr__ = options.brief

    def check(self, rows: Rows) -> None:
        if rows.covariates is None or rows.x.shape[1] != 1:
            raise DataError("A regression takes one response: pass emkit.Rows(y, covariates=...).")
        rows.refuse(np.abs(rows.x) > 1e100, "Its square could overflow. Rescale the column.")
        if rows.frame is not None:
            self._check_width(rows.covariates, len(rows.frame.pooled))

    def survey(self, rows: Rows) -> design.Frame:
        return design.survey(rows, self.intercept)

    def axis_labels(self, rows: Rows) -> dict[str, Any]:
        given = rows.covariate_names or range(len(rows.frame.pooled) - self.intercept)
        return {"coefficient": (*["intercept"] * self.intercept, *given)}

    def init(self, rows: Rows, k: int) -> RegressionParams:
        frame = rows.frame
        coefs = np.tile(frame.backward @ frame.pooled, (k, 1))
        for name, value in attrs.asdict(self.prior).items() if self.prior else ():
            shape = coefs.shape if name in BY_COEFFICIENT else (k,) * (not self.equal_variance)
            options.spread(value, shape, f"prior: {name}")
        sds = np.full(k, max(frame.spread, frame.floor))
        return self.admit(RegressionParams(coefs, sds, self.axis_labels(rows)["coefficient"]))

    def evaluate(self, rows: Rows, params: Any) -> tuple[Array, Callable[[Array], Products]]:
        table = rows.memo("coordinates", lambda rows: design.coordinates(rows, self.intercept))
        lines, sds = rows.frame.lines(params.coefs), params.sds[..., None]
        anchors = design.anchors_of(lines, sds, rows.frame)
        apart = design.anchored(rows, table, anchors, self.intercept)
        lines = rows.frame.offsets(params.coefs, anchors) if apart else lines
        vectors = _to_residual(lines) * (np.sqrt(0.5) / sds)
        scaled = project(vectors, table)
        for j, own in apart.items():
            scaled[j] = vectors[j] @ own
        log_peak = -np.log(np.sqrt(2 * np.pi) * sds)
        log_density = np.subtract(log_peak, np.square(scaled, out=scaled), out=scaled)
        if rows.has_blanks:
            log_density *= ~np.isnan(rows.x[:, 0])
        return log_density, lambda resp: design.collect(rows, table, anchors, apart, resp)

    def m_step(self, stats: Products, params: RegressionParams) -> RegressionParams:
        """Weighted least squares, and then the variance of its residuals within the guard."""
        coefs = self._coefs(stats, params)
        variances, floor = self._variances(stats, coefs)
        previous = params.sds**2
        # Extrapolated sums can have a negative variance, which must not collapse a component.
        guarded = np.where(variances < -floor, previous, np.minimum(floor, previous))
        sds = np.sqrt(np.maximum(variances, guarded))
        sds = np.broadcast_to(sds, coefs.shape[:-1]).copy()
        return options.hold(self.fixed, RegressionParams(coefs, sds, params.names))

    def complete_loglik(self, stats: Products, params: RegressionParams) -> Any:
        squares, counts = _squares(stats, params.coefs), stats.sums[..., -1]
        return -(counts * np.log(params.sds) + 0.5 * squares / params.sds**2).sum(-1)

    def log_prior(self, params: RegressionParams) -> Any:
        if self.prior is None:
            return 0.0
        shape, scale, variances = np.asarray(self.prior.shape), self.prior.scale, params.sds**2
        own = shape * np.log(scale) - gammaln(shape) - (shape + 1) * np.log(variances)
        own = (own - scale / variances) * options.free(self.fixed, "sds", params.sds)
        precisions = self._precisions(params.coefs) / variances[..., None]
        log_peaks = np.log(np.where(precisions > 0, precisions / (2 * np.pi), 1))
        normal = 0.5 * (log_peaks - precisions * (params.coefs - self.prior.mean) ** 2)
        return normal.sum((-2, -1)) + (own[..., 0] if self.equal_variance else own.sum(-1))

    def _precisions(self, coefs: Array) -> Any:
        assert self.prior is not None
        return options.free(self.fixed, "coefs", coefs) * np.asarray(self.prior.precision)

    def _coefs(self, stats: Products, params: RegressionParams) -> Array:
        """One Newton step from `params`, which is exact because Q is quadratic.

        A trace of damping leaves a coefficient alone if the component's rows say nothing of it.
        """
        frame, matrices, coefs = stats.frame, stats.matrices(), params.coefs
        gram, backward = matrices[..., :-1, :-1], frame.backward
        slope = matrices[..., :-1, -1:] - gram @ frame.offsets(coefs, stats.anchors)[..., None]
        if self.prior:
            pull = backward.T * self._precisions(coefs)[..., None, :]
            gram = gram + pull @ backward
            slope = slope - pull @ (coefs - self.prior.mean)[..., None]
        sizes = np.abs(linalg.diagonal(gram)) + np.abs(stats.sums[..., -1:]) + 1e-280
        if self.fixed and "coefs" in self.fixed:
            axes = frame.forward / np.linalg.norm(frame.forward, axis=0)
            axes = axes * options.free(self.fixed, "coefs", coefs)[..., None, :]
            within = axes @ np.linalg.pinv(axes)
            across = (np.eye(len(backward)) - within) * sizes.mean(-1)[..., None, None]
            gram, slope = within @ gram @ within + across, within @ slope
        step = np.linalg.solve(gram + linalg.diagonal_matrices(1e-14 * sizes), slope)
        result: Array = coefs + step[..., 0] @ backward.T
        return result

    def _variances(self, stats: Products, coefs: Array) -> tuple[Array, Array]:
        """The best variances given `coefs`, and the least that can be told from zero."""
        squares, counts = _squares(stats, coefs), np.abs(stats.sums[..., -1]) + 1e-300
        # A steep line's residuals are differences of large terms.
        rounded = (1e3 * EPS * np.abs(coefs) @ stats.frame.sizes) ** 2
        noise = PRECISION * np.abs(stats.sums[..., -2]) + counts * rounded
        if self.prior:
            precisions = self._precisions(coefs)
            squares = squares + (precisions * (coefs - self.prior.mean) ** 2).sum(-1)
            counts = counts + (precisions > 0).sum(-1)
        if self.equal_variance:
            squares, counts, noise = (a.sum(-1, keepdims=True) for a in (squares, counts, noise))
        if self.prior:
            squares = squares + np.multiply(2, self.prior.scale)
            counts = counts + np.multiply(2, self.prior.shape) + 2
        return squares / counts, np.maximum(noise / counts, stats.frame.floor**2)

    def flaws(self, stats: Products, params: RegressionParams) -> Iterator[Flaw]:
        variances, floor = self._variances(stats, params.coefs)
        is_free = options.free(self.fixed, "sds", params.sds)
        # Until `params` is thin too, the sums are about no anchor of its own and cannot tell.
        can_tell = (params.sds**2 <= 4 * floor) | (floor == stats.frame.floor**2)
        collapsed = (variances <= floor) & can_tell & is_free
        yield Flaw(collapsed, COLLAPSED)
        counts, needed = stats.sums[..., -1], params.coefs.shape[-1] + 1
        if self.equal_variance and not (self.prior or self.fixed):  # a variance cannot tell, then
            gram = stats.matrices()[..., :-1, :-1]
            is_flat = ~linalg.is_positive_definite(gram * (1 - 1e-10 * np.eye(needed - 1)))
            yield Flaw(is_flat & (counts < needed - 1.5), UNSETTLED)
        if counts.shape[-1] > 1 and not self.equal_variance:
            pooled = np.average(params.sds**2, -1, counts + 1e-300, keepdims=True)
            small = counts < np.where(params.sds**2 < 1e-3 * pooled, 6, 2) * needed
            yield Flaw(small & is_free & ~collapsed, SLIVER, fatal=False)

    def rounding(self, stats: Products, params: RegressionParams) -> Any:
        frame, counts, sds = stats.frame, stats.sums[..., -1], params.sds
        stored = 4 * EPS * (np.abs(params.coefs) @ frame.sizes) / sds  # the coefficients' own
        computed = 4 * EPS * (np.abs(frame.lines(params.coefs)) @ frame.reach + frame.spread) / sds
        return (counts * (stored**2 + computed) + 4 * EPS * stats.sums[..., -2] / sds**2).sum(-1)

    def admit(self, params: RegressionParams) -> RegressionParams:
        params = options.hold(self.fixed, params)
        mixed = len(set(options.free(self.fixed, "sds", params.sds))) > 1
        if self.equal_variance and (mixed or np.ptp(params.sds) > 1e-12 * params.sds[0]):
            raise DataError("With equal_variance=True, the sds to start at or fix must be equal.")
        return params

    @property
    def exchangeable(self) -> bool:
        given = (self.fixed or {}) | (attrs.asdict(self.prior) if self.prior else {})
        return all(
            options.treats_alike(None, {n: v}, n in BY_COEFFICIENT) for n, v in given.items()
        )

    def n_params(self, params: RegressionParams) -> int:
        sds = int(options.free(self.fixed, "sds", params.sds).sum())
        return options.n_free(self.fixed, params) - max(sds - 1, 0) * self.equal_variance

    def row_size(self, rows: Rows, k: int) -> int:
        p = len(rows.frame.pooled) + 1
        return 2 * p if design.is_wide(p, k) else p * (p + 3) // 2

    def points(self, rows: Rows) -> Array:
        """Each row's pull on the pooled coefficients. Rows of one line pull the same way.

        The residual, which tells parallel lines apart, is repeated so as to weigh about half. So
        is a covariate whose values lie in far-apart clumps: one row from another clump would hide
        the slope within each.
        """
        assert rows.covariates is not None
        table = design.coordinates(rows, self.intercept)
        z = table[int(self.intercept) : -1]
        pulls = z.clip(-100, 100) * table[-1]  # a wild covariate would drown the other rows
        apart = [x for x in rows.covariates.T if len(clumps.cuts(x[:: len(x) // 2048 + 1]))]
        return np.vstack([np.tile([table[-1], *apart], (len(pulls), 1)), pulls]).T

    def impute(self, rows: Rows, params: RegressionParams, resp: Array) -> Array:
        assert rows.covariates is not None
        means = params.coefs @ design.matrix(rows.covariates, self.intercept).T
        return np.where(np.isnan(rows.x), (resp * means).sum(0)[:, None], rows.x)

    def sample(
        self,
        params: RegressionParams,
        labels: NDArray[np.intp],
        rng: Generator,
        covariates: Any = None,
    ) -> Array:
        rows, names = Rows(labels, covariates=covariates), params.names[self.intercept :]
        if (x := rows.covariates) is None:
            raise DataError("Sampling a regression needs its covariates: pass covariates=...")
        if rows.covariate_names and names and isinstance(names[0], str):
            x = x[:, positions(names, rows.covariate_names, "covariates")]
        self._check_width(x, params.coefs.shape[1])
        means = (design.matrix(x, self.intercept) * params.coefs[labels]).sum(1)
        return np.reshape(rng.normal(means, params.sds[labels]), (-1, 1))

    def _check_width(self, covariates: Array, p: int) -> None:
        if covariates.shape[1] != p - self.intercept:
            raise DataError(
                f"covariates has {covariates.shape[1]} column(s), but the fit was given "
                f"{p - self.intercept}. Pass the same ones."
            )


def _to_residual(lines: Array) -> Array:
    """The vectors that take a row's coordinates to its residual about each line."""
    return np.concatenate([-lines, np.ones((*lines.shape[:-1], 1))], -1)


def _squares(stats: Products, coefs: Array) -> Any:
    """Each component's weighted sum of squared residuals."""
    vectors = _to_residual(stats.frame.offsets(coefs, stats.anchors))
    return np.vecdot(vectors, np.matvec(stats.matrices(), vectors))
