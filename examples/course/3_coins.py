r"""# 3. Production lines and coins

Nothing in lesson 2 needed the groups to be Gaussian. Take any estimate that is easy with the labels
known, and weight it by the responsibilities.

## Hidden production lines

Boxes of $n$ parts come from two lines with different defect rates $p_j$. Box $i$ holds $t_i$
defective parts, and does not say which line made it. The E-step is Bayes' rule again, and the
M-step is lesson 1's $t / n$, with each box shared between the lines:

$$r_{ij} \propto w_j \, p_j^{t_i} (1 - p_j)^{n - t_i},
\qquad p_j = \frac{\sum_i r_{ij} \, t_i}{\sum_i r_{ij} \, n}.$$
"""

import numpy as np
import pandas as pd

import emkit
from emkit import theory

rng = np.random.default_rng(0)
true_rates = np.array([0.04, 0.2])
line = rng.choice(2, size=400, p=[0.7, 0.3])
defects = pd.Series(rng.binomial(50, true_rates[line]), name="defective parts in a box of 50")

fit = emkit.fit(emkit.BinomialMixture(2), emkit.Rows(defects, trials=50), rng=0)
print("shares:", fit.params.weights.round(3), " rates:", fit.params.components.probs.round(3))
assert np.allclose(fit.params.components.probs, true_rates, atol=0.01)

emkit.plot.histogram(fit).figure.savefig("production_lines.png")

"""## The two coins

This example is Do and Batzoglou's (2008). Five times over, one of two bent coins is picked at
random and tossed ten times. The pick is known to be fair, so the weights are fixed at one half.
Guess that the coins land heads with probabilities 0.6 and 0.5, and take one E-step:
"""

heads = np.array([5, 9, 8, 4, 7])
tosses = emkit.Rows(heads, trials=10)
two_coins = emkit.BinomialMixture(2, fixed={"weights": [0.5, 0.5]})
step = theory.e_step(two_coins, tosses, {"probs": [0.6, 0.5]})
print("chance that it was the first coin:", step.resp[:, 0].round(2))
print("each coin's expected heads:", (heads @ step.resp).round(1))
print("each coin's expected tails:", ((10 - heads) @ step.resp).round(1))
assert np.allclose(step.resp[:, 0], [0.45, 0.80, 0.73, 0.35, 0.65], atol=0.005)

"""Those four counts are the *expected statistics*: all that the M-step needs to know of the data.
It divides heads by tosses, so the first coin's new probability is 21.3 / (21.3 + 8.6) = 0.71.
"""

assert np.allclose(step.m_step().components.probs, [0.71, 0.58], atol=0.005)
print(theory.table(theory.steps(two_coins, tosses, step.params, n_iter=10), "probs", digits=4))

r"""## The three coins

This one is from Li Hang's *Statistical Learning Methods*. A first coin, with probability $\pi$ of
heads, picks one of two others, with probabilities $p$ and $q$. That coin is tossed *once*, and only
this toss is seen. Fit ten such tosses from two starts:
"""

seen = emkit.Rows([1, 1, 0, 1, 0, 0, 1, 0, 1, 1], trials=1)
for pi, p, q in [(0.5, 0.5, 0.5), (0.4, 0.6, 0.7)]:
    start = {"weights": [pi, 1 - pi], "probs": [p, q]}
    fit = emkit.fit(emkit.BinomialMixture(2), seen, start=start, algorithm=emkit.EM())
    end = np.array([fit.params.weights[0], *fit.params.components.probs])
    print(f"from {(pi, p, q)} to {end.round(4)}, log-likelihood {fit.loglik:.4f}")
    assert np.isclose(fit.params.weights @ fit.params.components.probs, 0.6)

r"""The answer depends on the start, yet both answers are equally likely. One toss can reveal only
the overall chance of heads, $\pi p + (1 - \pi) q$, and every triple that makes this 6/10 is a
maximum. The model is not *identifiable*, and no algorithm could mend that. Tossing each picked coin
several times, as in the two examples above, does.
"""
