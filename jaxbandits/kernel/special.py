"""Functions that no processor has an instruction for.

Those that simulations spend their time in are written out here, so that they run on whole vectors.
The others call the C library, one lane at a time.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from jaxbandits.kernel.arrays import Buffer
from jaxbandits.kernel.ir import Operand, Value

_LN2_HIGH = 0.693145751953125
"""The first 16 bits of ln 2, whose product with any exponent is exact."""
_LN2_LOW = 1.42860682030941723212e-6

# The approximation of Giles (2010), which XLA uses too.
_ERF_INV_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_ERF_INV_TAIL = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


def multiply_add(a: Value, b: Operand, c: Operand) -> Value:
    """ab + c, with one rounding where the processor can."""
    return a.code.intrinsic("fmuladd", a, b, c)


def library(name: str, *operands: Value) -> Value:
    """Call a function of C's `math.h`."""
    code = operands[0].code
    values = code.alike(*operands)
    if not values[0].varying:
        return code.call(f"@{name}{'f' if values[0].dtype == np.float32 else ''}", values)
    return code.outlined(name, functools.partial(_lane_by_lane, name), *values)


def _lane_by_lane(name: str, *vectors: Value) -> Value:
    code, dtype = vectors[0].code, vectors[0].dtype
    whole = [Buffer.holding(vector) for vector in vectors]
    numbers = [Buffer(code, buffer.pointer, dtype, False) for buffer in whole]
    for lane in code.loop(0, code.lanes):
        numbers[0].store(library(name, *(buffer.load(lane) for buffer in numbers)), lane)
    return whole[0].load()


def exp(x: Value) -> Value:
    """2ⁿ exp(r), where n is the integer nearest to x/ln 2, by Taylor's series in r."""
    info, integer = np.finfo(x.dtype), f"i{x.dtype.itemsize}"
    limit = 1.25 * info.maxexp * math.log(2)  # far enough to overflow and to underflow
    x = (x > limit).where(limit, x)
    x = (x < -limit).where(-limit, x)
    shift = x.like(1.5 * 2.0**info.nmant)  # adding it rounds, and leaves n in the lowest bits
    shifted = multiply_add(x, 1 / math.log(2), shift)
    n = shifted - shift
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    degree = 7 if x.dtype == np.float32 else 13
    result = polynomial(r, [1 / math.factorial(k) for k in range(degree, -1, -1)])
    exponent = shifted.cast("bitcast", integer) - shift.cast("bitcast", integer)
    for half in (exponent >> 1, exponent - (exponent >> 1)):  # 2ⁿ itself may be out of range
        result *= ((half + (info.maxexp - 1)) << info.nmant).cast("bitcast", x.dtype)
    return result


def log(x: Value) -> Value:
    """n ln 2 + 2 artanh((m - 1)/(m + 1)), where x = 2ⁿm and m is within √2 of 1."""
    digits, integer = np.finfo(x.dtype).nmant, f"i{x.dtype.itemsize}"
    bits = x.cast("bitcast", integer)
    exponent = (bits - x.like(math.sqrt(0.5)).cast("bitcast", integer)) >> digits
    m = (bits - (exponent << digits)).cast("bitcast", x.dtype)
    n, s = exponent.resized(np.int32).cast("sitofp", x.dtype), (m - 1) / (m + 1)
    last = 9 if x.dtype == np.float32 else 21
    rest = s * (s * s) * polynomial(s * s, [2 / k for k in range(last, 1, -2)])
    result = multiply_add(n, _LN2_HIGH, multiply_add(s, 2, multiply_add(n, _LN2_LOW, rest)))
    result = (x < math.inf).where(result, x)
    return (x > 0).where(result, x.equals(0).where(x.like(-math.inf), math.nan))


def log1p(x: Value) -> Value:
    """ln(1 + x), corrected for the rounding of the sum. It has the sign of x, even at zero."""
    u = 1 + x
    result = log(u) + ((u > 0) & (u < math.inf)).where((x - (u - 1)) / u, 0)
    return x.code.intrinsic("copysign", result, x)


def erf_inv(x: Value) -> Value:
    """The inverse error function, by which JAX turns uniform draws into normal ones."""
    code = x.code
    size, w = code.intrinsic("fabs", x), -log1p(-x * x)
    root = code.intrinsic("sqrt", w)
    y = size * (w < 5).where(
        polynomial(w - 2.5, _ERF_INV_CENTRE), polynomial(root - 3, _ERF_INV_TAIL)
    )
    if x.dtype == np.float64:  # refine by Halley's method, from an asymptote in the far tail
        y = (w < 16).where(y, code.intrinsic("sqrt", w - log(root * (math.sqrt(math.pi) / 2))))
        for _ in range(3):
            miss = (size < 0.5).where(library("erf", y) - size, (1 - size) - library("erfc", y))
            step = miss * exp(y * y) * (math.sqrt(math.pi) / 2)
            y -= step / multiply_add(y, step, 1)
    return code.intrinsic("copysign", size.equals(1).where(math.inf, y), x)


def threefry(key: Value, counter: Value) -> Value:
    """The Threefry-2x32 hash of Salmon et al. (2011). Each uint64 holds its two 32-bit words."""
    keys = [*split_words(key)]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = (word + part for word, part in zip(split_words(counter), keys, strict=False))
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a += b
            b = a ^ key.code.intrinsic("fshl", b, b, rotation)
        a, b = a + keys[group % 3], b + keys[(group + 1) % 3] + group
    return join_words(a, b)


def split_words(pair: Value) -> tuple[Value, Value]:
    return (pair >> 32).resized(np.uint32), pair.resized(np.uint32)


def join_words(high: Value, low: Value) -> Value:
    return high.resized(np.uint64) << 32 | low.resized(np.uint64)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, from the coefficient of the highest power."""
    result = x.like(coefficients[0])
    for coefficient in coefficients[1:]:
        result = multiply_add(result, x, coefficient)
    return result
