"""Gene counting: allele frequencies from the colours of peppered moths.

Colour depends on one gene with the alleles C, I and T. C dominates I, and I dominates T, so a moth
shows the first allele of its pair, and the pair itself is latent. The E-step shares each colour's
moths among the pairs that give it; the M-step counts the alleles.

Data: 622 moths, from Givens and Hoeting, Computational Statistics.
"""

from pathlib import Path

import numpy as np
from scipy.stats import multinomial

import emkit

COLOUR = np.minimum.outer(range(3), range(3))  # of the moth with alleles i and j


class GeneCounting:
    """Its parameters are the three allele frequencies, and its statistics the allele counts."""

    def init(self, counts, rng):
        return rng.dirichlet(np.ones(3))

    def e_step(self, counts, frequencies):
        pairs = np.outer(frequencies, frequencies)  # Hardy-Weinberg proportions
        colours = np.bincount(COLOUR.ravel(), pairs.ravel())
        moths = counts[COLOUR] * pairs / colours[COLOUR]
        return moths.sum(0) + moths.sum(1), multinomial.logpmf(counts, counts.sum(), colours)

    def m_step(self, alleles, frequencies):
        return alleles / alleles.sum()

    def complete_loglik(self, alleles, frequencies):
        return alleles @ np.log(frequencies)


def load():
    """The numbers of carbonaria, insularia and typica."""
    path = Path(__file__).parent / "data" / "peppered_moth.csv"
    return np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)


if __name__ == "__main__":
    counts = load()
    emkit.check_model(GeneCounting(), counts)
    fit = emkit.fit(GeneCounting(), counts, rng=0)
    print(f"{fit.status} after {fit.n_iter} iterations, log-likelihood {fit.loglik:.4f}")
    for allele, frequency in zip("CIT", fit.params, strict=True):
        print(f"{allele}  {frequency:.5f}")
