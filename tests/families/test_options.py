"""Priors and fixed values, against SciPy's densities and a numerical gradient."""

import attrs
import numpy as np
import pytest
from scipy import stats

import emkit
from emkit import families, tree
from tests.families.table import TABLE, Z

NAN = np.nan
TRUTH = emkit.starts.Partition(Z)


def dirichlets(alpha):
    def log_prior(c):
        shares = c.probs.reshape(-1, c.probs.shape[-1])
        return sum(stats.dirichlet.logpdf(p[p > 0], [alpha] * sum(p > 0)) for p in shares)

    return log_prior


def on_rates(c):
    return stats.gamma.logpdf(c.rates, 3, scale=1 / 5).sum()


def on_lines(tied):
    return lambda c: (
        stats.invgamma.logpdf(c.sds[tied:] ** 2, 3, scale=2).sum()
        + stats.norm.logpdf(c.coefs, 1, c.sds[:, None] / 2).sum()
    )


PRIORS = {
    "poisson_columns": (families.GammaPrior(3, 5), on_rates),
    "exponential": ((3, 5), on_rates),
    "gamma": ((3, 5), on_rates),
    "bernoulli": (True, lambda c: stats.beta.logpdf(c.probs, 2, 2).sum()),
    "binomial": (families.Beta(9, 4), lambda c: stats.beta.logpdf(c.probs, 9, 4).sum()),
    "categorical": (3, dirichlets(3)),
    "multinomial": (families.Dirichlet(7), dirichlets(7)),
    "regression": (families.NormalInverseGamma(3, 2, mean=1, precision=4), on_lines(False)),
    "regression_tied_through_zero": ((3, 2, 1, 4), on_lines(True)),
}

FIXED = [
    ("poisson", {"rates": [NAN, 7]}, 1),
    ("poisson_columns", {"rates": [NAN, 5, NAN]}, 2),
    ("binomial", {"probs": [[0.25], [NAN]]}, 2),
    ("exponential", {"rates": [2, NAN]}, 1),
    ("gamma", {"shapes": [[5], [NAN]]}, 2),
    ("gamma", {"rates": 1.5}, 4),
    ("multinomial", {"probs": [NAN, 0.25, NAN, NAN]}, 2),
    ("categorical", {"probs": [0.4, NAN, NAN]}, 8),
    ("regression", {"coefs": [[0.5, NAN, NAN], [NAN, -1.5, 0]]}, 3),
    ("regression", {"sds": [0.7, NAN], "coefs": [NAN, NAN, 0.5]}, 3),
    ("regression_tied_through_zero", {"sds": 2}, 1),
]


def steepest(objective, params, fixed):
    """The largest slope of `objective` along any free entry, keeping shares on their simplex."""
    slopes, tied = [0], np.ptp(getattr(params.components, "sds", [0, 1])) == 0
    for path, leaf in tree.named_leaves(params).items():
        field = path.removeprefix("components.")
        free = np.isnan(np.broadcast_to(fixed.get(field, NAN), leaf.shape)) & (leaf != 0)
        is_simplex = field in ("weights", "probs") and np.allclose(leaf.sum(-1), 1)
        for index in zip(*np.nonzero(free), strict=True):
            step = np.zeros(leaf.shape)
            step[... if tied and field == "sds" else index] = 1
            if is_simplex:
                step[index[:-1]] -= free[index[:-1]] / free[index[:-1]].sum()
            step *= 1e-5 * abs(leaf[index])
            low, high = (
                objective(tree.map(lambda a, b=leaf, s=s: a + s if a is b else a, params))
                for s in (-step, step)
            )
            slopes.append(abs(high - low) / 2e-5)
    return max(slopes)


