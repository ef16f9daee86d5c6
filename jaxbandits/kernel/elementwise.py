"""The table from elementwise operations to instructions, with XLA's meaning at the edges."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxbandits.kernel import gamma, special
from jaxbandits.kernel.graph import DType
from jaxbandits.kernel.ir import BOOL, Value

_FROM_LIBRARY = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh"),
    *("acosh", "atanh", "cbrt", "erf", "erfc", "expm1", "lgamma", "nextafter"),
)


def maximum(a: Value, b: Value) -> Value:
    """The larger, or NaN if either is. +0 is larger than -0."""
    return _extreme("max", a, b)


def minimum(a: Value, b: Value) -> Value:
    return _extreme("min", a, b)


def _extreme(name: str, a: Value, b: Value) -> Value:
    if a.dtype == BOOL:
        return a | b if name == "max" else a & b
    if a.dtype.kind == "f":
        return a.code.intrinsic(f"{name}imum", b, a)
    return a.code.intrinsic(f"{'s' if a.dtype.kind == 'i' else 'u'}{name}", a, b)


def convert(x: Value, new_dtype: DType) -> Value:
    """A float that is out of an integer's range saturates, and NaN becomes 0."""
    dtype = np.dtype(new_dtype)
    if dtype == BOOL:
        return x.differs(0)
    if x.dtype.kind != "f":
        if dtype.kind != "f":
            return x.resized(dtype)
        return x.cast("sitofp" if x.dtype.kind == "i" else "uitofp", dtype)
    if dtype.kind == "f":
        return x.cast("fpext" if dtype.itemsize > x.dtype.itemsize else "fptrunc", dtype)
    limits, whole = np.iinfo(dtype), x.cast("fptosi" if dtype.kind == "i" else "fptoui", dtype)
    whole = (x <= limits.min).where(limits.min, (x >= limits.max).where(limits.max, whole))
    return x.differs(x).where(0, whole)


def _divide(a: Value, b: Value) -> Value:
    """Integers round towards zero. Dividing one by zero gives all bits set, and never traps."""
    if a.dtype.kind == "f":
        return a / b
    is_negation = b.equals(-1) & (a.dtype.kind == "i")
    divisor = (b.equals(0) | is_negation).where(1, b)
    if divisor.varying and a.dtype.itemsize <= 4:  # exact, and vectors can divide only floats
        quotient = convert(a, np.dtype(float)) / convert(divisor, np.dtype(float))
        quotient = quotient.cast("fptosi" if a.dtype.kind == "i" else "fptoui", a.dtype)
    else:
        quotient = a / divisor
    return b.equals(0).where(-1, is_negation.where(-a, quotient))


def _remainder(a: Value, b: Value) -> Value:
    return special.library("fmod", a, b) if a.dtype.kind == "f" else a - _divide(a, b) * b


def _shift(kind: str, shift: Callable[[Value, Value], Value], x: Value, count: Value) -> Value:
    """Shift `x` as a signed or an unsigned integer. A count past its width shifts every bit out."""
    size, last = x.dtype.itemsize, 8 * x.dtype.itemsize - 1
    word, count = x.resized(f"{kind}{size}"), count.resized(f"u{size}")
    shifted = shift(word, minimum(count, count.like(last)).resized(word.dtype))
    return (shifted if kind == "i" else (count > last).where(0, shifted)).resized(x.dtype)


