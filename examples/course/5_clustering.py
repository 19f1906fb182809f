"""# 5. Clustering, and k-means

A fitted mixture sorts the rows into clusters: give each row to the component with the largest
responsibility for it. One minus that responsibility is the chance that the choice is wrong, if the
model is right. Here are 150 irises of three species, with the species hidden:
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit

iris = pd.read_csv(Path(__file__).parent / "../data/iris.csv")
flowers = iris.iloc[:, :4]

fit = emkit.fit(emkit.GaussianMixture(3), flowers, rng=0)
clusters, resp = fit.predict(), fit.predict_proba()
assert (clusters == resp.argmax(axis=1)).all()
found = pd.crosstab(iris.species, clusters, colnames=["cluster"])
print(found)

emkit.plot.scatter(fit)[0, 0].figure.savefig("iris.png")

r"""The doubtful flowers lie where two ellipses meet.

## k-means is a special case

*Classification EM* (CEM) makes that choice inside every E-step: the largest responsibility becomes
1, and the others 0. Now fix the weights at $1 / k$, and give all the components the same round
covariance $\sigma^2 I$. Then

$$\log r_{ij} = -\frac{\| x_i - \mu_j \|^2}{2 \sigma^2} + \text{a term that is free of } j,$$

so the largest responsibility is that of the nearest mean. The M-step moves each mean to the centre
of its rows. Those two steps are k-means.
"""

x = flowers.to_numpy()
first = means = x[[0, 50, 100]]
for _ in range(10):
    nearest = ((x[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)
    means = np.array([x[nearest == j].mean(axis=0) for j in range(3)])

round_and_equal = emkit.GaussianMixture(3, "EII", fixed={"weights": np.full(3, 1 / 3)})
cem = emkit.fit(round_and_equal, flowers, algorithm=emkit.CEM(), start={"means": first})
assert np.allclose(cem.params.components.means, means)

by_k_means = pd.crosstab(iris.species, nearest)
wrong = [150 - counts.max().sum() for counts in (found, by_k_means)]
print(f"flowers in another species' cluster: mixture {wrong[0]}, k-means {wrong[1]}")
assert wrong[0] < wrong[1]

"""So k-means assumes round clusters of equal size and spread, and admits no doubt. These clusters
are long and tilted, and the full mixture, which can learn that, makes fewer mistakes.

## Watch it happen

In two dimensions, here is plain EM on Old Faithful's eruptions, from a poor start:
"""

faithful = pd.read_csv(Path(__file__).parent / "../data/faithful.csv")[["eruptions", "waiting"]]
start = {"means": [[2.5, 80], [4, 60]], "covariances": [np.diag([0.1, 20])] * 2}
fit = emkit.fit(
    emkit.GaussianMixture(2),
    faithful,
    algorithm=emkit.EM(),
    start=start,
    tol=0.01,
    trace_params=True,
)
emkit.plot.animate(fit, "faithful.gif", frames=10)
