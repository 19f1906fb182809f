"""Galton's 934 heights: estimate women and men with the labels, then without them."""

from pathlib import Path

import numpy as np

import emkit

table = np.genfromtxt(
    Path(__file__).parent / "data" / "galton.csv", delimiter=",", names=True, dtype=None
)
heights, is_man = table["height"], table["sex"] == "M"

model = emkit.GaussianMixture(2)
known = emkit.fit(model, emkit.Rows(heights, labels=is_man))
hidden = emkit.fit(model, heights, rng=0)

print(f"{len(heights)} heights in inches{'sex known':>18}{'sex hidden':>14}")
for j, group in enumerate(["women", "men"]):
    for name, read in [
        ("share", lambda params: params.weights),
        ("mean", lambda params: params.components.means[:, 0]),
        ("standard deviation", lambda params: params.components.covariances[:, 0, 0] ** 0.5),
    ]:
        print(f"{group:7}{name:20}{read(known.params)[j]:12.2f}{read(hidden.params)[j]:14.2f}")
print(f"{'log-likelihood of heights':27}{known.score(heights):12.4f}{hidden.loglik:14.4f}")
right = [np.mean(fit.predict(heights) == is_man) for fit in (known, hidden)]
print(f"{'sex told from height':27}{right[0]:12.1%}{right[1]:14.1%}")
print(f"\nWith the sex hidden, EM {hidden.status}.")
