"""The classes that a file may refer to: emkit's own, and those that the caller hands over.

A name in a file is only ever looked up among these. Nothing is imported on its account.
"""

import inspect
from collections.abc import Iterable
from typing import Any

import attrs

from emkit import families, models, tree
from emkit.data import Layout
from emkit.families.gaussian import prior, survey
from emkit.families.known import Box
from emkit.families.regression import design
from emkit.models import linear
from emkit.models.state_space import equation, stats

# Models, families, priors and parameters go by the names that users know.
PUBLIC: dict[str, type] = {
    name: cls
    for home in (models, families)
    for name in home.__all__
    if isinstance(cls := getattr(home, name), type) and attrs.has(cls)
}
# What a model learns from the training table goes by these names, wherever its class may move.
# The fields are part of the format too.
PRIVATE: dict[str, type] = {
    "layout": Layout,
    "gaussian frame": survey.Frame,
    "gaussian prior": prior.Prior,
    "box": Box,
    "regression frame": design.Frame,
    "linear frame": linear.Frame,
    "state-space frame": stats.StateSpaceFrame,
    "state-space equation": equation.Equation,
}
BUILT_IN = PUBLIC | PRIVATE
NAMES = {cls: name for name, cls in BUILT_IN.items()}


def records_near(plugins: Iterable[Any]) -> list[type]:
    """The record classes that the methods of a user's models or families can name."""
    bases = [cls for plugin in plugins for cls in type(plugin).__mro__]
    members = [member for cls in bases for member in vars(cls).values()]
    scopes = [method.__globals__ for method in members if inspect.isfunction(method)]
    seen = [*members, *(value for scope in scopes for value in scope.values())]
    return [cls for cls in seen if isinstance(cls, type) and tree.fields(cls)]


def make(cls: Any, values: dict[str, Any]) -> Any:
    """A record made as `tree.map` makes one: with no constructor, so that no code runs."""
    ordered = {name: values[name] for name in tree.fields(cls)}
    if issubclass(cls, tuple):
        return tuple.__new__(cls, ordered.values())
    record = object.__new__(cls)
    for name, value in ordered.items():
        object.__setattr__(record, name, value)
    return record
