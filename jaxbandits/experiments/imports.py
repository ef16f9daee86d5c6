"""Finding a user's own class by its name."""

import importlib
import inspect
from typing import Any

from jaxbandits.errors import InputError


def is_importable_name(name: Any) -> bool:
    return isinstance(name, str) and ":" in name


def import_subclass(name: str | type, parent: type) -> Any:
    """The class `"package.module:Class"`, or the class itself. Importing runs that module."""
    found: Any = name
    if isinstance(name, str):
        module, _, attribute = name.partition(":")
        try:
            found = getattr(importlib.import_module(module), attribute)
        except Exception as error:  # the user's module may raise anything
            raise InputError(
                f"{name!r} cannot be imported ({type(error).__name__}: {error})"
            ) from error
    if not (inspect.isclass(found) and issubclass(found, parent)):
        raise InputError(f"{name!r} must be a subclass of jaxbandits.{parent.__name__}")
    if inspect.isabstract(found):
        raise InputError(f"{name!r} lacks {', '.join(sorted(vars(found)['__abstractmethods__']))}")
    return found
