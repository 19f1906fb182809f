"""`sklearn.mixture.GaussianMixture`, fitted by emkit."""

import warnings
from numbers import Integral, Real
from typing import Any, Self

import attrs
import numpy as np

from emkit import fitting, linalg, starts
from emkit.data import Rows
from emkit.execution.problem import computing
from emkit.families import Gaussian, GaussianParams
from emkit.families.gaussian.survey import Frame
from emkit.models import Mixture, MixtureParams
from emkit.sklearn.translation import (
    STARTS,
    Floored,
    Repeated,
    in_all_columns,
    to_compact,
    to_matrices,
)

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.exceptions import ConvergenceWarning, NotFittedError
    from sklearn.utils import check_array, check_random_state, check_scalar, validation
    from sklearn.utils.metadata_routing import AutoRequestMixin
except ImportError as error:
    raise ImportError("emkit.sklearn needs scikit-learn: pip install scikit-learn") from error


class GaussianMixture(DensityMixin, AutoRequestMixin, BaseEstimator):  # type: ignore[misc]
    """A Gaussian mixture with scikit-learn's interface, plus `sample_weight` and NaN cells.

    Arguments, attributes and methods are those of `sklearn.mixture.GaussianMixture`, but for these.

    Parameters
    ----------
    tol : float
        The distance to the maximum, in nats over all the rows, at which to stop.
    reg_covar : float, optional
        The least variance in any direction. By default a guard that follows the data's units.
    init_params : "search", or one of scikit-learn's
        With "search", an `n_init` above 10 makes the search longer in proportion.

    Attributes
    ----------
    fit_ : emkit.Fit
        The whole result, without the training data.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = 1e-8,
        reg_covar: float | None = None,
        max_iter: int = 100_000,
        n_init: int = 1,
        init_params: str = "search",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
    ):
        self.n_components, self.covariance_type = n_components, covariance_type
        self.tol, self.reg_covar, self.max_iter = tol, reg_covar, max_iter
        self.n_init, self.init_params, self.random_state = n_init, init_params, random_state
        self.weights_init, self.means_init = weights_init, means_init
        self.precisions_init, self.warm_start = precisions_init, warm_start
        self.verbose, self.verbose_interval = verbose, verbose_interval

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture. `sample_weight` holds frequencies: a weight of 3 is three rows."""
        self._check_arguments()
        warm = self.warm_start and hasattr(self, "fit_")
        rows = self._rows(X, sample_weight, reset=not warm, ensure_min_samples=2)
        kind, least, seed = self.covariance_type, self.reg_covar, self._seed()
        model = Mixture(Floored(kind, least=least) if least else Gaussian(kind), self.n_components)
        fit = fitting.fit(
            model,
            rows,
            start=self._start(model, rows, warm, seed),
            tol=self.tol,
            max_iter=self.max_iter,
            rng=seed,
            callback=self._print if self.verbose else None,
            warn=False,
        )
        if not fit.converged and self.max_iter:
            warnings.warn(fit.message, ConvergenceWarning, stacklevel=2)
        self.fit_ = attrs.evolve(fit, data=None)
        self.converged_, self.n_iter_ = fit.converged, fit.n_iter
        self.weights_ = fit.params.weights.copy()
        self.means_, covariances = in_all_columns(fit, rows, least or 1e-6)
        factors = linalg.whitener(covariances)[0].mT
        self.covariances_, self.precisions_cholesky_, self.precisions_ = (
            to_compact(matrices, kind) for matrices in (covariances, factors, factors @ factors.mT)
        )
        dropped = len(fit.layout.kept) < self.n_features_in_
        self.lower_bound_ = self._mean(rows) if dropped else fit.loglik / rows.n_units
        self.lower_bounds_ = list(
            (fit.trace.loglik[1:] - fit.loglik) / rows.n_units + self.lower_bound_
        )
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Any:
        return self._apply(Mixture.predict, self._rows(X))

    def predict_proba(self, X: Any) -> Any:
        return self._apply(Mixture.predict_proba, self._rows(X))

    def score_samples(self, X: Any) -> Any:
        """Each row's log-density, in the cells that are not missing."""
        return self._apply(Mixture.score_rows, self._rows(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of a row."""
        return self._mean(self._rows(X, sample_weight))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        rows = self._rows(X, sample_weight)
        return 2 * self._n_parameters() - 2 * self._mean(rows) * rows.n_units

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        rows = self._rows(X, sample_weight)
        penalty = self._n_parameters() * float(np.log(rows.n_units))
        return penalty - 2 * self._mean(rows) * rows.n_units

    def sample(self, n_samples: int = 1) -> tuple[Any, Any]:
        """New rows and their components, in order of component."""
        model, params = self._mixture()
        if n_samples < 1:
            raise ValueError(f"n_samples must be at least 1, not {n_samples}.")
        rng = np.random.default_rng(self._seed())
        labels = np.repeat(np.arange(model.k), rng.multinomial(n_samples, params.weights))
        with computing(model):
            return model.family.sample(params.components, labels, rng), labels

    def _check_arguments(self) -> None:
        for name in ("n_components", "n_init"):
            check_scalar(getattr(self, name), name, Integral, min_val=1)
        check_scalar(self.tol, "tol", Real, min_val=0)
        check_scalar(self.reg_covar or 0, "reg_covar", Real, min_val=0)
        kinds = "full", "tied", "diag", "spherical"
        for name, options in (("covariance_type", kinds), ("init_params", ("search", *STARTS))):
            if (value := getattr(self, name)) not in options:
                raise ValueError(f"{name} must be one of {', '.join(options)}, not {value!r}.")

    def _rows(self, X: Any, weights: Any = None, reset: bool = False, **checks: Any) -> Rows:
        # scikit-learn's checks take longer than a small prediction, and such an array passes them.
        plain = type(X) is np.ndarray and X.dtype == float and X.size and not checks
        plain = plain and not hasattr(self, "feature_names_in_")
        if plain and X.shape[1:] == (vars(self).get("n_features_in_"),):
            x = X
        else:
            if not reset:
                validation.check_is_fitted(self)
            checks |= {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
            x = validation.validate_data(self, X, reset=reset, **checks)
        if weights is not None:
            weights = np.full(len(x), weights) if isinstance(weights, Real) else weights
            weights = check_array(weights, ensure_2d=False, input_name="sample_weight")
        return Rows(np.asarray(x), weights=weights)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _start(self, model: Mixture, rows: Rows, warm: bool, seed: int) -> Any:
        given = {"weights": self.weights_init, "means": self.means_init}
        given["precisions"] = self.precisions_init
        if warm:
            given = {name: getattr(self, f"{name}_") for name in given}
        given = {
            name: np.asarray(value, float) for name, value in given.items() if value is not None
        }
        if not given and self.init_params == "search":
            return starts.Search(effort=max(1, self.n_init / 10))
        if not given:
            return Repeated(STARTS[self.init_params], self.n_init)
        kind, k, d = self.covariance_type, self.n_components, rows.x.shape[1]
        shapes = {
            "weights": (k,),
            "means": (k, d),
            "precisions": to_compact(np.empty((k, d, d)), kind).shape,
        }
        for name, value in given.items():
            if value.shape != shapes[name]:
                raise ValueError(f"{name}_init has shape {value.shape}; it must be {shapes[name]}.")
        kept = list(model.survey(rows).kept)
        if "means" in given:
            given["means"] = given["means"][:, kept]
        else:
            first = fitting.fit(
                model, rows, start=starts.KMeans(), max_iter=0, rng=seed, warn=False
            )
            given["means"] = first.params.components.means
        if "precisions" in given:
            factors, log_dets = linalg.whitener(to_matrices(given.pop("precisions"), kind, k, d))
            if not np.isfinite(log_dets).all():
                raise ValueError("precisions_init must be positive definite.")
            given["covariances"] = (factors.mT @ factors)[:, kept][:, :, kept]
        return given

    def _print(self, step: Any) -> None:
        if step.iteration % max(self.verbose_interval, 1) == 0:
            print(f"Iteration {step.iteration}: log-likelihood {step.loglik:.6f}")

    def _mixture(self) -> tuple[Mixture, MixtureParams]:
        """From the fitted attributes, since users also set those by hand."""
        if not hasattr(self, "means_"):
            raise NotFittedError("This GaussianMixture is not fitted yet. Call `fit` first.")
        kind, (k, d) = self.covariance_type, np.shape(self.means_)
        components = GaussianParams(self.means_, to_matrices(self.covariances_, kind, k, d))
        return Mixture(Gaussian(kind), k), MixtureParams(self.weights_, components)

    def _n_parameters(self) -> int:
        model, params = self._mixture()
        return model.n_params(params)

    def _apply(self, method: Any, rows: Rows) -> Any:
        model, params = self._mixture()
        centre = params.weights @ params.components.means
        frame = Frame(centre, floor=0 * centre)  # the floor matters only to a fit
        with computing(model):
            model.family.check(rows := rows.replace(frame=frame, prepared=True))
            return method(model, rows, params)

    def _mean(self, rows: Rows) -> float:
        return float(np.average(self._apply(Mixture.score_rows, rows), weights=rows.weights))
