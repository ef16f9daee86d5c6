"""Arrays as functions from an index to the code that gives that element, and their storage.

An array that is not stored costs nothing until it is read, so chains of operations fuse into the
loop that consumes them. In memory, the lanes of an element lie side by side.
"""

import dataclasses
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from jaxbandits.kernel.graph import DType, Shape
from jaxbandits.kernel.ir import BOOL, INDEX, TYPES, UNROLL, Code, Index, Position, Value

T = TypeVar("T")

_BYTE = np.dtype(np.uint8)


def is_tiny(shape: Shape) -> bool:
    """Whether an array of this shape is computed at once, in registers, on every processor."""
    return math.prod(shape) <= UNROLL**2 and all(size <= UNROLL for size in shape)


def flat(index: Index, shape: Shape) -> Position:
    """The position of an element in row-major order. It cannot overflow, and LLVM is told so."""

    def exact(name: str, a: Position, b: Position) -> Position:
        if isinstance(a, int):
            if isinstance(b, int):
                return a + b if name == "add" else a * b
            a, b = b, a
        assert isinstance(a, Value)
        if b == {"add": 0, "mul": 1}[name]:
            return a
        a, b = a.code.alike(a, b)
        return a.code.compute(f"{name} nsw {a}, {b.name}", INDEX, a.varying)

    position: Position = 0
    for coordinate, size in zip(index, shape, strict=True):
        position = exact("add", exact("mul", position, size), coordinate)
    return position


@dataclasses.dataclass(frozen=True, eq=False)
class Buffer:
    """Memory for some elements. A boolean takes a byte, as in NumPy."""

    code: Code
    pointer: str
    dtype: DType
    varying: bool
    pitch: int = 1
    """The distance from one element to the next. Those of other threads lie in between."""
    tag: str = ""
    """Metadata for its loads and stores, which tells LLVM that it overlaps no other buffer."""
    masks: list[Value] = dataclasses.field(default_factory=list)
    """Of the loops and branches that have it on loan. A store changes only the last one's lanes."""

    @classmethod
    def on_stack(cls, code: Code, size: int, dtype: DType, varying: bool) -> "Buffer":
        type_ = code.type(_BYTE if dtype == BOOL else dtype, varying)
        return cls(code, code.allocate(type_, size), dtype, varying)

    @classmethod
    def holding(cls, value: Value, varying: bool = False) -> "Buffer":
        """A variable that starts as `value`, and that LLVM will keep in a register."""
        cell = cls.on_stack(value.code, 1, value.dtype, varying or value.varying)
        cell.store(value)
        return cell

    def load(self, position: Position = 0) -> Value:
        code, dtype = self.code, self._stored_dtype
        if isinstance(position, Value) and position.varying:
            nothing = Value(code, "poison", dtype, True)
            arguments = f"{self._addresses(position)}, {self._all_lanes}, {nothing}"
            name = f"@llvm.masked.gather.{code.suffix(nothing)}.v{code.lanes}p0"
            value = code.execute(f"call {nothing.type} {name}({arguments})", dtype, True)
        else:
            load = f"load {code.type(dtype, self.varying)}, {self._address(position)}"
            value = code.execute(load, dtype, self.varying)
        return value.differs(0) if self.dtype == BOOL else value

    def store(self, value: Value, position: Position = 0) -> None:
        scatters = isinstance(position, Value) and position.varying
        assert self.varying or scatters or not value.varying, "lane analysis missed a value"
        if self.masks and not scatters:
            value = self.masks[-1].where(value, self.load(position))
        value = value.resized(_BYTE) if self.dtype == BOOL else value
        (value,) = self.code.alike(value, varying=self.varying or scatters)
        if isinstance(position, Value) and position.varying:
            name = f"@llvm.masked.scatter.{self.code.suffix(value)}.v{self.code.lanes}p0"
            addresses, lanes = self._addresses(position), (self.masks or [self._all_lanes])[-1]
            self.code.write(f"call void {name}({value}, {addresses}, {lanes})")
        else:
            self.code.write(f"store {value}, {self._address(position)}")

    @property
    def _stored_dtype(self) -> DType:
        return _BYTE if self.dtype == BOOL else self.dtype

    @property
    def _all_lanes(self) -> Value:
        return Value(self.code, "splat (i1 true)", BOOL, True)

    def _address(self, position: Position) -> str:
        pointer, type_ = self.pointer, self.code.type(self._stored_dtype, self.varying)
        if position != 0:
            type_ = type_ if self.pitch == 1 else f"[{self.pitch} x {type_}]"
            step = f"getelementptr inbounds {type_}, ptr {pointer}, {self.code.position(position)}"
            pointer = self.code.compute(step, INDEX, False).name
        return f"ptr {pointer}, align {self.dtype.itemsize}{self.tag}"

    def _addresses(self, position: Value) -> str:
        """The address of each lane's own element."""
        code = self.code
        if self.varying:
            position = position * code.lanes + code.lane_numbers
        step = f"getelementptr {TYPES[self._stored_dtype]}, ptr {self.pointer}, {position}"
        pointers = code.compute(step, INDEX, True).name
        return f"<{code.lanes} x ptr> align {self.dtype.itemsize} {pointers}"


