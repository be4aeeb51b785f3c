"""The transforms by name, which is all that a saved pipeline can ask for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from polars_fe.errors import FeatureError

Function = Callable[..., Any]

# By module and name. The library's own have no module, so that they are free to move.
TRANSFORMS: dict[tuple[str | None, str], Function] = {}


def module_of(function: Function) -> str | None:
    """Where a user defined the transform; None for one of the library's."""
    return None if function.__module__.startswith("polars_fe.") else function.__module__


def register(function: Function) -> None:
    TRANSFORMS[module_of(function), function.__name__] = function


def find(name: str, module: str | None) -> Function:
    """A user's transform may have moved, as from a notebook to a module, if it has no namesake."""
    if function := TRANSFORMS.get((module, name)):
        return function
    homes = sorted(home for home, known in TRANSFORMS if home and known == name)
    if len(homes) == 1:
        return TRANSFORMS[homes[0], name]
    if homes:
        raise FeatureError(f"the modules {homes} each define a transform {name!r}; import only one")
    if module:
        raise FeatureError(
            f"it uses the transform {name!r} of the module {module!r}; import or define that first"
        )
    raise FeatureError(
        "expected a transform that this version of polars_fe has, or one of your own that is "
        f"imported, got {name!r}"
    )
