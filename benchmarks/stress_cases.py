"""A model, awkward data, an algorithm and a start, all drawn from one number."""

import numpy as np

import emkit
from emkit import families, starts
from emkit.families.gaussian.structures import NAMES

MODELS = {
    "Mixture": 68,
    "HiddenMarkov": 16,
    "FactorAnalysis": 8,
    "LinearStateSpace": 4,
    "plug-in": 4,
}
FAMILIES = {"Gaussian": 10, "StudentT": 4, "LinearRegression": 3, "Product": 1, "Unlike": 2}
FAMILIES |= dict.fromkeys(["Poisson", "Bernoulli", "Binomial", "Categorical", "Multinomial"], 1)
FAMILIES |= {"Exponential": 1, "Gamma": 1.5}
TROUBLES = {  # and the chance of each
    **{"tiny": 0.2, "rounded": 0.15, "repeated": 0.1, "outlier": 0.15, "far": 0.1, "tight": 0.1},
    **{"scale": 0.3, "units": 0.1, "offset": 0.1, "constant": 0.07, "collinear": 0.07},
    **{"missing": 0.25, "weights": 0.2, "labels": 0.07, "prior": 0.2, "fixed": 0.15},
}
ASCENTS = [None, None, None, emkit.EM(), emkit.Anderson(), emkit.Squarem()]
POSTERIORS = [emkit.CEM(), emkit.SEM(15), emkit.SAEM(15), emkit.Annealed(stages=3, n_iter=4)]
GROUPINGS = [
    starts.KMeans(),
    starts.Hierarchical(),
    starts.RandomPoints(),
    starts.RandomPartition(),
]
STRATEGIES = [starts.Restarts, starts.ShortRuns, starts.CEMRuns, starts.SEMMean, starts.SEMMax]


class Waits:
    """A plug-in with only the four methods: two exponentials. Parameters are (weights, rates)."""

    def init(self, x, rng):
        return rng.dirichlet([3, 3]), 1 / rng.choice(x, 2)

    def e_step(self, x, params):
        log_joint = np.log(params[0] * params[1]) - np.outer(x, params[1])
        totals = np.logaddexp.reduce(log_joint, 1)
        resp = np.exp(log_joint - totals[:, None])
        return (resp.sum(0), x @ resp), totals.sum()

    def m_step(self, stats, params):
        if not stats[1].all():
            raise emkit.DegenerateError("A component is empty.")
        return stats[0] / stats[0].sum(), stats[0] / stats[1]

    def complete_loglik(self, stats, params):
        return stats[0] @ np.log(params[0] * params[1]) - stats[1] @ params[1]

    def formula(self, x, params):
        return np.log(np.exp(-np.outer(x, params[1])) @ (params[0] * params[1])).sum()


