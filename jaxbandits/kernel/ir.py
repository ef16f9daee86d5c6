"""Writing LLVM's intermediate representation as text, with Python's operators and loops.

A `Value` is a number in a register. If it varies, the register is a vector with one number for
each lane. Floating-point arithmetic is never reordered or contracted, so a run's result does not
depend on how many lanes there are.
"""

import dataclasses
import itertools
import math
import struct
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from jaxbandits.kernel.graph import DType, Shape

UNROLL = 4
"""A loop of at most this many iterations is spelt out on every processor."""

_LONG_WORK = 2**20
"""A nest of loops is long if its innermost have this many iterations in all."""
_UNKNOWN_ITERATIONS = 2**10
"""What a loop counts for if its length is not known while compiling."""

BOOL, INDEX = np.dtype(bool), np.dtype(np.int32)
TYPES = {BOOL: "i1", np.dtype(np.float32): "float", np.dtype(np.float64): "double"} | {
    np.dtype(f"{kind}{size}"): f"i{8 * size}" for kind in "iu" for size in (1, 2, 4, 8)
}

Operand: TypeAlias = "Value | float"


def _instruction(
    integer: str, floating: str = "", unsigned: str = ""
) -> Callable[["Value", Operand], "Value"]:
    """Make the method for a binary operator, from LLVM's instruction for each kind of number."""

    def method(self: "Value", other: Operand) -> "Value":
        name = {"f": floating, "i": integer}.get(self.dtype.kind, unsigned or integer)
        if isinstance(other, int) and (name, other) in (("add", 0), ("mul", 1)):
            return self
        a, b = self.code.alike(self, other)
        dtype = BOOL if "cmp" in name else a.dtype
        return self.code.compute(f"{name} {a}, {b.name}", dtype, a.varying)

    return method


class Value:
    """Its operators are LLVM's, so a division by zero or an overlong shift must be ruled out."""

    __slots__ = ("code", "dtype", "name", "varying")

    def __init__(self, code: "Code", name: str, dtype: DType, varying: bool) -> None:
        self.code, self.name, self.dtype, self.varying = code, name, dtype, varying

    __add__ = __radd__ = _instruction("add", "fadd")
    __sub__ = _instruction("sub", "fsub")
    __mul__ = __rmul__ = _instruction("mul", "fmul")
    __truediv__ = _instruction("sdiv", "fdiv", "udiv")
    __mod__ = _instruction("srem", "frem", "urem")
    __and__ = _instruction("and")
    __or__ = _instruction("or")
    __xor__ = _instruction("xor")
    __lshift__ = _instruction("shl")
    __rshift__ = _instruction("ashr", unsigned="lshr")
    __lt__ = _instruction("icmp slt", "fcmp olt", "icmp ult")
    __le__ = _instruction("icmp sle", "fcmp ole", "icmp ule")
    __gt__ = _instruction("icmp sgt", "fcmp ogt", "icmp ugt")
    __ge__ = _instruction("icmp sge", "fcmp oge", "icmp uge")
    equals = _instruction("icmp eq", "fcmp oeq")
    differs = _instruction("icmp ne", "fcmp une")

    def __rsub__(self, other: float) -> "Value":
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> "Value":
        return self.like(other) / self

    def __neg__(self) -> "Value":
        if self.dtype.kind == "f":
            return self.code.compute(f"fneg {self}", self.dtype, self.varying)
        return 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def type(self) -> str:
        return self.code.type(self.dtype, self.varying)

    def like(self, number: float) -> "Value":
        """A constant of the same dtype."""
        return self.code.constant(number, self.dtype)

    def cast(self, instruction: str, dtype: DTypeLike) -> "Value":
        dtype = np.dtype(dtype)
        if TYPES[dtype] == TYPES[self.dtype]:
            return Value(self.code, self.name, dtype, self.varying)
        target = self.code.type(dtype, self.varying)
        return self.code.compute(f"{instruction} {self} to {target}", dtype, self.varying)

    def resized(self, dtype: DTypeLike) -> "Value":
        """An integer or a boolean as another integer, wrapping around if it does not fit."""
        if self.dtype != BOOL and np.dtype(dtype).itemsize < self.dtype.itemsize:
            return self.cast("trunc", dtype)
        return self.cast("sext" if self.dtype.kind == "i" else "zext", dtype)

    def where(self, yes: Operand, no: Operand) -> "Value":
        """Select by this boolean. At least one of the two must be a `Value`."""
        yes, no = self.code.alike(yes, no, varying=self.varying)
        return self.code.compute(f"select {self}, {yes}, {no}", yes.dtype, yes.varying)

    def any(self) -> "Value":
        """Whether this boolean holds in some lane."""
        if not self.varying:
            return self
        bits = f"i{self.code.lanes}"
        packed = self.code.compute(f"bitcast {self} to {bits}", INDEX, False)
        return self.code.compute(f"icmp ne {bits} {packed.name}, 0", BOOL, False)


Position: TypeAlias = Value | int
Index: TypeAlias = tuple[Position, ...]


