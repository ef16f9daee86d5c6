"""The digamma function, and the incomplete gamma and beta functions, on whole vectors.

They are computed in float64, and are arranged so that large arguments cancel nothing.
"""

import functools
import math
import operator
from collections.abc import Callable, Sequence

import numpy as np

from jaxbandits.kernel.arrays import Buffer
from jaxbandits.kernel.ir import Value
from jaxbandits.kernel.special import exp, library, log, polynomial

_SHIFT = 10
"""Stirling's series is exact from here on. A smaller argument is first raised by this much."""
_BERNOULLI = {14: 7 / 6, 12: -691 / 2730, 10: 5 / 66, 8: -1 / 30, 6: 1 / 42, 4: -1 / 30, 2: 1 / 6}
_TOLERANCE = 2.0**-51
_MOST_TERMS = 100_000
"""They suffice for a gamma shape of 10⁸. A sum that needs more is NaN."""
_LARGEST_BETA_SHAPE = 1e12
"""The continued fraction loses as many digits as its shape has, so beyond this it is NaN."""


def _in_float64(function: Callable[..., Value]) -> Callable[..., Value]:
    """Compile the function once, for float64, and call it for either type."""

    @functools.wraps(function)
    def call(*operands: Value) -> Value:
        wide = [x.cast("fpext", np.float64) for x in operands]
        result = wide[0].code.outlined(function.__name__, function, *wide)
        return result.cast("fptrunc", operands[0].dtype)

    return call


@_in_float64
def digamma(x: Value) -> Value:
    """ψ(x), which is NaN at its poles. Below zero it is ψ(1 - x) - π/tan(πx)."""
    code, z = x.code, (x < 0).where(1 - x, x)
    is_small, (product, slope) = z < _SHIFT, _rising(z)
    z = is_small.where(z + _SHIFT, z)
    series = polynomial(1 / (z * z), [b / k for k, b in _BERNOULLI.items()]) / (z * z)
    result = Buffer.holding(log(z) - 0.5 / z - series - is_small.where(slope / product, 0))
    fraction = x - code.intrinsic("roundeven", x)
    with code.when((x < 0).any()):
        reflection = math.pi / library("tan", fraction * math.pi)
        result.store(result.load() - (x < 0).where(reflection, 0))
    return ((x <= 0) & fraction.equals(0)).where(math.nan, result.load())


@_in_float64
def incomplete_beta(a: Value, b: Value, x: Value) -> Value:
    """I_x(a, b), by its continued fraction, on the side where that is quick."""
    is_at_zero, is_at_one = a.equals(0) | b.equals(math.inf), b.equals(0) | a.equals(math.inf)
    is_valid = (a >= 0) & (b >= 0) & (x >= 0) & (x <= 1) & ~(is_at_zero & is_at_one)
    is_zero = x.equals(0) | (is_at_one & (x < 1))
    is_one = x.equals(1) | (is_at_zero & (x > 0))

    n, y = a + b, 1 - x
    log_front = _log_peak(a, n, x) + _log_peak(b, n, y) - _log_peak(n, n)  # of xᵃyᵇ/B(a, b)
    flips = x > (a + 1) / (n + 2)
    a, b, x = flips.where(b, a), flips.where(a, b), flips.where(y, x)

    def term(k: Value) -> tuple[Value, Value]:
        m = x.code.intrinsic("floor", k / 2)
        odd, even = -(a + m) / (a + (k - 1)) * ((n + m) * x), m / (a + (k - 1)) * ((b - m) * x)
        return k.equals(2 * m).where(even, odd) / (a + k), x.like(1)

    front = exp(log_front - log(a))
    is_needed = is_valid & ~is_zero & ~is_one & (front > 0)
    tail = _chance(is_needed, front / _continued_fraction(x.like(1), term, is_needed))
    is_valid &= ~is_needed | (a <= _LARGEST_BETA_SHAPE)
    result = is_zero.where(0, is_one.where(1, flips.where(1 - tail, tail)))
    return is_valid.where(result, math.nan)


@_in_float64
def lower_gamma(a: Value, x: Value) -> Value:
    """P(a, x), the distribution function of a gamma variable of shape a."""
    tail, is_upper = _gamma_tail(a, x)
    return is_upper.where(1 - tail, tail)


