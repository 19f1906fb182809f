"""# 7. Local optima, starts, CEM and SEM

EM only climbs, so it ends on whichever hill it starts. To see the whole landscape, take a mixture
with just two unknowns, its means. The weights are known to be 0.3 and 0.7, and the variances 1.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit

rng = np.random.default_rng(1)
x = np.concatenate([rng.normal(0, 1, 30), rng.normal(2.5, 1, 70)])
model = emkit.GaussianMixture(2, fixed={"weights": [0.3, 0.7], "covariances": 1})


def run(means, algorithm):
    start = {"means": means}
    options = {"trace_params": True, "rng": 0, "warn": False}
    return emkit.fit(model, x, start=start, algorithm=algorithm, **options)


starts = [(-2, 0), (-1.5, 4.5), (3, 4.5), (4.5, 3.5), (4.5, -1.5), (0, -1.5)]
fits = [run(means, emkit.EM()) for means in starts]
ends = sorted({round(fit.loglik, 2) for fit in fits})
print("the runs end at", ends)
assert len(ends) == 2

emkit.plot.surface(fits, "means[0]", "means[1]").figure.savefig("surface.png")

"""On the lower hill the heavy component has taken the small group. Every run there has converged,
and nothing within one run shows that there is a better answer.

## CEM and SEM

Two relatives of EM change only the E-step.

| | Each row goes to | It climbs | It ends |
| --- | --- | --- | --- |
| EM | every component, in shares | the likelihood | in the limit |
| CEM | its most probable component | the classification likelihood | after a few steps |
| SEM | a component drawn at random | nothing: it can go down | never: it wanders |

CEM is quick, but biased where components overlap: it cuts off their tails, which pushes the means
apart.
"""

em, cem = run((0, 2), emkit.EM()), run((0, 2), emkit.CEM())
apart = [np.ptp(fit.params.components.means) for fit in (em, cem)]
print(f"EM:  {em.n_iter} iterations, means {apart[0]:.2f} apart")
print(f"CEM: {cem.n_iter} iterations, means {apart[1]:.2f} apart")
assert cem.n_iter < em.n_iter
assert apart[1] > apart[0]

"""SEM's noise lets it leave a saddle or a low hill, though a deep valley can hold it for a very
long time. Start with equal means. Every row then has the same responsibilities, so EM keeps the
means equal, and stops at a saddle. emkit sees that the two components are one, and calls that fit
`"degenerate"`. SEM parts them, and ends on the average of its wandering:
"""

fits = {type(a).__name__: run((1, 1), a) for a in (emkit.EM(), emkit.SEM(60))}
for name, fit in fits.items():
    print(f"{name:4} means {fit.params.components.means[:, 0].round(2)}  {fit.loglik:.2f}")
assert fits["SEM"].loglik > fits["EM"].loglik + 10
print("EM's status:", fits["EM"].status)
assert fits["EM"].status == "degenerate"

emkit.plot.traces(fits).figure.savefig("sem.png")

"""## Search

The dependable remedy is to try many starts. Most can be dropped after a few steps, so this costs
less than it seems. It is what `emkit.fit` does when it is given no `start`. Here are the velocities
of 82 galaxies, with four components:
"""

velocity = pd.read_csv(Path(__file__).parent / "../data/galaxies.csv").velocity
model = emkit.GaussianMixture(4)
single = [emkit.fit(model, velocity, start=emkit.starts.KMeans(), rng=seed) for seed in range(5)]
searched = emkit.fit(model, velocity, rng=0)
print("single starts:", *(f"{fit.loglik:.2f}" for fit in single))
print(f"search:        {searched.loglik:.2f}")
assert searched.loglik > max(fit.loglik for fit in single) + 1

emkit.plot.histogram(searched, bins=50).figure.savefig("galaxies.png")

"""Higher is not always better. A Gaussian that shrinks onto one point has a likelihood without
limit, and describes nothing. emkit calls that fit `"degenerate"` too, and never prefers it to a
sound one.
"""