@dataclasses.dataclass(frozen=True)
class Processor:
    """What the code has to know of a processor. No finite result depends on it."""

    registers: int = 16
    register_bytes: int = 32
    order: int = UNROLL
    """The order of the largest matrix that is kept in registers."""
    is_in_order: bool = False
    """Whether it starts instructions one by one, so that each costs a turn. A CPU looks ahead."""


class Code:
    """The body of one LLVM function."""

    def __init__(
        self, lanes: int, processor: Processor, definitions: dict[str, str] | None = None
    ) -> None:
        self.lanes, self.processor = lanes, processor
        self.definitions = {} if definitions is None else definitions
        """The module's other functions and its constants, by name."""
        self.on_iteration: Callable[[], None] = lambda: None
        """Writes what ends an iteration of a long nest of loops."""
        self._allocations: list[str] = []
        self._lines: list[str | list[str]] = []
        self._numbers = itertools.count()
        self._work = 0
        """About how many iterations the loops have that were written so far in this one."""
        self._known: dict[Hashable, Value] = {}
        """What has been computed on every path to this point."""

    def function(self, header: str) -> str:
        lines = (line if isinstance(line, str) else "\n".join(line) for line in self._lines)
        return "\n".join([f"define {header} {{", *self._allocations, *lines, "}"])

    def is_small(self, shape: Shape) -> bool:
        """Whether an array of this shape is stored in registers, if it is stored at all."""
        order = self.processor.order
        return math.prod(shape) <= order**2 and all(size <= order for size in shape)

    def span(self, dtype: DType, varying: bool) -> int:
        """The number of registers that a value takes."""
        nbytes = dtype.itemsize * (self.lanes if varying else 1)
        return math.ceil(nbytes / self.processor.register_bytes)

    def fresh(self, prefix: str = "%v") -> str:
        return f"{prefix}{next(self._numbers)}"

    def write(self, line: str | list[str]) -> None:
        """Add a line, or a list to which lines may be added later."""
        self._lines.append(line)

    @contextmanager
    def writing_to(self, lines: list[str]) -> Iterator[None]:
        """Go back to a list that was written earlier."""
        outer, self._lines, self._known = (self._lines, self._known), lines, {}  # type: ignore[assignment]
        yield
        self._lines, self._known = outer

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        if key not in self._known:
            self._known[key] = make()
        return self._known[key]

    def assign(self, instruction: str) -> str:
        """Write an instruction, and return the name of its result."""
        name = self.fresh()
        self.write(f"{name} = {instruction}")
        return name

    def execute(self, instruction: str, dtype: DType, varying: bool) -> Value:
        return Value(self, self.assign(instruction), dtype, varying)

    def compute(self, instruction: str, dtype: DType, varying: bool) -> Value:
        """Like `execute`, for an instruction that always gives the same result."""
        return self.once((instruction, dtype), lambda: self.execute(instruction, dtype, varying))

    def allocate(self, type_: str, count: int = 1) -> str:
        name, alignment = self.fresh("%m"), 64 if self.lanes > 1 else 8
        self._allocations.append(f"{name} = alloca [{count} x {type_}], align {alignment}")
        return name

    def type(self, dtype: DType, varying: bool) -> str:
        return f"<{self.lanes} x {TYPES[dtype]}>" if varying else TYPES[dtype]

    def constant(self, number: Any, dtype: DTypeLike) -> Value:
        dtype = np.dtype(dtype)
        if dtype.kind == "f":  # LLVM spells both float types with the bits of a double
            text = "0x" + struct.pack(">d", dtype.type(number)).hex()
        else:
            text = str(bool(number)).lower() if dtype == BOOL else str(int(number))
        return Value(self, text, dtype, False)

    @property
    def lane_numbers(self) -> Value:
        numbers = ", ".join(f"i32 {lane}" for lane in range(self.lanes))
        return Value(self, f"<{numbers}>", INDEX, True)

    def position(self, position: Position) -> Value:
        return position if isinstance(position, Value) else self.constant(position, INDEX)

    def alike(self, *operands: Operand, varying: bool = False) -> list[Value]:
        """The operands as values of one type: vectors if any of them is."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        varying = varying or any(value.varying for value in values)
        values = [x if isinstance(x, Value) else values[0].like(x) for x in operands]
        return [self._splat(value) if varying and not value.varying else value for value in values]

    def _splat(self, value: Value) -> Value:
        if not value.name.startswith("%"):
            return Value(self, f"splat ({value})", value.dtype, True)
        vector = self.type(value.dtype, True)
        first = self.compute(f"insertelement {vector} poison, {value}, i32 0", value.dtype, True)
        shuffle = f"shufflevector {first}, {vector} poison, <{self.lanes} x i32> zeroinitializer"
        return self.compute(shuffle, value.dtype, True)

    def suffix(self, value: Value) -> str:
        """How the name of an intrinsic spells the type of `value`."""
        scalar = f"{'f' if value.dtype.kind == 'f' else 'i'}{8 * value.dtype.itemsize}"
        return f"v{self.lanes}{scalar}" if value.varying else scalar

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """Call one of LLVM's own functions, whose operands and result have one type."""
        values = self.alike(*operands)
        return self.call(f"@llvm.{name}.{self.suffix(values[0])}", values)

    def call(self, name: str, values: Sequence[Value]) -> Value:
        """Call a function without side effects, whose operands and result have one type."""
        first, types = values[0], ", ".join(value.type for value in values)
        declaration = f"declare {first.type} {name}({types}) memory(none) nounwind willreturn"
        self.definitions.setdefault(name, declaration)
        call = f"call {first.type} {name}({', '.join(map(str, values))})"
        return self.compute(call, first.dtype, first.varying)

    def outlined(self, label: str, function: Callable[..., Value], *operands: Value) -> Value:
        """Call `function`, which is compiled once and not at each of its uses."""
        values = self.alike(*operands)
        name = f"@{label}.{self.suffix(values[0])}"
        if name not in self.definitions:
            code = Code(self.lanes, self.processor, self.definitions)
            arguments = [Value(code, code.fresh(), value.dtype, value.varying) for value in values]
            code.write(f"ret {function(*arguments)}")
            header = f"internal {values[0].type} {name}({', '.join(map(str, arguments))})"
            self.definitions[name] = code.function(f"{header} noinline nounwind willreturn")
        return self.call(name, values)

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """What is written in this block runs only if a boolean that does not vary holds."""
        then, after, known = self.fresh("then"), self.fresh("after"), self._known
        self.write(f"br {condition}, label %{then}, label %{after}\n{then}:")
        self._known = dict(known)
        yield
        self._known = known
        self.write(f"br label %{after}\n{after}:")

    @contextmanager
    def repeat(self, test: Callable[[], Value]) -> Iterator[None]:
        """What is written in this block runs for as long as `test` gives true."""
        head = self._label()
        with self.when(test()):
            with self._iterations(_UNKNOWN_ITERATIONS):
                yield
            self.write(f"br label %{head}{self._loop_hints()}\n{self.fresh('unreachable')}:")

    def loop(self, start: Position, stop: Position, step: int = 1) -> Iterator[Value]:
        """Yield a counter once. What is written meanwhile runs for each value of the range.

        The test comes last, as LLVM wants it, which saves it a good part of its time.
        """
        cell, first = self.allocate("i32"), self.position(start)
        runs = isinstance(start, int) and isinstance(stop, int) and start < stop
        self.write(f"store {first}, ptr {cell}")
        with nullcontext() if runs else self.when(first < stop):
            head, after, known = self._label(), self.fresh("after"), dict(self._known)
            counter = self.execute(f"load i32, ptr {cell}", INDEX, False)
            with self._iterations(stop // step if isinstance(stop, int) else _UNKNOWN_ITERATIONS):
                yield counter
            following = self.execute(f"add nsw {counter}, {step}", INDEX, False)
            self.write(f"store {following}, ptr {cell}")
            self.write(f"br {following < stop}, label %{head}, label %{after}{self._loop_hints()}")
            self.write(f"{after}:")
            self._known = known

    def _label(self) -> str:
        label = self.fresh("loop")
        self.write(f"br label %{label}\n{label}:")
        return label

    @contextmanager
    def _iterations(self, count: int) -> Iterator[None]:
        """The body of a loop of about `count` iterations."""
        before, self._work = self._work, 0
        yield
        if self._work * count >= _LONG_WORK:
            self.on_iteration()
        self._work = before + max(self._work, 1) * count

    def _loop_hints(self) -> str:
        """On a GPU, unrolling a loop further or hoisting its loads would cost scarce registers."""
        if not self.processor.is_in_order:
            return ""
        hints = '!{!"llvm.loop.unroll.disable"}, !{!"llvm.licm.disable"}'
        self.definitions["!0"] = f"!0 = distinct !{{!0, {hints}}}"
        return ", !llvm.loop !0"

    def range(self, start: Position, stop: Position, step: int = 1) -> Iterator[Position]:
        """Like `loop`, but a short range is unrolled."""
        most = self.processor.order * step
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= most:
            return iter(range(start, stop, step))
        return self.loop(start, stop, step)

    def groups(self, count: int, size: int) -> Iterator[Sequence[Position]]:
        """Loop over a range in groups of `size`, and then give the rest."""
        whole = count - count % size if count > size else 0
        for first in self.loop(0, whole, size) if whole else []:
            yield [first + offset for offset in range(size)]
        if whole < count:
            yield range(whole, count)

    def indices(self, shape: Shape, lower: bool = False) -> Iterator[Index]:
        """Loop over every index of `shape`, or only over those of the `lower` triangles. No more
        iterations are unrolled than a small matrix has elements."""
        if not shape:
            yield ()
            return
        is_short = shape[0] == 1 or math.prod(shape) <= self.processor.order**2
        for first in (self.range if is_short else self.loop)(0, shape[0]):
            if lower and len(shape) == 2:
                yield from ((first, column) for column in self.range(0, first + 1))
            else:
                yield from ((first, *rest) for rest in self.indices(shape[1:], lower))
