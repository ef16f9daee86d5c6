"""Walking a graph: applying each operation's rule, and managing the memory of its arrays."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

from jaxbandits.kernel.arrays import Array, Buffer, Registers, flat, is_tiny, masked
from jaxbandits.kernel.fusion import worth_storing
from jaxbandits.kernel.graph import Graph, Var
from jaxbandits.kernel.ir import Value
from jaxbandits.kernel.memory import Memory
from jaxbandits.kernel.triangles import Triangles

Rule: TypeAlias = Callable[..., Array | Sequence[Array]]
"""Takes the emitter, the operation and its operands as arrays, and returns its results."""
R = TypeVar("R", bound=Rule)

RULES: dict[str, Rule] = {}

_DEEPEST = 40
"""A longer chain of fused operations is cut, since writing its code recurses along it."""


def rule(*names: str) -> Callable[[R], R]:
    """Register the rule for the operations with these names."""

    def register(function: R) -> R:
        RULES.update(dict.fromkeys(names, function))
        return function

    return register


@dataclasses.dataclass
class _Frame:
    """The state of one graph's evaluation."""

    lent: frozenset[Buffer] = frozenset()
    """Buffers of an enclosing loop or branch that this graph may overwrite."""
    owned: dict[Buffer, None] = dataclasses.field(default_factory=dict)
    """Its own buffers, in the order of their making. Small ones are never reused or listed."""
    live: dict[Var, Array] = dataclasses.field(default_factory=dict)
    """The variables that later operations will read."""
    reread: set[Var] = dataclasses.field(default_factory=set)
    """The variables that are worth storing."""
    homes: dict[Var, Buffer] = dataclasses.field(default_factory=dict)
    """Where an enclosing loop keeps each large result for its next iteration."""


