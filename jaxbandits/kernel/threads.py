"""From a graph to an LLVM module, whose function `@thread` computes one run with one lane.

`@thread(number, sizes, inputs..., outputs..., scratch)` does nothing unless its number is below
`sizes[0]`, and it belongs to the group number // `sizes[1]`. No thread writes what another reads,
so they may run in any order, on a GPU or one after another on a CPU.
"""

import dataclasses
import enum
import math
from collections.abc import Sequence

import numpy as np

from jaxbandits.kernel import codegen  # noqa: F401 (it registers the rules)
from jaxbandits.kernel.arrays import Array, Buffer
from jaxbandits.kernel.emitter import Emitter
from jaxbandits.kernel.graph import DType, Graph, Var
from jaxbandits.kernel.ir import INDEX, Code, Processor, Value
from jaxbandits.kernel.memory import Memory
from jaxbandits.kernel.triangles import Triangles

WARP = 32
"""The threads that execute together. Their accesses to neighbouring addresses are one transfer."""

PROCESSOR = Processor(registers=64, register_bytes=4, order=10, is_in_order=True)
"""A thread may have 255 registers, which hold the few matrices of a run. A tile takes fewer."""

_LOCAL_BYTES = 1024
"""Buffers of up to half this size lie on a thread's stack, which the GPU caches best, until they
fill it. The driver reserves a stack for every thread that the card can hold."""


class Scope(enum.Enum):
    """Who has a value of a variable, and so the shape of the array that holds them all."""

    ALL = enum.auto()
    """(...)."""
    GROUP = enum.auto()
    """(groups, ...)."""
    THREAD = enum.auto()
    """(warps, ..., WARP)."""

    def nbytes(self, variable: Var, threads: int, groups: int) -> int:
        copies = {Scope.ALL: 1, Scope.GROUP: groups, Scope.THREAD: WARP * math.ceil(threads / WARP)}
        return copies[self] * variable.nbytes


@dataclasses.dataclass(frozen=True)
class Module:
    text: str
    outputs: list[tuple[Var, Scope]]
    """The arrays that it writes. The last is the scratch array."""
    pointers: int
    """The number of its arguments after the first."""

    def call(self, number: str) -> str:
        """The instruction that calls it from a function whose arguments are `parameters`."""
        return f"call void @thread(i32 {number}, {self.parameters})"

    @property
    def parameters(self) -> str:
        return _parameters(self.pointers)


class _ThreadMemory(Memory):
    """`%heap` is the warp's part of the scratch array, in which its threads' elements alternate."""

    def __init__(
        self, code: Code, lane: Value, destinations: dict[Var, Buffer], idle: set[Var]
    ) -> None:
        """The `idle` variables are used too seldom to deserve the stack."""
        super().__init__(code)
        self._lane, self._destinations, self._idle = lane, destinations, idle
        self._local_bytes = 0

    def allocate(self, variable: Var, varying: bool) -> Buffer:
        return self._destinations.pop(variable, None) or super().allocate(variable, varying)

    def _reserve(self, variable: Var, nbytes: int) -> str:
        room = min(_LOCAL_BYTES // 2, _LOCAL_BYTES - self._local_bytes)
        if nbytes > room or variable in self._idle:
            return super()._reserve(variable, nbytes)
        self._local_bytes += nbytes
        return self.code.allocate("i8", nbytes)

    def _buffer_at(self, place: str, dtype: DType, varying: bool) -> Buffer:
        if place.startswith("%"):
            return Buffer(self.code, place, dtype, varying)
        pointer = _offset("%heap", self._lane * dtype.itemsize + int(place) * WARP)
        return Buffer(self.code, pointer, dtype, varying, WARP)


def generate(graph: Graph, inputs: Sequence[Scope], outputs: Scope, triangles: Triangles) -> Module:
    """Write the module, given the scope of each input and that of all the outputs."""
    code = Code(1, PROCESSOR)
    number, sizes = Value(code, "%number", INDEX, False), Buffer(code, "%array0", INDEX, False)
    with code.when(number >= sizes.load(0)):
        code.write(f"ret void\n{code.fresh('unreachable')}:")
    group, warp, lane = (
        value.resized(np.int64) for value in (number / sizes.load(1), number / WARP, number % WARP)
    )

    def own_part(position: int, variable: Var, scope: Scope) -> Buffer:
        pointer, width = f"%array{position}", variable.dtype.itemsize
        if scope is Scope.GROUP:
            pointer = _offset(pointer, group * variable.nbytes)
        if scope is Scope.THREAD:
            pointer = _offset(pointer, (warp * (variable.size * WARP) + lane) * width)
        return Buffer(code, pointer, variable.dtype, False, WARP if scope is Scope.THREAD else 1)

    arguments = [
        Array.stored(code, variable.shape, own_part(position, variable, scope))
        for position, (variable, scope) in enumerate(zip(graph.inputs, inputs, strict=True), 1)
    ]
    places = list(enumerate(graph.outputs, 1 + len(arguments)))
    finding_the_heap: list[str] = []  # which takes its size, and that is known last
    code.write(finding_the_heap)
    # A loop writes the rows that it stacks once, so they can go straight to their output.
    scans = [op for op in graph.walk() if op.name == "scan"]
    stacks = {stack for op in scans for stack in op.outputs[op.params["num_carry"] :]}
    early = {place: own_part(place, v, outputs) for place, v in places if v in stacks}
    destinations = {v: early[place] for place, v in places if place in early}
    memory = _ThreadMemory(code, lane, destinations, stacks | _in_branches(graph))
    results = Emitter(graph, memory, set(), triangles, lambda: None).run(graph, arguments)
    for result, (place, variable) in zip(results, places, strict=True):
        buffer = early.get(place) or own_part(place, variable, outputs)
        if result.storage is not buffer:
            result.copy_to(buffer)
    code.write("ret void")

    last = 1 + len(arguments) + len(results)
    with code.writing_to(finding_the_heap):
        start = warp * (memory.heap_bytes * WARP)
        code.write(f"%heap = getelementptr i8, ptr %array{last}, {start}")
    header = f"internal void @thread(i32 %number, {_parameters(last + 1)}) alwaysinline nounwind"
    scratch = Var((memory.heap_bytes,), np.dtype(np.uint8)), Scope.THREAD
    return Module(
        "\n".join([*code.definitions.values(), code.function(header)]),
        [*((variable, outputs) for variable in graph.outputs), scratch],
        last + 1,
    )


def _in_branches(graph: Graph) -> set[Var]:
    """The variables of the branches of each `cond`."""
    conds = [op for op in graph.walk() if op.name == "cond"]
    return {v for op in conds for branch in op.graphs.values() for v in branch.variables()}


def _parameters(count: int) -> str:
    return ", ".join(f"ptr noalias %array{position}" for position in range(count))


def _offset(pointer: str, nbytes: Value) -> str:
    return nbytes.code.assign(f"getelementptr i8, ptr {pointer}, {nbytes}")