@pytest.mark.parametrize("name", PRIORS)
def test_a_prior_gives_the_mode_of_the_posterior(name):
    row, (prior, log_prior) = TABLE[name], PRIORS[name]
    model = emkit.Mixture(attrs.evolve(row.family, prior=prior), 2, prior=[20, 3])

    def objective(params):
        on_weights = stats.dirichlet.logpdf(params.weights, [20, 3])
        return row.loglik(params) + log_prior(params.components) + on_weights

    emkit.check_model(model, row.rows())
    fit = emkit.fit(model, row.rows(), start=TRUTH, tol=1e-11)
    assert fit.trace.objective[-1] == pytest.approx(objective(fit.params), abs=1e-8)
    assert fit.loglik == pytest.approx(row.loglik(fit.params), abs=1e-8)
    assert steepest(objective, fit.params, {}) < 1e-3
    both = tree.stack([fit.params, fit.params])
    np.testing.assert_allclose(model.log_prior(both), [model.log_prior(fit.params)] * 2)


@pytest.mark.parametrize(("name", "fixed", "fewer"), FIXED)
def test_fixed_values_stay_and_the_rest_is_a_maximum(name, fixed, fewer):
    row = TABLE[name]
    model = emkit.Mixture(attrs.evolve(row.family, fixed=fixed), 2)
    emkit.check_model(model, row.rows())
    unconstrained = emkit.fit(row.model, row.rows(), start=TRUTH)
    for start in (unconstrained, emkit.starts.Search(effort=0.2)):
        fit = emkit.fit(model, row.rows(), start=start, rng=0, tol=1e-11)
        for field, values in fixed.items():
            found = getattr(fit.params.components, field)
            np.testing.assert_array_equal(found, np.where(np.isnan(values), found, values))
        assert fit.n_params == row.n_params - fewer
        assert steepest(row.loglik, fit.params, fixed) < 1e-3


def test_free_weights_split_what_the_fixed_ones_leave():
    data = emkit.Rows([1, 2, 3, 4, 5, 6], labels=[0, 1, 1, 1, 2, 2])
    model = emkit.Mixture(families.Poisson(), 3, prior=2, fixed={"weights": [0.3, NAN, NAN]})
    fit = emkit.fit(model, data, rng=0)
    np.testing.assert_allclose(fit.params.weights, [0.3, 0.4, 0.3])
    assert fit.n_params == 4
    assert model.log_prior(fit.params) == pytest.approx(stats.beta.logpdf(4 / 7, 2, 2))


def test_the_priors_of_parts_add_up():
    row, parts = TABLE["poisson_columns"], [(0, 1), (2,)]
    product = families.Product({part: families.Poisson(prior=(3, 5)) for part in parts})
    first, second = (
        emkit.fit(emkit.Mixture(family, 2), row.x, start=TRUTH)
        for family in (product, families.Poisson(prior=(3, 5)))
    )
    assert first.trace.objective[-1] == pytest.approx(second.trace.objective[-1], abs=1e-6)


def test_the_shorthand_sends_each_option_to_its_owner():
    fixed = {"weights": [0.4, 0.6], "means": [[0], [1]]}
    family = families.Gaussian("diag", prior=True, fixed={"means": fixed["means"]})
    expected = emkit.Mixture(family, 2, prior=3, fixed={"weights": fixed["weights"]})
    short = emkit.GaussianMixture(2, "diag", prior=True, weight_prior=3, fixed=fixed)
    assert repr(short) == repr(expected)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ({}, {"fixed": {"weights": [0.5, 0.6]}}, "add up to 1.1"),
        ({}, {"fixed": {"weights": [0.2, 0.3, 0.5]}}, r"weights has shape \(3,\)"),
        ({}, {"fixed": {"rates": [1, 2]}}, "each take their own"),
        ({}, {"prior": 0.5}, "no finite mode"),
        ({}, {"prior": [2, 2, 2]}, "alpha has shape"),
        ({"fixed": {"rates": -1}}, {}, "from 0"),
        ({"fixed": {"rates": [1, 2, 3]}}, {}, "rates has shape"),
        ({"fixed": [1, 2]}, {}, "must be a dict"),
        ({"prior": True}, {}, r"GammaPrior\(shape, rate\)"),
        ({"prior": families.Beta()}, {}, "must be emkit.families.GammaPrior"),
        ({"prior": ([1, 2, 3], 1)}, {}, "shape has shape"),
    ],
)
def test_a_bad_option_is_refused(family, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        emkit.fit(emkit.Mixture(families.Poisson(**family), 2, **options), [1, 2, 3])