class Emitter:
    """Writes the code of graphs into a function."""

    def __init__(
        self,
        graph: Graph,
        memory: Memory,
        varying: set[Var],
        triangles: Triangles,
        count_step: Callable[[], None],
    ) -> None:
        self.code, self.varying, self.triangles = memory.code, varying, triangles
        self.count_step = count_step
        self.reads_float_bits = any(
            op.name == "bitcast_convert_type" and op.inputs[0].dtype.kind == "f"
            for op in graph.walk()
        )
        """Whether the sign of a NaN can show, as it does in `top_k` and `signbit`."""
        self.mask: Value | None = None
        """The lanes whose results will be kept, in a loop or branch that not all of them take."""
        self.outside: dict[int, Buffer] = {}
        """Where the constants lie that are not part of the code, by the `id` of their arrays."""
        self._memory, self._frame = memory, _Frame()

    @contextmanager
    def frame(self, lent: Sequence[Buffer] = (), mask: Value | None = None) -> Iterator[None]:
        """A scope in which to `run` a nested graph and use its results. The buffers that are `lent`
        may be overwritten, but keep their values in the lanes outside `mask`."""
        outer = self._frame, self.mask
        self._frame, self.mask = _Frame(frozenset(lent)), self.mask if mask is None else mask
        with masked(lent, mask):
            yield
        self._frame.live.clear()
        self._release_unread()
        self._frame, self.mask = outer

    def run(
        self, graph: Graph, arguments: Sequence[Array], homes: Sequence[Buffer] = ()
    ) -> list[Array]:
        """Write the code of a graph, within a `frame` of its own. Its first results may be written
        straight to their `homes`, which must have been lent."""
        live, self._frame.reread = self._frame.live, worth_storing(graph)
        self._frame.homes = {
            variable: home
            for variable, home in zip(graph.outputs, homes, strict=False)
            if not self.code.is_small(variable.shape) and home.varying == (variable in self.varying)
        }
        uses = Counter(graph.outputs + [variable for op in graph.ops for variable in op.inputs])

        def define(variables: Sequence[Var], arrays: Sequence[Array]) -> None:
            for variable, array in zip(variables, arrays, strict=True):
                if uses[variable]:
                    live[variable] = self._kept(array, variable)

        def consume(variable: Var) -> Array:
            if variable.constant is not None:
                return self._constant(variable)
            uses[variable] -= 1
            return live[variable] if uses[variable] else live.pop(variable)

        define(graph.inputs, arguments)
        for op in graph.ops:
            for variable in op.inputs:
                if self._is_homeless(variable) and self.is_reread(variable):
                    self._bring_home(variable)
            operands = [consume(variable) for variable in op.inputs]
            if op in self.triangles.idle:
                results: Array | Sequence[Array] = operands[self.triangles.idle[op]]
            elif any(output.size for output in op.outputs):
                results = RULES[op.name](self, op, *operands)
            else:
                results = [self.zeros(output) for output in op.outputs]
            define(op.outputs, [results] if isinstance(results, Array) else results)
            self._release_unread()
        return [consume(variable) for variable in graph.outputs]

    def apply(self, graph: Graph, values: Sequence[Value]) -> list[Value]:
        """Evaluate a graph of scalars."""
        with self.frame():
            results = self.run(graph, [Array.filled((), x) for x in values])
            return [result.at() for result in results]

    def zeros(self, variable: Var) -> Array:
        return Array.filled(variable.shape, self.code.constant(0, variable.dtype))

    def buffer(self, variable: Var) -> Buffer:
        """New memory for the elements of `variable`."""
        buffer = self._memory.allocate(variable, variable in self.varying)
        if self._memory.is_reusable(buffer):
            self._frame.owned[buffer] = None
        return buffer

    def copy(self, array: Array, variable: Var) -> Buffer:
        buffer = self.buffer(variable)
        array.copy_to(buffer)
        return buffer

    def stored(self, array: Array, variable: Var) -> Array:
        """The same values, computed now. `variable` has their shape and type."""
        if not array.size:
            return self.zeros(variable)
        if isinstance(array.storage, Registers):
            return array
        if self.code.is_small(array.shape):
            return array.in_registers().read_above(array.is_read_above)
        copy = Array.stored(self.code, array.shape, self.copy(array, variable))
        return copy.read_above(array.is_read_above)

    def is_reread(self, variable: Var) -> bool:
        """Whether a variable of the graph that is being written is worth storing."""
        return variable in self._frame.reread

    def writable(self, array: Array, variable: Var, others: Iterable[Array]) -> Buffer:
        """A buffer for `variable` that starts as `array`, and that the caller may overwrite.

        It is the array's own buffer if nothing else needs that, neither a later operation nor the
        `others` that the caller has yet to read. An update in a loop then costs no copy.
        """
        buffer, frame = array.storage, self._frame
        if (
            not isinstance(buffer, Buffer)
            or not (buffer in frame.owned or buffer in frame.lent)
            or buffer.varying != (variable in self.varying)
            or any(buffer in other.reads for other in others)
        ):
            return self.copy(array, variable)
        readers = {name: array for name, array in frame.live.items() if buffer in array.reads}
        if sum(reader.size for reader in readers.values()) >= array.size:
            return self.copy(array, variable)
        frame.live.update({name: self.stored(array, name) for name, array in readers.items()})
        return buffer

    def _kept(self, array: Array, variable: Var) -> Array:
        """The array as later operations will find it, which is stored if that is the cheaper."""
        array = array.read_above(self.triangles.is_read_above(variable))
        if variable in self.triangles.masks:
            array = dataclasses.replace(array, is_free=True)
        is_needed = self.is_reread(variable) and variable not in self._frame.homes
        is_stored = (is_needed and not array.is_free) or is_tiny(array.shape)
        return self.stored(array, variable) if is_stored or array.depth > _DEEPEST else array

    def _is_homeless(self, variable: Var) -> bool:
        """Whether it is a large result of a loop's body that has yet to be computed."""
        array = self._frame.live.get(variable) if variable in self._frame.homes else None
        return array is not None and not array.is_free

    def _bring_home(self, needed: Var) -> None:
        """Compute a result now, in one pass with the others of its shape, which tend to read the
        same state. Each replaces its old value, unless something still needs that."""
        live, homes = self._frame.live, self._frame.homes
        group = {v: live[v] for v in homes if v.shape == needed.shape and self._is_homeless(v)}
        kept = {
            b for v, array in live.items() for b in (array.shuffles if v in group else array.reads)
        }
        buffers = [self.buffer(v) if homes[v] in kept else homes[v] for v in group]
        is_whole = any(array.is_read_above for array in group.values())
        for index in self.code.indices(needed.shape, lower=not is_whole):
            values = [array.at(*index) for array in group.values()]
            for buffer, value in zip(buffers, values, strict=True):
                buffer.store(value, flat(index, needed.shape))
        for (variable, array), buffer in zip(group.items(), buffers, strict=True):
            stored = Array.stored(self.code, needed.shape, buffer)
            live[variable] = stored.read_above(array.is_read_above)

    def _release_unread(self) -> None:
        frame = self._frame
        if frame.owned:
            read = frozenset[Buffer]().union(*(array.reads for array in frame.live.values()))
            for buffer in [buffer for buffer in frame.owned if buffer not in read]:
                del frame.owned[buffer]
                self._memory.release(buffer)

    def _constant(self, variable: Var) -> Array:
        code, values = self.code, variable.constant
        assert values is not None
        if id(values) in self.outside:
            return Array.stored(code, values.shape, self.outside[id(values)])
        raw = values.tobytes()
        if not raw:
            return self.zeros(variable)
        if raw == raw[: values.itemsize] * values.size:
            return Array.filled(values.shape, code.constant(values.flat[0], values.dtype))
        name, text = code.fresh("@constant"), "\\" + raw.hex("\\")
        code.definitions[name] = f'{name} = private constant [{len(raw)} x i8] c"{text}", align 8'
        return Array.stored(code, values.shape, Buffer(code, name, values.dtype, False))
