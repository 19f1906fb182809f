"""# Pictures

`emkit.plot` needs matplotlib: `pip install "emkit[plot]"`. Each function draws on the `ax` that you
give it, or on a new figure, and returns the axes. Axes carry the data's column names. The colours
are Okabe and Ito's, which the colour-blind can tell apart.

| Function | Shows | Example |
| --- | --- | --- |
| `histogram(fit)` | one column, under its components | [lesson 2](course/2_hidden_labels.md) |
| `scatter(fit)` | clusters, ellipses and uncertainty | [lesson 5](course/5_clustering.md) |
| `series(fit)` | a series with its hidden states | below |
| `criteria(selection)` | the candidates of `select` | below |
| `bounds(fit, name, span)` | lower bounds, touching | [lesson 4](course/4_why_it_works.md) |
| `traces(fits)` | progress by iteration | [lesson 6](course/6_acceleration.md) |
| `surface(fits, x, y)` | paths over the likelihood | [lesson 7](course/7_local_optima.md) |
| `animate(fit, path)` | a fit as a GIF | [lesson 5](course/5_clustering.md) |

The last two need fits made with `trace_params=True`. A parameter is named as `theory.table` names
it: `"theta"`, `"probs[1]"` or `"means[0, waiting]"`. The [reference](api/plot.md) has the options.

## Hidden states

Calm and stormy spells in the daily returns of the S&P 500, by a hidden Markov model:
"""

from pathlib import Path

import pandas as pd

import emkit

DATA = Path(__file__).parent / "data"
returns = pd.read_csv(DATA / "sp500.csv").ret.rename("daily return (%)")
fit = emkit.fit(emkit.HiddenMarkov(emkit.families.Gaussian(), 2), returns, rng=0)
print("standard deviations:", (fit.params.components.covariances.ravel() ** 0.5).round(2))
emkit.plot.series(fit).figure.savefig("hidden_states.png")

"""The level of the Nile, by a state-space model:"""

flow = pd.read_csv(DATA / "nile.csv", index_col="year").flow
level = emkit.LinearStateSpace(1, fixed={"transition": 1, "observation": 1})
emkit.plot.series(emkit.fit(level, flow, rng=0)).figure.savefig("smoothed_level.png")

"""## Choosing a model"""

faithful = pd.read_csv(DATA / "faithful.csv")[["eruptions", "waiting"]]
models = [emkit.GaussianMixture(k, c) for c in ("full", "tied", "diag") for k in (2, 3, 4)]
emkit.plot.criteria(emkit.select(models, faithful, rng=0)).figure.savefig("criteria.png")
