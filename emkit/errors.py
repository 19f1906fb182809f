"""What emkit raises and warns."""

from typing import Any


class DataError(ValueError):
    """The input cannot be used. The message names the place and the remedy."""


class MonotonicityError(RuntimeError):
    """A step that promised ascent went down, or gave NaN.

    Attributes
    ----------
    iteration : int
        The step that failed. Iteration 0 is the start.
    before, after : float
        The objective on either side of that step.
    params
        The last good parameters.
    cause : str
        The likely mistake.
    """

    def __init__(self, iteration: int, before: float, after: float, params: Any, cause: str):
        super().__init__(iteration, before, after, params, cause)
        self.iteration, self.before, self.after = iteration, before, after
        self.params, self.cause = params, cause

    def __str__(self) -> str:
        if self.params is None:
            return f"The objective is {self.after!r} at iteration 0: {self.cause}."
        return (
            f"At iteration {self.iteration} the objective went from {self.before!r} to "
            f"{self.after!r}. Likely cause: {self.cause}. emkit.check_model(model, data) can "
            "locate the mistake; this error's .params holds the last good parameters."
        )


class DegenerateError(ArithmeticError):
    """Raise this from a model whose fit has collapsed.

    The run ends with status "degenerate" at its last good parameters, and a search moves on to
    its next start. A search catches nothing else.
    """


class ModelCheckError(AssertionError):
    """A model breaks one of the five laws, or returns something of the wrong form."""


class MissingMethodError(TypeError):
    """A feature needs an optional method that the model or family lacks."""


class ConvergenceWarning(UserWarning):
    """A fit ran out of iterations, or is degenerate."""
