"""A traced function of one run, and its identity.

Two programs are the same if they trace to the same operations and constants. That notices a change
to a closure, a global or an imported helper, and ignores a change to a comment.
"""

import dataclasses
import functools
import itertools
import os
import uuid
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Condition
from types import FunctionType
from typing import Any

import jax
from cachetools import LRUCache, cached

from jaxbandits.backends import stored_traces
from jaxbandits.backends.stored_traces import Stored
from jaxbandits.errors import InputError
from jaxbandits.kernel import cache, constants, frontend, provenance, target
from jaxbandits.kernel.graph import Graph
from jaxbandits.kernel.lanes import varying_variables
from jaxbandits.numerics.tracing import apart, explaining_tracers, is_built_in

_OPAQUE = "opaque-"
"""Begins the digest of a program that calls back into Python, where no change could be seen."""
_OVERRIDDEN = {
    *("jax_enable_x64", "jax_default_matmul_precision", "jax_disable_jit", "jax_default_device"),
    *("jax_compilation_cache_dir", "jax_persistent_cache_min_compile_time_secs"),
}
"""Those of JAX's settings that `_trace` sets for itself, or that cannot change a trace."""


@dataclasses.dataclass
class Trace:
    graph: Graph
    find_jaxpr: Callable[[], Any]

    @functools.cached_property
    def jaxpr(self) -> Any:
        """Only XLA needs it. If just the graph was kept, the program is traced again for it."""
        return self.find_jaxpr()

    def renew(self, newer: "Trace", x64: bool) -> None:
        """Take XLA's part from an equal trace, since this one's code may have changed by now.

        So may a NumPy array that its jaxpr closes over, of which only the graph has a copy.
        """
        self.find_jaxpr = newer.find_jaxpr
        if (jaxpr := vars(self).get("jaxpr")) is not None:
            with jax.enable_x64(x64), jax.disable_jit(False):
                if frontend.convert(jaxpr).digest() != newer.graph.digest():
                    vars(self).pop("jaxpr", None)


@dataclasses.dataclass(frozen=True)
class Program:
    """A traced function, which equals any other with its digest. It can be sent to another process,
    which traces it again and checks that the two agree."""

    function: Callable[..., Any] = dataclasses.field(compare=False)
    inputs: Any = dataclasses.field(compare=False)
    """A tuple of pytrees, whose leaves have only shapes and dtypes."""
    outputs: Any = dataclasses.field(compare=False)
    x64: bool
    digest: str

    @classmethod
    def of(
        cls, function: Callable[..., Any], inputs: Any, x64: bool, **options: Hashable
    ) -> "Program":
        """Trace `function(*inputs, **options)`. With a user's code, it is traced every time."""
        leaves, definition = jax.tree.flatten(inputs)
        types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        changes = provenance.changes()
        is_fixed = is_built_in(definition) and _is_fixed(function, definition, changes)
        make = _program if is_fixed else _program.__wrapped__
        return make(function, definition, types, x64, (changes, _settings()), **options)

    @property
    def trace(self) -> Trace:
        return _trace_of(self)

    @property
    def draws_64_bits(self) -> bool:
        """Whether it draws random numbers that would be others in float32."""
        return any(
            op.params.get("bit_width") == 64
            or (op.name.startswith("random_") and op.outputs[0].dtype == "float64")
            for op in self.trace.graph.walk()
        )

    def outputs_affected_by(self, inputs: Sequence[bool]) -> list[bool]:
        """Say of each leaf of the result whether it may change with the marked input leaves."""
        return _affected(self.trace.graph, tuple(inputs))


@cached(LRUCache(256), condition=Condition())
def _program(
    function: Callable[..., Any], definition: Any, types: Any, x64: bool, _: Any, /, **options: Any
) -> Program:
    inputs = jax.tree.unflatten(definition, [jax.ShapeDtypeStruct(*type_) for type_ in types])
    bound = functools.partial(function, **options)
    traced, outputs, digest = _read_or_trace(bound, inputs, x64)
    program = Program(bound, inputs, outputs, x64, digest)
    _trace_of(program, traced).renew(traced, x64)
    return program


