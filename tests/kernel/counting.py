"""Measuring a kernel's work without a clock."""

from contextlib import contextmanager
from unittest import mock

import numpy as np

from jaxbandits.kernel.ir import Code

_COUNTER = np.zeros(1, np.int64)


@contextmanager
def counting():
    """A kernel that is compiled in this block counts the iterations of all of its loops."""
    loop, address = Code._iterations, f"ptr inttoptr (i64 {_COUNTER.ctypes.data} to ptr)"

    @contextmanager
    def counted(code, count):
        with loop(code, count):
            code.assign(f"atomicrmw add {address}, i64 1 monotonic")
            yield

    with mock.patch.object(Code, "_iterations", counted):
        yield


def iterations(call, *arguments, **options):
    """The result of a call, and the iterations that such kernels made in it."""
    _COUNTER[0] = 0
    result = call(*arguments, **options)
    assert _COUNTER[0] > 0
    return result, int(_COUNTER[0])
