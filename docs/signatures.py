"""Show the API reference the constructors that attrs writes, which are not in the source."""

import inspect

import attrs
import griffe


class AttrsSignatures(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        runtime = griffe.dynamic_import(cls.path)
        if not attrs.has(runtime):
            return
        parameters = [
            griffe.Parameter(
                p.name, kind=griffe.ParameterKind[p.kind.name.lower()], default=shown(p)
            )
            for p in inspect.signature(runtime.__init__).parameters.values()
        ]
        cls.set_member(
            "__init__", griffe.Function("__init__", parameters=griffe.Parameters(*parameters))
        )


def shown(parameter):
    if parameter.default is parameter.empty:
        return None
    return "..." if parameter.default is attrs.NOTHING else repr(parameter.default)
