"""A digest of the code that some functions and classes can reach, as it stands in this process.

A cache that skips running that code is keyed on it. The digest is of the loaded objects, so it
notices a monkeypatch or a reloaded module, and is not misled by a file that was edited since its
import. A user's code has no digest, since it may read anything.
"""

import dataclasses
import enum
import functools
import hashlib
import numbers
import operator
import re
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import metadata
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import jax
import jaxlib
import numpy as np

_PACKAGE = __name__.partition(".")[0]
_LIBRARIES = (sys.stdlib_module_names - {"unittest"}) | {
    *("jax", "jaxlib", "ml_dtypes", "numpy", "scipy", "optax", "chex"),
    *("cachetools", "llvmlite", "typing_extensions"),
}
"""Their functions are known by name. Those that compute have their versions in the digest."""
_INERT = {
    *("__doc__", "__dict__", "__weakref__", "__slotnames__", "__firstlineno__", "_abc_impl"),
    *("__annotations__", "__annotations_cache__", "__annotate_func__", "__signature__"),
    *("__init_subclass__", "__repr__", "__str__", "__delattr__", "__dataclass_params__"),
}
"""Attributes of a class that change nothing in what it does."""
_WRAPPED = ("__wrapped__", "__func__", "func", "fget")
"""Where a decorator keeps its function."""
_PRINTED = (str, bytes, numbers.Number, type(None), range, slice, np.dtype, enum.Enum, re.Pattern)