class Case:
    """`emkit.fit(model, data, **options)`. `tables` holds the data as a `Rows` a sequence."""

    def __init__(self, number):
        rng = self.rng = np.random.default_rng(number)
        self.kind = self.weighted(MODELS)
        self.troubles = [name for name, chance in TROUBLES.items() if rng.random() < chance]
        self.n = int(rng.integers(1, 9) if "tiny" in self else rng.integers(15, 70))
        self.wide = number % 100 == 0  # many columns take other routes
        self.n *= 1 + 2 * self.wide
        self.k, self.extras, self.far_start = self.pick(1, 2, 2, 2, 2, 3, 3, 4), {}, None
        self.groups = rng.integers(self.pick(self.k, self.k, 2), size=self.n)
        if self.kind == "HiddenMarkov" and rng.random() < 0.5:
            self.groups = np.repeat(self.groups, 4)[: self.n]
        self.name = self.kind
        self.model, x = getattr(self, self.kind.replace("-", "_"))()
        self.finish(x)
        self.options = {"rng": number, "algorithm": self.algorithm(), "start": self.start()}
        self.options["max_iter"] = 40 if self.kind == "LinearStateSpace" else 150

    def __contains__(self, trouble):
        return trouble in self.troubles

    def __str__(self):
        return f"{self.model}\n{self.tables}: {', '.join(self.troubles)}\n{self.options}"

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def weighted(self, odds):
        return str(self.rng.choice(list(odds), p=np.divide([*odds.values()], sum(odds.values()))))

    def magnitude(self, trouble, low, high, size=None):
        return 10 ** self.rng.uniform(low, high, size) if trouble in self else 1.0

    # Data

    def scores(self, d, signal=0):
        """Clusters of about unit spread, spoiled in all the ways that need no units."""
        rng, first = self.rng, (self.groups == 0)[:, None]
        u = rng.normal(size=(self.n, d)) @ (np.eye(d) + rng.normal(size=(d, d)) / 2)
        u *= np.where(first, self.magnitude("tight", -6, -1), 1)
        u += signal + self.pick(0, 1, 3, 3) * rng.normal(size=(4, d))[self.groups]
        u += first * (self.magnitude("far", 1, 8) - 1)
        u = u.round(self.pick(0, 0, 1)) if "rounded" in self else u
        u[rng.integers(self.n), rng.integers(d)] *= self.magnitude("outlier", 1, 10)
        if "constant" in self:  # throughout, or within one cluster
            u[self.pick(slice(None), first[:, 0]), rng.integers(d)] = self.pick(0, 1.1)
        if "collinear" in self and d > 1:
            u[:, -1] = u[:, :-1].sum(1) + self.pick(0, 0, 1e-9, 1e-5) * rng.normal(size=self.n)
        return u

    def reals(self, d, signal=0):
        u = self.scores(d, signal) + self.magnitude("offset", 2, 10) - 1
        return u * self.magnitude("scale", -12, 12) * self.magnitude("units", -6, 6, d)

    def amounts(self, d):
        u = np.exp(np.arcsinh(self.scores(d))) + self.magnitude("offset", 1, 6) - 1
        return (
            np.abs(u + 1e-12) * self.magnitude("scale", -12, 12) * self.magnitude("units", -6, 6, d)
        )

    def counts(self, d):
        rates = np.exp(np.arcsinh(self.scores(d))) * self.magnitude("scale", -2, 12)
        return 1.0 * self.rng.poisson(rates.clip(0, 1e12))

    def chances(self, d):
        return (1 + np.tanh(self.scores(d) / 2)) / 2 * self.magnitude("units", -9, 0)

    def trials(self):
        most = int(10 * self.magnitude("scale", 0, 11))
        self.extras["trials"] = self.rng.integers(self.pick(0, most), most + 1, (self.n, 1))
        return self.extras["trials"]

    def finish(self, x):
        rng, n, extras = self.rng, self.n, self.extras
        sequential = self.kind in ("HiddenMarkov", "LinearStateSpace")
        if "repeated" in self:
            index = rng.integers(self.pick(min(3, n), 1 + n // 3), size=n)
            x, extras = x[index], {name: value[index] for name, value in extras.items()}
        if "missing" in self and self.kind != "plug-in":
            x = np.where(rng.random(x.shape) < self.pick(0.1, 0.3, 0.6), np.nan, x)
        if "weights" in self and not sequential:
            whole, spread = rng.integers(4, size=n), 10 ** rng.uniform(-12, 12, n)
            one = np.where(np.arange(n) == 0, 10 ** rng.integers(3, 13), 1)
            same = np.full(n, 10 ** rng.uniform(-12, 12))
            extras["weights"] = self.pick(whole, whole * 10**9, spread, one, same, rng.random(n))
        if "labels" in self and self.kind in ("Mixture", "HiddenMarkov"):
            extras["labels"] = np.where(rng.random(n) < self.pick(0.2, 1), self.groups % self.k, -1)
        cuts = np.unique(rng.integers(1, n, 2)) if sequential and n > 1 and self.pick(0, 1) else []
        self.tables = [
            {"x": x[part], **{name: value[part] for name, value in extras.items()}}
            for part in np.split(np.arange(n), cuts)
        ]

    @property
    def data(self):
        rows = [emkit.Rows(**table) for table in self.tables]
        if self.kind == "plug-in":
            return rows[0].x[:, 0]
        return emkit.Sequences(rows) if len(rows) > 1 else rows[0]

    # Models

    def Mixture(self):
        family, x = self.family()
        fixed = {"weights": [0.3] + [np.nan] * (self.k - 1)} if self.k > 1 else None
        return emkit.Mixture(family, self.k, **self.settings(2.5, fixed, 0.3)), x

    def HiddenMarkov(self):
        family, x = self.family()
        if self.rng.random() < 0.15:
            return emkit.HiddenMarkov.left_to_right(family, self.k), x
        settings = self.settings(2.5, {"initial": 1 / self.k}, 0.3)
        return emkit.HiddenMarkov(family, self.k, **settings), x

    def FactorAnalysis(self):
        q, d = self.pick((1, 2), (1, 3), (1, 5), (2, 5), (3, 7))
        signal = self.rng.normal(size=(self.n, q)) @ self.rng.normal(size=(q, d))
        return emkit.FactorAnalysis(q, self.pick("diag", "diag", "spherical")), self.reals(
            d, signal
        )

    def LinearStateSpace(self):
        k, d = self.pick((1, 1), (1, 1), (1, 2), (2, 1), (2, 3))
        walk = self.rng.normal(size=(self.n, k)).cumsum(0) @ self.rng.normal(size=(k, d))
        level = {"transition": 1, "observation": np.ones((d, k)) if k == 1 else np.eye(d, k)}
        fixed = self.pick(None, None, level, {"transition": 0.9})
        return emkit.LinearStateSpace(k, self.pick("full", "diag"), fixed=fixed), self.reals(
            d, walk
        )

    def plug_in(self):
        return Waits(), self.amounts(1)

    def settings(self, prior, fixed, chance=1):
        given = {"prior": prior, "fixed": fixed}
        return {name: given[name] for name in given if name in self and self.rng.random() < chance}

    def first(self, value):
        """`value` for component 0, and NaN for the others."""
        held = np.array([value, *[np.nan * value] * (self.k - 1)])
        return held[:, 0] if held.shape[1:] == (1,) else held

    def family(self, name=None, d=None):
        rng, d = self.rng, d or (21 if self.wide else self.pick(1, 1, 2, 2, 3, 5))
        name = name or self.weighted(FAMILIES)
        kind, ones, own = getattr(families, name), np.ones(d), {}
        match name:
            case "Gaussian" | "StudentT":
                x, own["covariance"] = (
                    self.reals(d),
                    self.pick("full", self.pick(*NAMES), self.pick(*NAMES)),
                )
                centre, spread = ("means", "covariances")
                if name == "StudentT":
                    centre, spread = ("locations", "scale_matrices")
                    own["df"] = self.pick("free", "shared", 1, 4)
                variances = np.diag(np.where(x.var(0) > 0, x.var(0), 1))
                fixed = self.pick({centre: self.first(x[0])}, {spread: self.first(variances)})
                means = x[rng.integers(self.n, size=self.k)]
                means[0] += 1000 * x.std(0)
                prior, far = True, {centre: means}
            case "LinearRegression":
                design = self.reals(d)
                z = (design - design.mean(0)) / (design.std(0) + 1e-300)
                x = self.reals(1, (z * rng.normal(0, 3, (4, d))[self.groups]).sum(1)[:, None])
                self.extras["covariates"] = design
                own = {"intercept": rng.random() < 0.8, "equal_variance": rng.random() < 0.3}
                flat = np.where(np.arange(d + own["intercept"]) == d - 1, 0, np.nan)
                fixed = self.pick({"sds": x.std() or 1}, {"coefs": flat})
                prior = (2, x.var() or 1, 0, self.pick(0, 0.1))
                far = {"coefs": rng.normal(0, 1000 * x.std(), (self.k, len(flat)))}
            case "Poisson" | "Exponential" | "Gamma":
                x = self.counts(d) if name == "Poisson" else self.amounts(d)
                if name == "Exponential" and "rounded" in self:
                    x *= rng.random(x.shape) < 0.7
                size = x.mean(0) + (x.mean(0) == 0)
                rates = size if name == "Poisson" else 1 / size
                prior, fixed = (2, 1 / rates.mean()), {"rates": self.first(rates)}
                fixed = self.pick(fixed, {"shapes": 2}) if name == "Gamma" else fixed
                far = {"rates": np.outer(1000.0 ** np.arange(self.k), rates)}
            case "Bernoulli" | "Binomial":
                x = 1.0 * rng.binomial(self.trials() if name == "Binomial" else 1, self.chances(d))
                prior, fixed = True, {"probs": self.first(ones / 2)}
                far = {"probs": np.outer(1e-9 ** np.arange(self.k), ones / 2)}
            case "Categorical":
                x = 1.0 * rng.binomial(rng.integers(1, 6, d), self.chances(d))
                prior, fixed, far = True, None, None
            case "Multinomial":
                odds = self.chances(d + 1) + 1e-12
                x = 1.0 * rng.multinomial(self.trials()[:, 0], odds / odds.sum(1)[:, None])
                prior, fixed, far = True, {"probs": self.first(np.ones(d + 1) / (d + 1))}, None
            case "Product":
                other = self.pick("Poisson", "Categorical", "Gamma", "Binomial")
                (a, left), (b, right) = self.family("Gaussian", 2), self.family(other, 1)
                self.name, self.far_start = name, None
                return kind({(0, 1): a, 2: b}), np.hstack([left, right])
            case "Unlike":
                other = self.pick("Poisson", "Gamma", "Gaussian", "Gaussian")
                family, x = self.family(other, min(d, 2))
                self.name, self.far_start, self.k = name, None, self.k + 1
                if other == "Gaussian" and rng.random() < 0.7:
                    return kind([families.Uniform(), family]), x
                return kind([families.PointMass(0), family]), x * (rng.random((self.n, 1)) < 0.7)
        self.name, self.far_start = name, far
        return kind(**own, **self.settings(prior, fixed)), x

    # How to fit

    def algorithm(self):
        online = [emkit.OnlineEM()] * (self.kind == "Mixture" and self.rng.random() < 0.3)
        return self.pick(*ASCENTS, *POSTERIORS * hasattr(self.model, "posterior"), *online)

    def start(self):
        if self.rng.random() < 0.1:
            return None
        if not hasattr(self.model, "points"):
            return self.pick(starts.Init(), starts.Search(effort=0), starts.Restarts(2, 20))
        given = starts.Partition(self.rng.permutation(self.n) % self.k)
        strategy = self.pick(*STRATEGIES)(budget=20)
        return self.pick(starts.Init(), *GROUPINGS, given, strategy, self.far_start or given)