def _integer_power(x: Value, y: int) -> Value:
    if y < 0:
        return _divide(x.like(1), _integer_power(x, -y))
    if y < 2:
        return x if y else x.like(1)
    even = _integer_power(x * x, y // 2)
    return even * x if y % 2 else even


def _absolute(x: Value) -> Value:
    return x.code.intrinsic("fabs", x) if x.dtype.kind == "f" else (x < 0).where(-x, x)


def _round(x: Value, rounding_method: Any) -> Value:
    return x.code.intrinsic("round" if rounding_method == 0 else "roundeven", x)


def _multiply(a: Value, b: Value, out_dtype: DType | None = None) -> Value:
    return a * b if out_dtype is None else convert(a, out_dtype) * convert(b, out_dtype)


def _multiply_add(a: Value, b: Value, c: Value, negated: str | None) -> Value:
    return special.multiply_add(
        -a if negated == "product" else a, b, -c if negated == "addend" else c
    )


def _select(which: Value, *cases: Value) -> Value:
    if which.dtype == BOOL:
        return which.where(cases[-1], cases[0])
    chosen = cases[0]
    for number, case in enumerate(cases[1:], 1):
        chosen = (which >= number).where(case, chosen)
    return chosen


def ordered(x: Value) -> Value:
    """An integer that sorts as `x` does in IEEE's total order, which has a place for NaN."""
    if x.dtype.kind != "f":
        return x
    bits = x.cast("bitcast", f"i{x.dtype.itemsize}")
    return (bits < 0).where(bits ^ np.iinfo(bits.dtype).max, bits)


def hashed(key: Value, counter: Value) -> Value:
    """The key that follows from `key` and a 32-bit counter, as in `jax.random.fold_in`."""
    counter = counter.resized(np.uint32).resized(np.uint64)
    return key.code.outlined("threefry", special.threefry, key, counter)


def _intrinsic(name: str) -> Callable[[Value], Value]:
    return lambda x: x.code.intrinsic(name, x)


ELEMENTWISE: dict[str, Callable[..., Value]] = {
    "abs": _absolute,
    "add": operator.add,
    "add_any": operator.add,
    "and": operator.and_,
    "bitcast_convert_type": lambda x, new_dtype: x.cast("bitcast", new_dtype),
    "ceil": _intrinsic("ceil"),
    "clamp": lambda low, x, high: minimum(maximum(x, low), high),
    "convert_element_type": convert,
    "digamma": gamma.digamma,
    "div": _divide,
    "eq": Value.equals,
    "erf_inv": lambda x: x.code.outlined("erf_inv", special.erf_inv, x),
    "exp": special.exp,
    "exp2": lambda x: special.exp(x * math.log(2)),
    "floor": _intrinsic("floor"),
    "ge": operator.ge,
    "gt": operator.gt,
    "igamma": gamma.lower_gamma,
    "igammac": gamma.upper_gamma,
    "integer_pow": _integer_power,
    "is_finite": lambda x: _absolute(x) < math.inf,
    "le": operator.le,
    "le_to": lambda a, b: ordered(a) <= ordered(b),
    "log": special.log,
    "log1p": special.log1p,
    "logistic": lambda x: 1 / (1 + special.exp(-x)),
    "lt": operator.lt,
    "lt_to": lambda a, b: ordered(a) < ordered(b),
    "max": maximum,
    "min": minimum,
    "mul": _multiply,
    "multiply_add": _multiply_add,
    "ne": Value.differs,
    "neg": operator.neg,
    "not": operator.invert,
    "or": operator.or_,
    "population_count": _intrinsic("ctpop"),
    "pow": lambda x, y: special.library("pow", x, convert(y, x.dtype)),
    "random_fold_in": hashed,
    "random_seed": lambda seed: seed.resized(f"u{seed.dtype.itemsize}").resized(np.uint64),
    "regularized_incomplete_beta": gamma.incomplete_beta,
    "rem": _remainder,
    "round": _round,
    "rsqrt": lambda x: 1 / x.code.intrinsic("sqrt", x),
    "select_n": _select,
    "shift_left": functools.partial(_shift, "u", operator.lshift),
    "shift_right_arithmetic": functools.partial(_shift, "i", operator.rshift),
    "shift_right_logical": functools.partial(_shift, "u", operator.rshift),
    "sign": lambda x: (x > 0).where(1, (x < 0).where(-1, x)),
    "sqrt": _intrinsic("sqrt"),
    "square": lambda x: x * x,
    "sub": operator.sub,
    "xor": operator.xor,
    **{name: functools.partial(special.library, name) for name in _FROM_LIBRARY},
}
