"""The theory of EM as functions of any model, and a fit that can be taken one step at a time.

With x the data, z the latent variables, and expectations over z given x and `current`:

    Q(params, current)     = E log p(x, z | params)
    H(params, current)     = E log p(z | x, params)
    log p(x | params)      = Q(params, current) - H(params, current)
    bound(params, current) = Q(params, current) - H(current, current)  <=  log p(x | params)

A model may drop terms that are free of `params` from Q. H then lacks the same terms, so the
log-likelihood and the bound are exact. None of them includes a log prior.
"""

from emkit.theory.expectation import Expectation, H, Q, bound, e_step, steps
from emkit.theory.tables import table

__all__ = ["Expectation", "H", "Q", "bound", "e_step", "steps", "table"]
