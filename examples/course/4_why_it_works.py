r"""# 4. Why it works

Write $x$ for all the data, $z$ for all that is hidden, and $\theta_t$ for the current parameters.
Let $r(z) = p(z \mid x, \theta_t)$ be what the E-step finds, and $E$ an average over it.

## Jensen's inequality gives a bound

The logarithm is concave, so the logarithm of an average is at least the average of the logarithms.
That is Jensen's inequality. Make the likelihood an average, and apply it:

$$\ell(\theta) = \log \sum_z p(x, z \mid \theta)
    = \log E \left[ \frac{p(x, z \mid \theta)}{r(z)} \right]
    \ge E \left[ \log \frac{p(x, z \mid \theta)}{r(z)} \right] = B(\theta, \theta_t).$$

At $\theta = \theta_t$ the ratio is $p(x \mid \theta_t)$ whatever $z$ is, and averaging a constant
loses nothing. So the bound $B$ lies below the log-likelihood everywhere, and touches it at
$\theta_t$. Here it is for the heights of lesson 2, as one mean varies:
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit
from emkit import theory

heights = pd.read_csv(Path(__file__).parent / "../data/galton.csv").height
model = emkit.GaussianMixture(2)


def guess(mean):
    return {"weights": [0.5, 0.5], "means": [64, mean], "covariances": [6, 6]}


step = theory.e_step(model, heights, guess(66))
for mean in (62, 64, 66, 68, 70):
    bound, loglik = step.bound(guess(mean)), step.e_step(guess(mean)).loglik
    print(f"mean {mean}:  bound {bound:.2f}  log-likelihood {loglik:.2f}")
    assert bound <= loglik
assert step.bound(guess(66)) == step.loglik

r"""## EM climbs the bound

The E-step builds the bound, and the M-step moves to its peak $\theta_{t+1}$. Then

$$\ell(\theta_{t+1}) \ge B(\theta_{t+1}, \theta_t) \ge B(\theta_t, \theta_t) = \ell(\theta_t).$$

So the likelihood never falls: EM is *monotone*. The picture lets one mean move, and holds the other
parameters still. Follow it from the left: touch, slide to the peak, and step up to the curve.
"""

fit = emkit.fit(model, heights, start=guess(70))
emkit.plot.bounds(fit, "means[1]", (58, 74), start=62).figure.savefig("bounds.png")

r"""## Q and H

Since $p(x, z \mid \theta) = p(x \mid \theta) \, p(z \mid x, \theta)$, taking logarithms and then
averaging splits the log-likelihood in two:

$$\ell(\theta) = Q(\theta, \theta_t) - H(\theta, \theta_t),$$

$$Q(\theta, \theta_t) = E[\log p(x, z \mid \theta)],
\qquad H(\theta, \theta_t) = E[\log p(z \mid x, \theta)].$$

The bound is $Q(\theta, \theta_t) - H(\theta_t, \theta_t)$, which is $Q$ plus a constant, so the
M-step need only maximise $Q$. That is the easy problem of lesson 1, with no sum inside a logarithm.
And $\ell \ge B$ says that $H(\theta, \theta_t) \le H(\theta_t, \theta_t)$: any move lowers $H$, so
the likelihood gains all that $Q$ gains, and a bonus.
"""

print("  Q gains   H loses   loglik gains")
for step in theory.steps(model, heights, guess(62), n_iter=4):
    new = step.m_step()
    q_gain, h_loss = step.Q(new) - step.Q(step.params), step.H(step.params) - step.H(new)
    gain = step.e_step(new).loglik - step.loglik
    print(f"{q_gain:9.3f} {h_loss:9.3f} {gain:14.3f}")
    assert min(q_gain, h_loss) >= 0
    assert np.isclose(gain, q_gain + h_loss)

"""Three things follow.

- An M-step that only *raises* Q is monotone too. That is called generalised EM.
- Where the bound touches, it has the same slope as the log-likelihood. So if EM stands still, away
  from any boundary, the slope is zero. That need not be the *highest* point: see lesson 7.
- A fall is always a mistake in the code. `emkit.fit` checks every step, and raises
  `MonotonicityError` at the first fall.
"""
