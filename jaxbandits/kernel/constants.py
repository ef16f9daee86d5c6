"""The arrays that a program closes over. A large one is held once, and read where it lies.

Written into a module's text, it would take twenty times its size while LLVM compiles it.
"""

import threading
import weakref
from typing import Any

from numpy.typing import NDArray

from jaxbandits.kernel.graph import Graph, checksum

_LARGE_BYTES = 2**16

_held = weakref.WeakValueDictionary[Any, NDArray[Any]]()
_lock = threading.Lock()


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A copy, since the array's owner may change it later. Equal large arrays share theirs."""
    if array.nbytes < _LARGE_BYTES:
        return array.copy()
    key = array.dtype, array.shape, checksum(array)
    with _lock:  # or equal graphs could differ in which of their constants are one array
        found = _held.get(key)
        return _held.setdefault(key, array.copy()) if found is None else found


def large(graph: Graph) -> list[NDArray[Any]]:
    """The graph's large constants, in the order in which they first occur."""
    graphs = [graph, *(inner for op in graph.walk() for inner in op.graphs.values())]
    read = [v for op in graph.walk() for v in op.inputs] + [v for g in graphs for v in g.outputs]
    arrays = (v.constant for v in read if v.constant is not None and v.nbytes >= _LARGE_BYTES)
    return list({id(array): array for array in arrays}.values())
