"""Normal lifetimes, some of which were still running when the study ended.

The latent variables are the censored lifetimes. Each is known only to exceed its recorded time,
so the E-step replaces it, and its square, by their means under a truncated normal.

Data: survival of 228 patients with lung cancer, in days (Loprinzi et al., 1994).
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

import emkit


class Lifetimes(NamedTuple):
    time: np.ndarray
    ended: np.ndarray  # False where the lifetime is censored


class Params(NamedTuple):
    mean: float
    sd: float


class CensoredNormal:
    """Its statistics are the number of lifetimes, their sum, and the sum of their squares."""

    def init(self, data, rng):
        return Params(rng.choice(data.time), data.time.std() * rng.uniform(1, 2))

    def e_step(self, data, params):
        mean, sd = params
        z = (data.time - mean) / sd
        log_density, log_tail = -0.5 * (z**2 + np.log(2 * np.pi)), log_ndtr(-z)
        hazard = np.exp(log_density - log_tail)
        expected = np.where(data.ended, data.time, mean + sd * hazard)
        variance = np.where(data.ended, 0, sd**2 * (1 + z * hazard - hazard**2))
        stats = len(z), expected.sum(), (expected**2 + variance).sum()
        return stats, np.where(data.ended, log_density - np.log(sd), log_tail).sum()

    def m_step(self, stats, params):
        n, total, squares = stats
        return Params(total / n, np.sqrt(squares / n - (total / n) ** 2))

    def complete_loglik(self, stats, params):
        (n, total, squares), (mean, sd) = stats, params
        return -n * np.log(sd) - (squares - 2 * mean * total + n * mean**2) / (2 * sd**2)


def load():
    table = np.genfromtxt(Path(__file__).parent / "data" / "lung.csv", delimiter=",", names=True)
    return Lifetimes(table["time"], table["event"] == 1)


if __name__ == "__main__":
    lung = load()
    emkit.check_model(CensoredNormal(), lung)
    print(emkit.fit(CensoredNormal(), lung, rng=0))
    print(f"\nTaking the censored times for deaths would give a mean of {lung.time.mean():.1f}.")