@_in_float64
def upper_gamma(a: Value, x: Value) -> Value:
    """1 - P(a, x)."""
    tail, is_upper = _gamma_tail(a, x)
    return is_upper.where(tail, 1 - tail)


def _gamma_tail(a: Value, x: Value) -> tuple[Value, Value]:
    """The tail that is quick to find, and whether it is the upper."""
    is_edge = a.equals(0) | a.equals(math.inf) | x.equals(0) | x.equals(math.inf)
    is_valid = (a >= 0) & (x >= 0) & ~(is_edge & a.equals(x))
    is_upper, front = (x > a + 1) | a.equals(0), exp(_log_peak(a, x))
    is_needed = is_valid & ~is_edge & (front > 0)

    def add(k: Value, sums: list[Value]) -> tuple[list[Value], Value]:
        term = sums[1] * x / (a + k)
        return [sums[0] + term, term], term > sums[0] * _TOLERANCE

    lower = _converged([x.like(1)] * 2, add, is_needed & ~is_upper) * (front / a)
    first = x + 1 - a
    upper = front / _continued_fraction(
        first, lambda k: (k * (a - k), first + 2 * k), is_needed & is_upper
    )
    return is_valid.where(_chance(is_needed, is_upper.where(upper, lower)), math.nan), is_upper


def _chance(is_positive: Value, value: Value) -> Value:
    return is_positive.where((value > 1).where(1, value), 0)


def _log_peak(a: Value, *factors: Value) -> Value:
    """ln(xᵃ exp(-x)/Γ(a)), where x is the factors' product. Its terms are all small near x = a."""
    x, log_x = (
        functools.reduce(operator.mul, factors),
        functools.reduce(operator.add, map(log, factors)),
    )
    is_small, ratio = a < _SHIFT, x / a
    z = is_small.where(a + _SHIFT, a)
    series = polynomial(1 / (z * z), [b / (k * (k - 1)) for k, b in _BERNOULLI.items()]) / z
    log_z = log(z)
    large = (a * (1 - ratio + log(ratio)) + log_z / 2) - series
    small = a * log_x - x + log(_rising(a)[0]) - ((z - 0.5) * log_z - z + series)
    return is_small.where(small, large) - math.log(2 * math.pi) / 2


def _rising(z: Value) -> tuple[Value, Value]:
    """Γ(z + `_SHIFT`)/Γ(z), and its derivative."""
    product, slope = z, z.like(1)
    for k in range(1, _SHIFT):
        product, slope = product * (z + k), slope * (z + k) + product
    return product, slope


def _continued_fraction(
    first: Value, term: Callable[[Value], tuple[Value, Value]], is_wanted: Value
) -> Value:
    """first + a₁/(b₁ + a₂/(b₂ + ...)), where `term(k)` is a_k and b_k, by Lentz's method."""

    def absolute(x: Value) -> Value:
        return x.code.intrinsic("fabs", x)

    def step(k: Value, state: list[Value]) -> tuple[list[Value], Value]:
        (value, c, d), (a, b) = state, term(k)
        c, d = ((absolute(x) < 1e-150).where(1e-150, x) for x in (b + a / c, b + a / d))
        return [value * (c / d), c, d], absolute(c / d - 1) > _TOLERANCE

    return _converged([first, first, first.like(math.inf)], step, is_wanted)


def _converged(
    start: Sequence[Value],
    step: Callable[[Value, list[Value]], tuple[list[Value], Value]],
    is_wanted: Value,
) -> Value:
    """Take steps k = 1, 2, ... until each lane's own says to stop. Return the first value."""
    cells = [Buffer.holding(value, is_wanted.varying) for value in start]
    going, count = Buffer.holding(is_wanted), Buffer.holding(start[0].like(1))
    with is_wanted.code.repeat(lambda: going.load().any() & (count.load() <= _MOST_TERMS)):
        state, goes_on = step(count.load(), [cell.load() for cell in cells])
        for cell, value in zip(cells, state, strict=True):
            cell.store(going.load().where(value, cell.load()))
        going.store(going.load() & goes_on)
        count.store(count.load() + 1)
    return going.load().where(math.nan, cells[0].load())
