r"""# 6. Why EM is slow, and how to speed it up

The bound of lesson 4 curves as the likelihood would if the labels were known. When the labels would
have told us much more than the data do, the bound is far narrower than the likelihood, and its peak
is only a short step away. Near the maximum $\hat\theta$, each step shrinks the error by one factor:

$$\theta_{t+1} - \hat\theta \approx \rho \, (\theta_t - \hat\theta),
\qquad \rho = 1 - \frac{\text{curvature of } \ell}{\text{curvature of } Q}.$$

The rate $\rho$ is the *fraction of missing information*. With several parameters, the direction in
which it is largest sets the pace.

Hasselblad (1969) fitted two Poisson components to the number of death notices a day, over 1096
days. The components overlap so much that a count says little about its label.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit

notices = pd.read_csv(Path(__file__).parent / "../data/death_notices.csv")
days = emkit.Rows(notices.deaths, weights=notices.days)
model = emkit.Mixture(emkit.families.Poisson(), 2)
start = {"weights": [0.5, 0.5], "rates": [1, 3]}

plain = emkit.fit(model, days, start=start, algorithm=emkit.EM(), trace_params=True)
moves = np.diff([params.weights[0] for params in plain.trace.params])
rate = moves[-1] / moves[-2]
print(f"{plain.n_iter} iterations, at a rate of {rate:.4f}")
assert 0.99 < rate < 1

emkit.plot.histogram(plain).figure.savefig("death_notices.png")

r"""## A small gain does not mean that the end is near

The log-likelihood's gains shrink geometrically too, at the rate $a = \rho^2$. After a gain $g$, all
the later ones add up to $g a / (1 - a)$. `emkit.fit` stops on that estimate, which is Aitken's,
and not on $g$.
"""

gains = np.diff(plain.trace.loglik)
t = np.flatnonzero(gains < 1e-6)[0]
a = gains[t] / gains[t - 1]
estimate, left = gains[t] * a / (1 - a), plain.loglik - plain.trace.loglik[t + 1]
print(f"last gain {gains[t]:.1e}    estimated to come {estimate:.1e}    really to come {left:.1e}")
assert left > 100 * gains[t]
assert np.isclose(estimate, left, rtol=0.05)

r"""## Jump ahead

Steps so regular can be extrapolated. If each is $\rho$ times the last, then together they reach

$$\hat\theta \approx \theta_t + \frac{\theta_{t+1} - \theta_t}{1 - \rho}.$$

`Squarem` (Varadhan and Roland, 2008) estimates such a stride from two steps. `Anderson`, the
default, combines the last few steps, so it can follow several rates at once. Both keep a jump only
if the likelihood has not fallen, so they are monotone as EM is. The fair measure of cost is the
number of passes over the data, rejected jumps included.
"""

fits = {"plain EM": plain}
for algorithm in (emkit.Squarem(), emkit.Anderson()):
    fit = fits[type(algorithm).__name__] = emkit.fit(model, days, start=start, algorithm=algorithm)
    assert abs(fit.loglik - plain.loglik) < 1e-6
    assert fit.n_passes < plain.n_passes / 10
for name, fit in fits.items():
    print(f"{name:9} {fit.n_passes:5} passes to {fit.loglik:.6f}")

ax = emkit.plot.traces(fits, "gap")
ax.set_xscale("symlog", linthresh=1)
ax.set_xlim(left=0)
ax.figure.savefig("acceleration.png")
