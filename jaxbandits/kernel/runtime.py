"""Loading a kernel, and calling it on NumPy arrays."""

import ctypes
import functools
import json
import math
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from numpy.typing import NDArray

from jaxbandits.kernel import cache, codegen, constants, provenance
from jaxbandits.kernel.graph import Graph, Shape, Var
from jaxbandits.kernel.memory import ALIGNMENT
from jaxbandits.kernel.target import Target

_MAIN = ctypes.CFUNCTYPE(
    None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p
)


class Monitor:
    """Lets another thread watch a call to a kernel, and stop it."""

    def __init__(self) -> None:
        self.control = np.zeros(2, np.int64)
        self.vectors = 1
        """The number of vectors of runs that the call computes, one after another."""

    @property
    def steps(self) -> float:
        """The iterations of the counted loops so far, as a mean over all the call's runs."""
        return int(self.control[codegen.STEPS]) / self.vectors

    def report(self, steps: int) -> None:
        """Set the progress, for code that does not count it itself."""
        self.control[codegen.STEPS], self.vectors = steps, 1

    def stop(self) -> None:
        self.control[codegen.STOP] = 1

    def raise_if_stopped(self) -> None:
        if self.control[codegen.STOP]:
            raise CancelledError


class Kernel:
    """A graph, compiled for a number of lanes. Calls release the GIL, and may run side by side."""

    def __init__(self, graph: Graph, varies: Sequence[bool], lanes: int, target: Target) -> None:
        """Compile `graph`. `varies` says which of its inputs may differ between lanes."""
        self._graph, self._varies, self._lanes = graph, varies, lanes
        self._constants = [array[None, None] for array in constants.large(graph)]
        code, self._heap_bytes = _machine_code(graph, varies, lanes, target)
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), target.machine())
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._main = _MAIN(self._engine.get_function_address("main"))

    def __call__(
        self,
        arguments: Sequence[NDArray[Any]],
        groups: int,
        runs: int,
        monitor: Monitor | None = None,
    ) -> list[NDArray[Any]]:
        """Compute `groups` × `runs` runs. Those of one group share the inputs that do not vary.

        Each argument has the shape (groups, runs, ...), where either axis may have length 1. The
        second must, unless that input varies. Each result has the shape (groups, runs, ...).

        Raises:
            CancelledError: if the monitor stopped the call.
        """
        lanes, vectors, monitor = self._lanes, math.ceil(runs / self._lanes), monitor or Monitor()
        # The last vector is filled up by repeating the last run.
        order = np.minimum(np.arange(vectors * lanes), runs - 1).reshape(vectors, lanes)
        inputs = []
        for variable, varies, argument in zip(
            self._graph.inputs, self._varies, arguments, strict=True
        ):
            check_argument(argument, variable, groups, runs if varies else 1)
            if varies:
                argument = argument.take(order, axis=1, mode="clip")
                argument = argument.transpose(0, 1, *range(3, argument.ndim), 2)
            inputs.append(np.ascontiguousarray(argument))
        outputs = [
            np.empty((groups, vectors, *variable.shape, lanes), variable.dtype)
            for variable in self._graph.outputs
        ]
        table = _pointers(inputs + outputs + self._constants, (groups, vectors))
        heap = self._new_heap()
        monitor.vectors = groups * vectors
        control = monitor.control.ctypes.data
        self._main(table.ctypes.data, groups * vectors, table.shape[-1], heap.ctypes.data, control)
        monitor.raise_if_stopped()
        outputs = [output.transpose(0, 1, -1, *range(2, output.ndim - 1)) for output in outputs]
        return [
            output.reshape(groups, vectors * lanes, *output.shape[3:])[:, :runs]
            for output in outputs
        ]

    def bound(
        self, inputs: Sequence[NDArray[Any]], outputs: Sequence[NDArray[Any]]
    ) -> Callable[[], None]:
        """A call that computes one run from what `inputs` then hold, and writes it to `outputs`.

        All checks are made now, so that the call takes under a microsecond. The kernel must have
        one lane, and no output may overlap another array.
        """
        arrays = [*inputs, *outputs]
        for array, variable in zip(arrays, self._graph.inputs + self._graph.outputs, strict=True):
            check_argument(array[None, None], variable, 1, 1)
            if self._lanes != 1 or not array.flags.carray:
                raise TypeError("a bound call needs one lane, and contiguous arrays it may write")
        table = np.array([array.ctypes.data for array in arrays + self._constants], np.int64)
        scratch = table, self._new_heap(), Monitor().control
        pointers, heap, control = (ctypes.c_void_p(array.ctypes.data) for array in scratch)
        call = functools.partial(self._main, pointers, 1, len(table), heap, control)
        vars(call)["keeps_alive"] = self, arrays, scratch
        return call

    def _new_heap(self) -> NDArray[np.uint8]:
        heap = np.empty(self._heap_bytes + ALIGNMENT, np.uint8)
        return heap[-heap.ctypes.data % ALIGNMENT :]


def _machine_code(
    graph: Graph, varies: Sequence[bool], lanes: int, target: Target
) -> tuple[bytes, int]:
    """Return an object file, and the bytes of heap that it needs.

    Code is kept by the text of its module. Writing that text takes time too, so a note on the
    graph says which text this compiler made of it.
    """
    kernels, notes, note = cache.folder("kernels"), cache.folder("traces"), ""
    if notes and (compiler := provenance.digest(codegen.generate)):
        layout = repr((list(varies), lanes))
        note = cache.name_of_code(f"{compiler} {graph.digest()} {layout}", target)
        if content := cache.read(notes, note):
            name, heap_bytes = json.loads(content)
            if code := cache.read(kernels, name):
                return code, heap_bytes
    module = codegen.generate(graph, varies, lanes, target.processor)
    code = cache.machine_code(module.text, target, kernels)
    if note:
        found = cache.name_of_code(module.text, target), module.heap_bytes
        cache.write(notes, note, json.dumps(found).encode())
    return code, module.heap_bytes


def check_argument(argument: NDArray[Any], variable: Var, groups: int, runs: int) -> None:
    shape = argument.shape
    fits = shape[2:] == variable.shape and argument.dtype == variable.dtype
    if not (fits and shape[0] in (1, groups) and shape[1] in (1, runs) and min(groups, runs) > 0):
        raise TypeError(
            f"the kernel takes {variable.dtype}{[groups, runs, *variable.shape]}, "
            f"not {argument.dtype}{list(argument.shape)}"
        )


def _pointers(arrays: Sequence[NDArray[Any]], shape: Shape) -> NDArray[np.int64]:
    """(groups, vectors, arrays): where each vector of runs has its part of each array."""
    starts = np.array([array.ctypes.data for array in arrays], np.int64)
    strides = np.array([array.strides[:2] for array in arrays], np.int64).reshape(-1, 2)
    strides *= np.array([array.shape[:2] for array in arrays]).reshape(-1, 2) > 1
    table: NDArray[np.int64] = starts + np.indices(shape).transpose(1, 2, 0) @ strides.T
    return np.ascontiguousarray(table)
