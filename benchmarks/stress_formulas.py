"""Every model's log-likelihood by its textbook formula, in long double. No code is emkit's."""

import numpy as np
from scipy.special import gammaln

import emkit
from emkit import families

LONG = np.longdouble
LOG_2PI = np.log(8 * np.arctan(LONG(1)))


def loglik(model, params, tables):
    """The total over `tables`: each a `Rows` of the columns that the fit kept."""
    if hasattr(model, "formula"):
        return model.formula(tables[0].x[:, 0].astype(LONG), params)
    formula = {
        emkit.Mixture: mixture,
        emkit.HiddenMarkov: chain,
        emkit.FactorAnalysis: factors,
        emkit.LinearStateSpace: kalman,
    }[type(model)]
    params = emkit.tree.map(LONG, params)
    return sum(formula(model, params, rows) for rows in tables)


def total(by_row, rows):
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    return by_row[weights > 0] @ weights[weights > 0]


def mixture(model, params, rows):
    log_joint = np.log(params.weights)[:, None] + emissions(model, params, rows)
    return total(np.logaddexp.reduce(log_joint), rows)


def chain(model, params, rows):
    ahead, moves = np.log(params.initial), np.log(params.transition)
    for log_density in emissions(model, params, rows).T:
        ahead = np.logaddexp.reduce((ahead + log_density)[:, None] + moves)
    return np.logaddexp.reduce(ahead)


def factors(model, params, rows):
    covariance = params.loadings @ params.loadings.T + np.diag(params.noise_variances)
    log_det, distance, _, _ = observe(rows.x, params.mean, covariance)
    return total(-(log_det + distance) / 2, rows)


def kalman(model, p, rows):
    mean, covariance, result, d = p.initial_mean, p.initial_covariance, 0, len(p.offset)
    lift = np.vstack([p.observation, np.eye(model.k)])  # from the state to (outputs, state)
    for y in rows.x:
        mean, covariance = lift @ mean, lift @ covariance @ lift.T
        mean[:d] += p.offset
        covariance[:d, :d] += p.observation_covariance
        log_det, distance, mean, covariance = observe(y, mean, covariance)
        result -= (log_det + distance) / 2
        mean = p.transition @ mean[d:] + p.drift
        covariance = p.transition @ covariance[d:, d:] @ p.transition.T + p.transition_covariance
    return result


def observe(x, mean, covariance):
    """Condition a normal on its first coordinates, one at a time, passing over any NaN.

    Returns log det(2 pi covariance) and the squared distance of those, and the new normal.
    """
    log_det = distance = 0
    for j in range(x.shape[-1]):
        seen, variance = ~np.isnan(x[..., j]), covariance[..., j, j]
        error = np.where(seen, x[..., j] - mean[..., j], 0)
        log_det = log_det + seen * (LOG_2PI + np.log(variance))
        distance = distance + error**2 / variance
        gain = covariance[..., j] * (seen / variance)[..., None]
        mean = mean + gain * error[..., None]
        covariance = covariance - gain[..., None] * covariance[..., None, j, :]
    return log_det, distance, mean, covariance


def log_gamma(a):
    stirling = (a - 0.5) * np.log(a) - a + LOG_2PI / 2 + 1 / (12 * a)
    return np.where(a < 1e4, gammaln(np.asarray(a, float)), stirling)


def power(x, p):
    """log(p^x / x!)"""
    return np.where(x == 0, 0, x * np.log(p)) - log_gamma(x + 1)


def emissions(model, params, rows):
    logs = log_density(model.family, params.components, rows)
    labels = -1 if rows.labels is None else rows.labels
    return np.where((labels < 0) | (labels == np.arange(model.k)[:, None]), logs, -np.inf)


def log_density(family, p, rows):
    """Shape (k, n), with the missing cells integrated out."""
    x = rows.x.astype(LONG)
    seen, trials = ~np.isnan(x), LONG(1 if rows.trials is None else rows.trials)

    def each(values):
        return values.reshape(len(values), 1, -1)

    match family:
        case families.Gaussian():
            return -sum(observe(x, each(p.means), p.covariances[:, None])[:2]) / 2
        case families.StudentT():
            log_det, distance, _, _ = observe(x, each(p.locations), p.scale_matrices[:, None])
            a, b = p.dfs[:, None] / 2, seen.sum(1) / 2
            peak = log_gamma(a + b) - log_gamma(a) - b * np.log(a) - log_det / 2
            return peak - (a + b) * np.log1p(distance / (2 * a))
        case families.Multinomial():
            rest = trials[:, 0] - np.nansum(x, 1)
            merged = power(rest, p.probs @ ~seen.T) + log_gamma(trials[:, 0] + 1)
            return np.where(seen, power(x, each(p.probs)), 0).sum(-1) + merged
        case families.Product():
            parts = zip(p.parts, p.places, strict=True)
            own = {", ".join(map(str, columns)): part for columns, part in family.parts}
            return sum(log_density(own[key], p.parts[key], rows.select(at)) for key, at in parts)
        case families.Unlike():
            first, rest = (
                log_density(*part, rows) for part in zip(family.families, p, strict=True)
            )
            if (
                isinstance(family.families[0], families.PointMass)
                and not family.families[1].discrete
            ):
                rest[:, (first[0] == 0) & seen.any(1)] = -np.inf
            return np.vstack([first, rest])
        case families.PointMass():
            cells = np.log(1.0 * (x[None] == family.value))
        case families.Uniform():
            cells = -np.log(p.high - p.low) + 0 * x[None]
        case families.Poisson():
            cells = power(x, each(p.rates)) - each(p.rates)
        case families.Bernoulli():  # and Binomial
            cells = power(x, each(p.probs)) + power(trials - x, 1 - each(p.probs))
            cells += log_gamma(trials + 1)
        case families.Exponential():
            cells = np.log(each(p.rates)) - each(p.rates) * x
        case families.Gamma():
            a, y = each(p.shapes), each(p.rates) * x
            cells = np.where(x > 0, a * np.log(y) - y - log_gamma(a) - np.log(x), -np.inf)
        case families.Categorical():
            probs = p.probs.reshape(len(p.probs), x.shape[1], -1)
            cells = np.empty((len(probs), *x.shape), LONG)
            for j, known in enumerate(p.categories):
                cells[..., j] = np.log(probs[:, j, : len(known)] @ np.equal.outer(known, x[:, j]))
        case families.LinearRegression():
            design = np.insert(rows.covariates, [0] * family.intercept, 1, 1)
            errors = (x - (p.coefs @ design.T)[..., None]) / each(p.sds)
            cells = -(LOG_2PI + errors**2) / 2 - np.log(each(p.sds))
    return np.where(seen, cells, 0).sum(-1)
