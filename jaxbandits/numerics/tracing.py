"""Tracing a user's code: anew each time, and with plain errors.

JAX keeps the trace of each function that was given to `jit`, `scan` or `cond`, with the values that
its globals had then. A change to one of them would go unnoticed.
"""

import traceback
from collections.abc import Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import FunctionType
from typing import Any

import jax

from jaxbandits.errors import InputError

_context = jax.make_user_context()
_LIBRARIES = "jaxbandits", "jax", "numpy", "scipy", "contextlib"


def afresh(*trees: Any) -> AbstractContextManager[None]:
    """Hide JAX's earlier traces from this thread, if the pytrees hold any code of the user's."""
    if is_built_in(jax.tree.structure(trees)):
        return nullcontext()
    return apart(object())


def apart(key: Hashable) -> AbstractContextManager[None]:
    """Hide JAX's earlier traces from this thread, except for those made under an equal key."""
    hiding: AbstractContextManager[None] = _context(key)
    return hiding


@contextmanager
def explaining_tracers(kind: type[Exception] = InputError) -> Iterator[None]:
    """Raise `kind` in place of JAX's errors for code that takes a traced value for a number."""
    traced = jax.errors.JAXTypeError, jax.errors.TracerIntegerConversionError
    try:
        yield
    except (TypeError, ValueError, IndexError) as error:  # NumPy may raise its own from JAX's
        if isinstance(error, kind) or not any(
            isinstance(e, traced) for e in (error, error.__cause__)
        ):
            raise
        places = [
            f" ({frame.f_code.co_filename}, line {line})"
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES
        ]
        raise kind(
            f"your code needs a concrete value where it gets a traced one{''.join(places[-1:])}. "
            "NumPy, SciPy and `math` cannot take a traced value: use jax.numpy or jax.scipy, or "
            "call them slowly through jax.pure_callback. Use jnp.where rather than `if`, and "
            "declare a setting that decides a shape with jaxbandits.static()"
        ) from error


def is_built_in(definition: Any) -> bool:
    """Whether a pytree of this structure holds no class, function or object of a user's."""
    node = definition.node_data()
    is_ours = node is None or (_is_fixed(node[0]) and _is_fixed(node[1]))
    return is_ours and all(map(is_built_in, definition.children()))


def _is_fixed(value: Any) -> bool:
    """Whether a class or a static value means the same for as long as the process lives."""
    if isinstance(value, FunctionType):  # `functools.wraps` can give it another's `__module__`
        return _is_package(value.__globals__.get("__name__", "")) and not value.__closure__
    if isinstance(value, type):
        return _is_package(value.__module__) or value in (tuple, list, dict, type(None))
    if isinstance(value, tuple | list):
        return all(map(_is_fixed, value))
    return isinstance(value, str | int | float | None)


def _is_package(module: str) -> bool:
    return module.partition(".")[0] == "jaxbandits"
