"""A new EM variant and a new start, from the public `Algorithm` and `Start` protocols alone."""

from pathlib import Path

import numpy as np

import emkit


class OverRelaxed:
    """After each plain step, try one that moves the statistics three times as far."""

    def steps(self, problem, params, limits):
        step = problem.e_step(params)
        while True:
            yield step
            plain = problem.e_step(problem.m_step(step.stats, step.params))
            yield plain
            stats = emkit.tree.blend(step.stats, plain.stats, 3.0)
            bold = problem.e_step(problem.m_step(stats, plain.params))
            valid = np.isfinite(problem.q(plain.stats, bold.params))
            if valid and bold.objective > plain.objective + 1e-9:
                step = bold._replace(jump=True)  # its gain says nothing of EM's own rate
            else:
                step = problem.e_step(problem.m_step(plain.stats, plain.params))


class Quantiles:
    """Cut the rows into k equal groups, once along each column."""

    def propose(self, problem):
        model, data = problem.model, problem.data
        for column in model.points(data).z.T:
            labels = column.argsort().argsort() * model.k // len(column)
            yield model.from_resp(data, labels == np.arange(model.k)[:, None])


if __name__ == "__main__":
    path = Path(__file__).parent / "data" / "galton.csv"
    heights = np.loadtxt(path, delimiter=",", skiprows=1, usecols=1)
    for algorithm in emkit.EM(), OverRelaxed(), emkit.Anderson():
        fit = emkit.fit(emkit.GaussianMixture(2), heights, algorithm=algorithm, start=Quantiles())
        print(f"{type(algorithm).__name__:12}{fit.loglik:.4f} after {fit.n_passes:4} passes")
