"""Draw the README's picture: `python docs/images/em.py`."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import emkit

HERE = Path(__file__).parent
faithful = pd.read_csv(HERE / "../../examples/data/faithful.csv")[["eruptions", "waiting"]]
heights = pd.read_csv(HERE / "../../examples/data/galton.csv").height
model = emkit.GaussianMixture(2)

figure, (left, right) = plt.subplots(1, 2, figsize=(9.6, 3.4), layout="constrained")
fit = emkit.fit(model, heights, start={"means": [64, 70]})
emkit.plot.bounds(fit, "means[1]", (55, 73), start=62, ax=left)
left.set(title="EM climbs one lower bound after another", xlabel="men's mean height (inches)")
emkit.plot.scatter(emkit.fit(model, faithful, rng=0), ax=right)
right.set(title="Old Faithful, fitted", xlabel="eruption (minutes)", ylabel="wait (minutes)")
for ax in (left, right):
    ax.spines[["top", "right"]].set_visible(False)
figure.savefig(HERE / "em.png", dpi=100)
