r"""# 8. Write a model, and break it

The hidden thing need not be a label. In a study of 228 patients with lung cancer, 63 were still
alive when last seen. Their lifetimes are *censored*: known only to exceed the recorded time.

Take lifetimes to be exponential with rate $\lambda$, and ask four questions.

1. **What if nothing were hidden?** With $n$ lifetimes that add up to $S$, the log-likelihood would
   be $n \log \lambda - \lambda S$. That is Q, and $(n, S)$ are the statistics.
2. **What would maximise it?** $\lambda = n / S$. That is the M-step.
3. **What are the statistics expected to be?** An exponential has no memory, so each survivor can
   expect $1 / \lambda$ more days. That is the E-step.
4. **How likely is what was seen?** A death at time $t$ has density $\lambda e^{-\lambda t}$, and
   survival to $t$ has probability $e^{-\lambda t}$. The E-step returns this log-likelihood too.

Add a random start, and the model is complete. It needs no base class.
"""

from pathlib import Path

import numpy as np
import pandas as pd

import emkit


class Lifetimes:
    def init(self, data, rng):
        return {"rate": rng.uniform(0.5, 2) / data.time.mean()}

    def e_step(self, data, params):
        rate, deaths, seen = params["rate"], data.event.sum(), data.time.sum()
        total = seen + (len(data) - deaths) * self.time_left(rate)
        return (len(data), total), deaths * np.log(rate) - rate * seen

    def m_step(self, stats, params):
        n, total = stats
        return {"rate": n / total}

    def complete_loglik(self, stats, params):
        n, total = stats
        return n * np.log(params["rate"]) - params["rate"] * total

    def time_left(self, rate):
        return 1 / rate


lung = pd.read_csv(Path(__file__).parent / "../data/lung.csv")
emkit.check_model(Lifetimes(), lung)
fit = emkit.fit(Lifetimes(), lung, rng=0)
print(f"mean lifetime: {1 / fit.params['rate']:.1f} days")

"""This model is simple enough to solve without EM, which gives a check: the rate is the number of
deaths over the total time. The search, the acceleration and the standard error all came free.
"""

rate, error = fit.params["rate"], emkit.standard_errors(fit)["rate"]
print(f"rate: {rate:.6f} a day, standard error {error:.6f}")
assert np.isclose(rate, lung.event.sum() / lung.time.sum(), rtol=1e-4)
assert np.isclose(error, rate / np.sqrt(lung.event.sum()), rtol=1e-3)

"""## A loud mistake

Turn the M-step's fraction upside down. The likelihood falls, and the fit stops at once.
"""


class UpsideDown(Lifetimes):
    def m_step(self, stats, params):
        n, total = stats
        return {"rate": total / n}


try:
    emkit.fit(UpsideDown(), lung, start={"rate": 0.01})
except emkit.MonotonicityError as error:
    print(error.cause)
else:
    raise AssertionError("The fall went unnoticed.")

r"""## A quiet mistake

Give each survivor the *median* time left, $\log 2 / \lambda$, in place of the mean. From this start
the likelihood rises at every step, and the fit converges, to the wrong answer.
"""


class Median(Lifetimes):
    def time_left(self, rate):
        return np.log(2) / rate


wrong = emkit.fit(Median(), lung, start={"rate": 0.01}, algorithm=emkit.EM())
print(f"{wrong.status}, with a mean lifetime of {1 / wrong.params['rate']:.1f} days")
assert wrong.converged
assert wrong.loglik < fit.loglik - 0.5

"""Lesson 4 gives a sharper test than climbing. The bound touches the log-likelihood, so Q must have
the same slope there. `check_model` tests that, among five laws, and says which one fails.
"""

try:
    emkit.check_model(Median(), lung)
except emkit.ModelCheckError as error:
    print(error)
else:
    raise AssertionError("The wrong E-step went unnoticed.")

"""Run `check_model` on every model that you write, before you believe a fit."""
