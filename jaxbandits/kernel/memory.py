"""Where buffers lie: on the stack, or on a heap that the caller provides as `%heap`."""

from collections import defaultdict
from collections.abc import Hashable

from jaxbandits.kernel.arrays import Buffer
from jaxbandits.kernel.graph import DType, Var
from jaxbandits.kernel.ir import Code

ALIGNMENT = 64
_STACK_BYTES = 2**17
"""Small buffers lie on the stack, where LLVM can move them to registers, up to this total."""


class Memory:
    """Hands out buffers, and hands a large one out again once it has been released."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self.heap_bytes = self._stack_bytes = 0
        self._places: dict[Buffer, tuple[Hashable, str]] = {}
        """The kind and the place of each large buffer that is in use."""
        self._unused: dict[Hashable, list[str]] = defaultdict(list)

    def allocate(self, variable: Var, varying: bool) -> Buffer:
        dtype = variable.dtype
        nbytes = variable.nbytes * (self.code.lanes if varying else 1)
        nbytes += -nbytes % ALIGNMENT
        if self.code.is_small(variable.shape) and self._stack_bytes + nbytes <= _STACK_BYTES:
            self._stack_bytes += nbytes
            return Buffer.on_stack(self.code, variable.size, dtype, varying)
        # Where threads' elements alternate, one of another width would lie on a neighbour's.
        kind = nbytes, dtype.itemsize
        place = self._unused[kind].pop() if self._unused[kind] else self._reserve(variable, nbytes)
        buffer = self._buffer_at(place, dtype, varying)
        self._places[buffer] = kind, place
        return buffer

    def is_reusable(self, buffer: Buffer) -> bool:
        return buffer in self._places

    def release(self, buffer: Buffer) -> None:
        kind, place = self._places.pop(buffer)
        self._unused[kind].append(place)

    def _reserve(self, variable: Var, nbytes: int) -> str:
        """Return an offset into the heap."""
        self.heap_bytes += nbytes
        return str(self.heap_bytes - nbytes)

    def _buffer_at(self, place: str, dtype: DType, varying: bool) -> Buffer:
        pointer = self.code.assign(f"getelementptr inbounds i8, ptr %heap, i64 {place}")
        # To LLVM's type-based alias analysis, each place on the heap is a type of its own.
        node, type_ = f"!{int(place) // ALIGNMENT + 1}", f'!{{!"{place}", !{{!"heap"}}, i64 0}}'
        self.code.definitions[node] = f"{node} = !{{{type_}, {type_}, i64 0}}"
        return Buffer(self.code, pointer, dtype, varying, tag=f", !tbaa {node}")
