r"""# 2. Hide the labels

Suppose that the column of sexes is lost. A height now comes from group $j$ with probability $w_j$,
and nobody knows which group that was. This is a *Gaussian mixture*:

$$\ell(\theta) = \sum_i \log \sum_j w_j \, N(x_i \mid \mu_j, \sigma_j^2).$$

The sum inside the logarithm ties the groups together. Differentiate all the same:

$$\frac{\partial \ell}{\partial \mu_j} = \sum_i r_{ij} \frac{x_i - \mu_j}{\sigma_j^2},
\qquad r_{ij} = \frac{w_j \, N(x_i \mid \mu_j, \sigma_j^2)}
                     {\sum_m w_m \, N(x_i \mid \mu_m, \sigma_m^2)}.$$

By Bayes' rule, $r_{ij}$ is the probability that person $i$ is in group $j$. It is called the
group's *responsibility* for that person. It appears in the other derivatives too, where a Lagrange
multiplier $\lambda$ keeps the weights' sum at one:

$$\frac{\partial \ell}{\partial \sigma_j^2}
    = \sum_i r_{ij} \frac{(x_i - \mu_j)^2 - \sigma_j^2}{2 \sigma_j^4},
\qquad \frac{\partial \ell}{\partial w_j} = \sum_i \frac{r_{ij}}{w_j} = \lambda.$$

Write $n_j = \sum_i r_{ij}$. The $n_j$ add up to $n$, so $\lambda = n$, and at a maximum

$$w_j = \frac{n_j}{n}, \qquad \mu_j = \frac{1}{n_j} \sum_i r_{ij} x_i,
\qquad \sigma_j^2 = \frac{1}{n_j} \sum_i r_{ij} (x_i - \mu_j)^2.$$

These are the formulas of lesson 1, with each person shared between the groups. They are not yet a
solution, since $r$ depends on the parameters. So guess the parameters, and take turns:

- **E-step** (expectation): from the parameters, work out the responsibilities.
- **M-step** (maximisation): from the responsibilities, work out the parameters.

## EM by hand
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit
from emkit import theory

heights = pd.read_csv(Path(__file__).parent / "../data/galton.csv").height
x = heights.to_numpy()[:, None]
weights, means, variances = np.array([0.5, 0.5]), np.array([60.0, 75.0]), np.array([25.0, 25.0])
start = {"weights": weights, "means": means, "covariances": variances}

for _ in range(8):
    joint = weights * np.exp(-((x - means) ** 2) / (2 * variances)) / np.sqrt(2 * np.pi * variances)
    resp = joint / joint.sum(axis=1, keepdims=True)  # E-step

    counts = resp.sum(axis=0)  # M-step
    weights = counts / len(x)
    means = (resp * x).sum(axis=0) / counts
    variances = (resp * (x - means) ** 2).sum(axis=0) / counts

print("means after 8 iterations:", means.round(3))

"""## The same in emkit

`theory.steps` takes those very steps, and `theory.table` sets them out. The log-likelihood rises at
every one. Lesson 4 shows why it must.
"""

model = emkit.GaussianMixture(2)
steps = list(theory.steps(model, heights, start, n_iter=8))
print(theory.table(steps, "weights[0]", "means", digits=5))
assert np.allclose(steps[-1].params.components.means[:, 0], means)
assert np.allclose(steps[-1].params.components.covariances[:, 0, 0], variances)

"""`emkit.fit` goes on until the log-likelihood has nothing left to gain."""

fit = emkit.fit(model, heights, start=start)
print(fit)
assert np.allclose(fit.params.components.means[:, 0], [64.1, 69.2], atol=0.5)

emkit.plot.histogram(fit).figure.savefig("heights_hidden.png")

"""Without one label, both means are within half an inch of the women's 64.1 and the men's 69.2."""
