"""The traces of built-in code, kept on disk as JSON, so that a later process need not trace it."""

import base64
import enum
import json
import sys
from contextlib import suppress
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxbandits.kernel import cache
from jaxbandits.kernel.graph import Graph, Op, Var
from jaxbandits.numerics.pytree import Pytree

_COLLECTIONS = {kind.__name__: kind for kind in (tuple, list, frozenset)}


class Stored(NamedTuple):
    graph: Graph
    outputs: Any
    """The program's result, whose leaves have only shapes and dtypes."""
    digest: str


def read(name: str) -> Stored | None:
    if (content := cache.read(cache.folder("traces"), name)) is None:
        return None
    graph, outputs, digest = json.loads(content)
    with suppress(LookupError):  # it names a class of JAX's that only tracing would import
        return Stored(_graph_from(graph), _value_from(outputs), digest)
    return None


def write(name: str, stored: Stored) -> None:
    """Keep a trace, unless it holds a value that would not come back just as it is."""
    if (folder := cache.folder("traces")) is not None:
        with suppress(TypeError):
            plain = _plain_graph(stored.graph), _plain(stored.outputs), stored.digest
            cache.write(folder, name, json.dumps(plain, separators=(",", ":")).encode())


def _plain_graph(graph: Graph) -> list[Any]:
    numbers: dict[Var, int] = {}

    def numbered(variables: list[Var]) -> list[int]:
        return [numbers.setdefault(variable, len(numbers)) for variable in variables]

    def plain_op(op: Op) -> list[Any]:
        params = {name: _plain(value) for name, value in op.params.items()}
        graphs = {role: _plain_graph(inner) for role, inner in op.graphs.items()}
        return [op.name, numbered(op.inputs), numbered(op.outputs), params, graphs, op.has_effects]

    body = numbered(graph.inputs), list(map(plain_op, graph.ops)), numbered(graph.outputs)
    return [[(v.shape, _code_of(v.dtype), _plain(v.constant)) for v in numbers], *body]


def _graph_from(plain: list[Any]) -> Graph:
    types, inputs, ops, outputs = plain
    variables = [Var(tuple(shape), np.dtype(code), _value_from(x)) for shape, code, x in types]

    def at(numbers: list[int]) -> list[Var]:
        return [variables[number] for number in numbers]

    def op_from(name: str, ins: Any, outs: Any, params: Any, graphs: Any, has_effects: bool) -> Op:
        params = {key: _value_from(value) for key, value in params.items()}
        graphs = {role: _graph_from(inner) for role, inner in graphs.items()}
        return Op(name, at(ins), at(outs), params, graphs, has_effects)

    return Graph(at(inputs), [op_from(*op) for op in ops], at(outputs))


def _plain(value: Any) -> Any:
    """A value as JSON. Whatever JSON lacks is a list that begins with its kind."""
    kind = type(value)
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in _COLLECTIONS.values():
        return [kind.__name__, *map(_plain, value)]
    if kind is dict:
        return ["dict", *map(_plain, value.items())]
    if isinstance(value, np.dtype):
        return ["dtype", _code_of(value)]
    if kind is np.ndarray:
        return [
            "array",
            value.shape,
            _code_of(value.dtype),
            base64.b64encode(value.tobytes()).decode(),
        ]
    if isinstance(value, np.generic):
        return ["scalar", _plain(np.asarray(value))]
    if kind is jax.ShapeDtypeStruct:
        return ["shaped", value.shape, _code_of(value.dtype)]
    if isinstance(value, enum.Enum):
        return ["member", kind.__module__, kind.__qualname__, value.name]
    if isinstance(value, Pytree):
        return ["pytree", kind.__module__, kind.__qualname__, _plain(vars(value))]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return ["named", kind.__module__, kind.__qualname__, _plain(tuple(value))]
    raise TypeError(f"{kind} is not stored")


def _value_from(plain: Any) -> Any:
    if not isinstance(plain, list):
        return plain
    match plain:
        case [kind, *items] if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(_value_from, items))
        case ["dict", *items]:
            return dict(map(_value_from, items))
        case ["dtype", code]:
            return np.dtype(code)
        case ["array", shape, code, text]:
            return np.frombuffer(base64.b64decode(text), code).reshape(shape)
        case ["scalar", array]:
            return _value_from(array)[()]
        case ["shaped", shape, code]:
            return jax.ShapeDtypeStruct(tuple(shape), np.dtype(code))
        case ["member", module, name, member]:
            return _loaded(module, name, enum.Enum)[member]
        case ["pytree", module, name, fields]:
            tree = object.__new__(_loaded(module, name, Pytree))
            vars(tree).update(_value_from(fields))
            return tree
        case ["named", module, name, items]:
            return tuple.__new__(_loaded(module, name, tuple), _value_from(items))
    raise LookupError(plain[0])


def _loaded(module: str, name: str, base: type) -> Any:
    """Find a class. Nothing that a file names is imported or called."""
    found = vars(sys.modules[module])[name]
    if not (isinstance(found, type) and issubclass(found, base)):
        raise LookupError(name)
    return found


def _code_of(dtype: Any) -> str:
    if not isinstance(dtype, np.dtype) or dtype.kind not in "biufc" or np.dtype(dtype.str) != dtype:
        raise TypeError(f"{dtype} is not stored")
    return str(dtype.str)
