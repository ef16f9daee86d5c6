"""Every primitive that the kernel covers against XLA, on the values at the edges of each type.

Those are ±0, NaN of both signs, the infinities, powers of two and the extreme integers.
"""

import functools
import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from jax import lax
from jax.extend.core import jaxprs_in_params

from jaxbandits.kernel.codegen import RULES
from jaxbandits.kernel.rewrites import REWRITES
from tests.kernel import programs
from tests.kernel.harness import assert_same, compiled, graph_of
from tests.kernel.programs import FLOATS, INTEGERS, operations

pytestmark = pytest.mark.usefixtures("float64")

ON_NUMBERS = [programs.views, programs.reads, programs.updates, programs.reductions]
ON_NUMBERS += [programs.products, programs.windows, programs.sorts, programs.control]
ON_FLOATS = [programs.factors, programs.draws]
CASES = [
    *((operations, dtype, 8) for dtype in [*FLOATS, *INTEGERS, "bool"]),
    *((operations, dtype, 1) for dtype in ("float32", "int32")),
    *((function, dtype, 8) for function in ON_NUMBERS for dtype in ("float32", "int32")),
    *((function, "float64", 4) for function in [programs.sorts, *ON_FLOATS]),
]


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        values = [0, 1e-20, 0.999, 1.5, 2.5, 3, 80, 200, 1000, 1e19, np.inf, np.nan]
        values += [2.0**power for power in (-30, -1, 0, 1, 3, 13, 24, 31, 32)]
        return np.concatenate([np.array(values, dtype), -np.array(values, dtype)])
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 100, limits.max, limits.max - 1, limits.min]
    return np.array(values + ([-1, -2, -7, limits.min + 1] if limits.min else []), dtype)


def arguments(function, dtype, runs=400):
    """Every pair of edges, or matrices of which each draws on a few. Their sums are exact."""
    if function is operations:
        return np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T
    rng, values = np.random.default_rng(0), edges(dtype)
    if dtype in FLOATS:
        values = np.outer([1, -1], [0, 0, 0, 0.25, 1, 4, 16, np.inf, np.nan]).astype(dtype)
        values = np.copysign(values, [[1], [-1]], dtype=dtype).ravel()
    pairs = [rng.choice(rng.choice(values, 1 + run % 5), (2, 3, 5)) for run in range(runs)]
    return *np.stack(pairs, axis=1), rng.choice(edges("int32"), (runs, 3))


@functools.cache
def both(function, dtype, lanes):
    """The function on the kernel and on XLA, where no batching rule has a part in it."""
    examples = arguments(function, dtype)
    kernel = compiled(function, examples, lanes=lanes)
    xla = jax.jit(lambda *given: lax.map(lambda run: function(*run), given))

    def compute(*given):
        padded = [np.resize(one, like.shape) for one, like in zip(given, examples, strict=True)]
        expected = jax.tree.map(lambda leaf: np.asarray(leaf)[: len(given[0])], xla(*padded))
        return kernel(*given), expected

    return compute


@pytest.mark.slow
@pytest.mark.parametrize(("function", "dtype", "lanes"), CASES)
def test_the_kernel_means_what_jax_means(function, dtype, lanes):
    found, expected = both(function, dtype, lanes)(*arguments(function, dtype))
    assert_same(found, expected)
    if function in (programs.products, programs.windows, programs.factors):
        return  # XLA hands these to libraries, which disagree on the sign of a sum of zeros
    pairs = zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True)
    for (path, a), b in pairs:
        is_zero = (a == 0) & (b == 0)
        np.testing.assert_array_equal(np.signbit(a[is_zero]), np.signbit(b[is_zero]), str(path))


def test_no_primitive_is_left_out():
    def names(jaxpr):
        for equation in jaxpr.eqns:
            yield equation.primitive.name
            for inner in jaxprs_in_params(equation.params):
                yield from names(inner)

    tested = set()
    for function, dtype, _ in CASES:
        run = [one[0] for one in arguments(function, dtype, runs=1)]
        tested.update(names(jax.make_jaxpr(function)(*run).jaxpr))
        tested.update(op.name for op in graph_of(function, *run)[0].walk())
    newer = {"fmuladd", "log2", "one_minus_square", "polynomial", "random_poisson", "sinpi"}
    assert {*RULES, *REWRITES} - tested <= (set() if hasattr(lax, "fmuladd") else newer)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "lanes"), [case[1:] for case in CASES if case[0] is operations])
@given(data=st.data())
@settings(max_examples=15)
def test_drawn_values_in_a_ragged_last_vector(dtype, lanes, data):
    elements, longest = None, min(19, len(edges(dtype)) ** 2)
    if dtype in FLOATS:
        usual = st.floats(2**-20, 64, width=32)
        elements = usual | usual.map(np.negative) | st.sampled_from([np.nan, np.inf, -np.inf])
    drawn = data.draw(arrays(dtype, (2, data.draw(st.integers(1, longest))), elements=elements))
    assert_same(*both(operations, dtype, lanes)(*drawn))


def test_top_k_ranks_the_processors_nan_even_where_llvm_knows_the_operands():
    """An untried arm's mean is 0/0, here of zeros that a loop starts with."""

    def ranks(sums, counts):
        return lax.top_k(sums / counts, 3)[1]

    def first_round(rewards):
        def step(zero, _):
            return zero + rewards[0], ranks(zero + np.arange(3.0), zero + np.arange(3.0) ** 2)

        return lax.scan(step, 0.0, length=1)[1][0]

    rewards = np.ones((4, 1))
    expected = jax.jit(ranks)(np.arange(3.0), np.arange(3.0) ** 2)
    np.testing.assert_array_equal(compiled(first_round, [rewards], lanes=4)(rewards)[0], expected)
