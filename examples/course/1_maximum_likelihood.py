r"""# 1. Maximum likelihood, when nothing is hidden

The *likelihood* of parameters $\theta$ is the probability, or density, that they give to the data.
For independent observations its logarithm is a sum:

$$\ell(\theta) = \sum_{i=1}^n \log p(x_i \mid \theta).$$

The maximum-likelihood estimate is the $\theta$ at which $\ell$ is largest. When nothing is hidden,
one can often find it by setting a derivative to zero.

Each lesson is a script whose `assert` lines test what its text says. To run one you need pandas and
matplotlib as well as emkit.

## A defect rate

Of $n$ parts from one production line, $t$ are defective. If each is so with probability $p$, then
up to a constant

$$\ell(p) = t \log p + (n - t) \log(1 - p), \qquad \ell'(p) = \frac{t}{p} - \frac{n - t}{1 - p}.$$

The derivative is zero at $p = t / n$. Trying a thousand rates gives the same answer:
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit

t, n = 7, 50
rates = np.arange(1, 1000) / 1000
loglik = t * np.log(rates) + (n - t) * np.log(1 - rates)
best = rates[loglik.argmax()]
print(f"best on the grid: {best}    t / n: {t / n}")
assert best == t / n

r"""## Men's and women's heights

Galton recorded the height, in inches, and the sex of 934 adults. Take each sex's heights to be
normal. For the $n$ people of one sex,

$$\ell(\mu, \sigma^2) = -\frac{n}{2} \log(2 \pi \sigma^2)
    - \frac{1}{2 \sigma^2} \sum_i (x_i - \mu)^2.$$

Both derivatives are zero at the sample's own mean and variance, with divisor $n$:

$$\mu = \frac{1}{n} \sum_i x_i, \qquad \sigma^2 = \frac{1}{n} \sum_i (x_i - \mu)^2.$$

The share of each sex is a rate like the one above: its count over the total.
"""

people = pd.read_csv(Path(__file__).parent / "../data/galton.csv")
by_sex = people.groupby("sex").height
estimates = pd.DataFrame(
    {"share": by_sex.size() / len(people), "mean": by_sex.mean(), "variance": by_sex.var(ddof=0)}
)
print(estimates.round(3))

"""In emkit this is a mixture of two Gaussians whose *labels* are all known: 0 for a woman and 1 for
a man.
"""

labelled = emkit.Rows(people.height, labels=(people.sex == "M").astype(int))
fit = emkit.fit(emkit.GaussianMixture(2), labelled, rng=0)
assert np.allclose(fit.params.weights, estimates["share"])
assert np.allclose(fit.params.components.means[:, 0], estimates["mean"])
assert np.allclose(fit.params.components.covariances[:, 0, 0], estimates["variance"])

emkit.plot.histogram(fit).figure.savefig("heights_by_sex.png")

"""Every estimate here was a count or an average within a group. EM keeps these formulas, and finds
a way to use them when nobody wrote the groups down.
"""