@cached(LRUCache(256), lambda program, known=None: program.digest, condition=Condition())
def _trace_of(program: Program, known: Trace | None = None) -> Trace:
    if known is not None:
        return known
    traced, _, digest = _read_or_trace(program.function, program.inputs, program.x64)
    _check_agreement(digest, program.digest)
    return traced


def _read_or_trace(function: Any, inputs: Any, x64: bool) -> tuple[Trace, Any, str]:
    """Return the trace, the outputs and the digest. Built-in code's are kept on disk."""
    leaves, definition = jax.tree.flatten(inputs)
    code = _code_digest(function.func, definition, function.keywords)
    name = None
    if code is not None and isinstance(function.func, FunctionType):  # a method has its object too
        name = _name_on_disk(code, [(leaf.shape, leaf.dtype) for leaf in leaves], x64)
    trace = functools.partial(_trace, function, inputs, x64, is_fixed=code is not None)

    stored = stored_traces.read(name) if name else None
    if stored is None:
        jaxpr, stored = trace()
        if not constants.large(stored.graph):  # or the jaxpr may hold another copy of each
            if name and not stored.digest.startswith(_OPAQUE):
                stored_traces.write(name, stored)
            return Trace(stored.graph, lambda: jaxpr), stored.outputs, stored.digest

    def traced_again() -> Any:
        jaxpr, again = trace()
        _check_agreement(again.digest, stored.digest)
        return jaxpr

    return Trace(stored.graph, traced_again), stored.outputs, stored.digest


def _trace(function: Any, inputs: Any, x64: bool, is_fixed: bool) -> tuple[Any, Stored]:
    with (
        apart(provenance.changes() if is_fixed else object()),
        jax.enable_x64(x64),
        jax.default_matmul_precision("highest"),  # or a GPU multiplies in TF32
        jax.disable_jit(False),
        explaining_tracers(),
    ):
        jaxpr, outputs = jax.make_jaxpr(lambda *a: function(*a), return_shape=True)(*inputs)
        outputs = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype), outputs)
        graph = frontend.convert(jaxpr)
        return jaxpr, Stored(graph, outputs, _digest(graph))


def _check_agreement(digest: str, expected: str) -> None:
    if digest != expected and not expected.startswith(_OPAQUE):
        raise InputError(
            "a worker traced another program than the run was started with. Give every worker "
            "the same code for your own classes, and keep that code free of side effects"
        )


@functools.lru_cache(maxsize=256)
def _is_fixed(function: Any, definition: Any, changes: int) -> bool:
    return _code_digest(function, definition, {}) is not None


def _code_digest(function: Any, definition: Any, options: dict[str, Any]) -> str | None:
    """Digest all the code behind a trace and its graph, or return None if any is a user's."""

    def nodes(tree: Any) -> Any:
        return tree.node_data(), *map(nodes, tree.children())

    if not is_built_in(definition):
        return None
    function = getattr(function, "__func__", function)
    return provenance.digest(function, nodes(definition), *options.items(), frontend.convert)


def _name_on_disk(code: str, types: Any, x64: bool) -> str | None:
    """None within a context that changes a setting, since a worker thread could not trace it."""
    with ThreadPoolExecutor(1) as thread:
        if (settings := thread.submit(_settings).result()) != _settings():
            return None
    # Some constants are computed while tracing, by XLA.
    machine = target.host(), jax.default_backend(), os.environ.get("XLA_FLAGS")
    return cache.name_of(code, repr((types, x64, machine)), settings)


def _settings() -> str:
    """JAX's settings in this thread."""
    return repr([item for item in jax.config.values.items() if item[0] not in _OVERRIDDEN])


def _digest(graph: Graph) -> str:
    if any("callback" in op.name or " at 0x" in str(op.params) for op in graph.walk()):
        return _OPAQUE + uuid.uuid4().hex
    return graph.digest()


@functools.lru_cache(maxsize=1024)
def _affected(graph: Graph, marked: tuple[bool, ...]) -> list[bool]:
    affected = varying_variables(graph, itertools.compress(graph.inputs, marked))
    return [output in affected for output in graph.outputs]