@contextmanager
def masked(buffers: Sequence[Buffer], mask: Value | None) -> Iterator[None]:
    """Within this block, stores to the buffers change only the lanes of `mask`, if there is one."""
    masks = [] if mask is None else [mask]
    for buffer in buffers:
        buffer.masks.extend(masks)
    yield
    for buffer in buffers if masks else []:
        buffer.masks.pop()


class Registers:
    """The elements of a small array. They go to the stack only if a computed index reads them, and
    on a GPU, whose stack is slow, only if they are too many to choose among."""

    def __init__(self, code: Code, values: Sequence[Value]) -> None:
        self._code, self._values = code, values
        self._spilled: Buffer | None = None
        self._stores: list[str] = []
        code.write(self._stores)

    def load(self, position: Position) -> Value:
        if isinstance(position, int) or len(self._values) == 1:
            return self._values[position if isinstance(position, int) else 0]
        if self._code.processor.is_in_order and len(self._values) <= UNROLL**2:
            chosen = self._values[0]
            for place, value in enumerate(self._values[1:], 1):
                chosen = position.equals(place).where(value, chosen)
            return chosen
        if self._spilled is None:
            varying, dtype = any(value.varying for value in self._values), self._values[0].dtype
            self._spilled = Buffer.on_stack(self._code, len(self._values), dtype, varying)
            with self._code.writing_to(self._stores):
                for place, value in enumerate(self._values):
                    self._spilled.store(value, place)
        return self._spilled.load(position)


@dataclasses.dataclass(frozen=True, eq=False)
class Array:
    """A value of the program. It never changes, though a buffer is reused once nothing reads it."""

    code: Code
    shape: Shape
    element: Callable[[Index], Value]
    """Writes the code for one element. The index must be within the shape."""
    storage: Buffer | Registers | None = None
    """What holds exactly these elements, if anything does."""
    is_free: bool = False
    """Whether reading an element takes no arithmetic, so that storing it would gain nothing."""
    reads: frozenset[Buffer] = frozenset()
    """The buffers on which its elements depend."""
    shuffles: frozenset[Buffer] = frozenset()
    """The buffers that an element may read at another position than its own."""
    depth: int = 0
    """The length of the longest chain of arrays through which an element is computed."""
    is_random: bool = False
    """Whether each element takes a hash of its own."""
    roots: tuple["Array", ...] = ()
    """The square roots, of its own shape, that each of its elements has to wait for."""
    is_read_above: bool = True
    """If not, a copy leaves out the elements above the diagonal."""

    @classmethod
    def stored(cls, code: Code, shape: Shape, storage: Buffer | Registers) -> "Array":
        reads = frozenset([storage] if isinstance(storage, Buffer) else [])
        return cls(code, shape, lambda i: storage.load(flat(i, shape)), storage, True, reads)

    @classmethod
    def filled(cls, shape: Shape, value: Value) -> "Array":
        return cls(value.code, shape, lambda index: value, is_free=True)

    @classmethod
    def derived(
        cls, shape: Shape, element: Callable[[Index], Value], *sources: "Array", free: bool = False
    ) -> "Array":
        """An array whose elements read any elements of `sources`."""
        reads = frozenset[Buffer]().union(*(source.reads for source in sources))
        depth = 1 + max(source.depth for source in sources)
        return cls(sources[0].code, shape, element, None, free, reads, reads, depth)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def at(self, *index: Position) -> Value:
        return self.code.once(self._key(index), lambda: self.element(index))

    def supply(self, value: Value, *index: Position) -> None:
        """Give an element that was computed elsewhere, for `at` to find."""
        self.code.once(self._key(index), lambda: value)

    def _key(self, index: Index) -> Hashable:
        return self, *(
            position if isinstance(position, int) else position.name for position in index
        )

    def view(self, shape: Shape, source: Callable[[Index], Sequence[Position]]) -> "Array":
        """The array whose element at each index is this one's at `source(index)`."""
        return Array.derived(shape, lambda i: self.at(*source(i)), self, free=self.is_free)

    def read_above(self, is_read: bool) -> "Array":
        is_same = is_read == self.is_read_above
        return self if is_same else dataclasses.replace(self, is_read_above=is_read)

    def in_registers(self) -> "Array":
        values = [self.at(*index) for index in np.ndindex(self.shape)]
        return Array.stored(self.code, self.shape, Registers(self.code, values))

    def copy_to(self, buffer: Buffer) -> None:
        code = self.code
        if self.is_random and not buffer.varying and self.shape == (self.size,) and code.lanes > 1:
            # No lane has draws of its own here, so the lanes can share out the elements.
            for first in code.loop(0, self.size, code.lanes):
                positions = code.intrinsic("smin", first + code.lane_numbers, self.size - 1)
                buffer.store(self.at(positions), positions)
            return
        for index in code.indices(self.shape, lower=not self.is_read_above):
            buffer.store(self.at(*index), flat(index, self.shape))


def fold(
    indices: Iterable[T],
    first: Sequence[Value],
    varying: bool,
    step: Callable[[T, list[Value]], Sequence[Value]],
) -> list[Value]:
    """Carry some values through a loop, as `functools.reduce` does."""
    cells = [Buffer.holding(value, varying) for value in first]
    for index in indices:
        for cell, value in zip(cells, step(index, [cell.load() for cell in cells]), strict=True):
            cell.store(value)
    return [cell.load() for cell in cells]