_PARTS = "__code__", "__defaults__", "__kwdefaults__"
_behaviour = operator.attrgetter(
    *("co_code", "co_exceptiontable", "co_names", "co_varnames", "co_freevars", "co_flags"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)


class _UsersCodeError(Exception):
    pass


class _Reader:
    """Describes values as text, and remembers what it has read, so that it can notice a change."""

    def __init__(self) -> None:
        self._definitions: dict[Any, tuple[str, list[Any]]] = {}
        """The digest of each of our functions and classes, and the others that it names."""
        self._containers: list[Any] = []
        self._copies: list[Any] = []
        self._namespaces: dict[int, tuple[Mapping[str, Any], dict[str, Any]]] = {}
        self._parts: dict[str, dict[FunctionType, Any]] = {name: {} for name in _PARTS}
        """These have each thing that could be patched, with what it was."""
        self._named: list[Any] = []

    def is_current(self) -> bool:
        with suppress(ValueError):  # an array has been replaced
            if self._containers != self._copies:
                if list(map(_active, self._containers)) != list(map(_active, self._copies)):
                    return False
                self._copies = [container.copy() for container in self._containers]
            return all(
                list(map(operator.attrgetter(name), parts)) == list(parts.values())
                for name, parts in self._parts.items()
            ) and all(then.items() <= now.items() for now, then in self._namespaces.values())
        return False

    def digest(self, value: Any) -> str:
        self._named, watched = [], len(self._containers)
        texts, reached = [_installation(), self._text(value)], list(dict.fromkeys(self._named))
        del self._containers[watched:], self._copies[watched:]  # the caller's own do not last
        places = {definition: place for place, definition in enumerate(reached)}
        for definition in reached:  # which grows
            text, named = self._definition(definition)
            for other in named:
                if places.setdefault(other, len(reached)) == len(reached):
                    reached.append(other)
            texts.append(f"{text}{list(map(places.get, named))}")  # closures share their names
        return _hashed("".join(texts))

    def _definition(self, definition: type | FunctionType) -> tuple[str, list[Any]]:
        if definition not in self._definitions:
            self._named = []
            if isinstance(definition, type):
                attributes = _active(self._watched(vars(definition)))
                text = self._text((definition.__bases__, *attributes.items()))
            else:
                text = self._function(definition)
            self._definitions[definition] = _hashed(text), self._named
        return self._definitions[definition]

    def _function(self, function: FunctionType) -> str:
        body = tuple(getattr(function, name) for name in _PARTS)
        if not function.__code__.co_filename.startswith("<"):  # as for a dataclass's own methods
            for name, part in zip(_PARTS, body, strict=True):
                if part is not None:
                    self._parts[name][function] = part
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        names = dict.fromkeys(_names(function.__code__))
        read = list(self._looked_up(names, function.__globals__, set()))
        return self._text((body, tuple(cells), tuple(vars(function).items()), tuple(read)))

    def _looked_up(
        self, names: dict[str, None], namespace: Mapping[str, Any], modules: set[ModuleType]
    ) -> Iterator[tuple[str, Any]]:
        """What these names may mean: globals, and attributes of the modules among those and within
        JAX, such as `jax.random.normal`."""
        _, seen = self._namespaces.setdefault(id(namespace), (namespace, {}))
        is_open = namespace.get("__name__", "").partition(".")[0] in (_PACKAGE, "jax")
        for name in names:
            if name in namespace and not name.startswith("__"):
                value = seen[name] = namespace[name]
                yield name, value
                if isinstance(value, ModuleType) and value not in modules and is_open:
                    modules.add(value)
                    yield from self._looked_up(names, vars(value), modules)

    def _text(self, value: Any) -> str:
        kind = type(value)
        if kind is str or kind is int or value is None:
            return repr(value)
        if kind is tuple:
            return f"({','.join(map(self._text, value))})"
        if kind is CodeType:
            return f"{_behaviour(value)}{self._text(value.co_consts)}"
        if isinstance(value, FunctionType | type):
            return self._name(value)
        if kind is ModuleType:
            _is_ours(value.__name__)
            return str(value.__name__)
        return f"{self._name(kind)}:{self._text(self._contents(value))}"

    def _name(self, definition: type | FunctionType) -> str:
        if isinstance(definition, type):
            module = str(definition.__module__)
        else:  # `functools.wraps` can give it another's `__module__`
            module = definition.__globals__.get("__name__", "")
        name = f"{module}.{definition.__qualname__}"
        if _is_ours(module):
            self._named.append(definition)
        elif isinstance(definition, FunctionType):
            name += self._text(tuple(map(vars(definition).get, ("__wrapped__", "registry"))))
        return name

    def _contents(self, value: Any) -> Any:
        """What tells an object from the others of its class."""
        if isinstance(value, _PRINTED):
            return repr(value)
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            array = np.asarray(value)
            return str(array.dtype), array.shape, hashlib.sha256(array.tobytes()).hexdigest()
        if isinstance(value, dict | MappingProxyType):
            return tuple(self._watched(value).items())
        if isinstance(value, set | frozenset):
            return tuple(sorted(self._watched(value), key=repr))
        if isinstance(value, list | tuple):
            return tuple(self._watched(value))
        if isinstance(value, dataclasses.Field):
            return value.default, value.default_factory, *value.metadata.items()
        if isinstance(value, functools.partial):
            return value.func, value.args, value.keywords
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if dataclasses.is_dataclass(value):
            return tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        own = getattr(value, "__dict__", {})
        if isinstance(value, SimpleNamespace) or _is_ours(type(value).__module__):
            return own
        functions = [*(getattr(value, name, None) for name in _WRAPPED), *own.values()]
        return getattr(value, "__name__", None), *(f for f in functions if type(f) is FunctionType)

    def _watched(self, container: Any) -> Any:
        if isinstance(container, dict | MappingProxyType | list | set):
            self._containers.append(container)
            self._copies.append(container.copy())
        return container


_lock, _reader, _changes = threading.RLock(), _Reader(), 0
_is_settled = ContextVar("is_settled", default=False)


def changes() -> int:
    """How often the code that has been digested was found to have changed since."""
    global _reader, _changes
    with _lock:
        if not (_is_settled.get() or _reader.is_current()):
            _reader, _changes = _Reader(), _changes + 1
        return _changes


@contextmanager
def unchanging() -> Iterator[None]:
    """Look for changes once, and not again within a block that asks many times."""
    changes()
    token = _is_settled.set(True)
    try:
        yield
    finally:
        _is_settled.reset(token)


def digest(*values: Any) -> str | None:
    """Digest the values and all the code that they reach, or return None if any is a user's."""
    with _lock:
        changes()
        with suppress(_UsersCodeError, RecursionError, TypeError, ValueError):  # or cannot be read
            return _reader.digest(values)
        return None


def _is_ours(module: str) -> bool:
    """Tell the package's modules from those of libraries, and refuse any other."""
    package = module.partition(".")[0]
    is_generated = module.startswith(("namedtuple_", "_cython_"))
    if not (package == _PACKAGE or package in _LIBRARIES or is_generated):
        raise _UsersCodeError
    return package == _PACKAGE


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()


def _active(container: Any) -> Any:
    if not isinstance(container, Mapping):
        return container
    return {name: value for name, value in container.items() if name not in _INERT}


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@functools.cache
def _installation() -> str:
    """The versions, and our files, which cover what is imported only while a function runs."""
    files = hashlib.sha256()
    for file in sorted(Path(__file__).parent.parent.rglob("*.py")):
        with suppress(OSError):
            files.update(file.read_bytes())
    versions = [sys.version, *(library.__version__ for library in (jax, jaxlib, np))]
    with suppress(metadata.PackageNotFoundError):
        versions.append(metadata.version("optax"))  # which is slow to import
    return f"{versions} {files.hexdigest()}"
