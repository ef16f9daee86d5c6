"""Each entry of the table against XLA, on edge values and on values that Hypothesis draws."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from jax import lax

from jaxbandits.kernel.elementwise import ELEMENTWISE
from tests.kernel.harness import assert_same, compiled, graph_of

FLOATS = ["float32", "float64"]
INTEGERS = ["int8", "uint8", "int32", "uint32", "int64", "uint64"]
UNARY = """ceil floor erf_inv exp exp2 is_finite log log1p logistic rsqrt sqrt sin cos tan asin
acos atan sinh cosh tanh asinh acosh atanh cbrt erf erfc expm1 round"""


def operations(a, b):
    """Every elementwise operation that the dtype allows."""
    kind = a.dtype.kind
    found = {
        name: getattr(lax, name)(a, b)
        for name in ["eq", "ne", "lt", "le", "gt", "ge", "max", "min"]
    }
    found["select"] = jnp.where(a < b, a, b)
    found |= {name: a.astype(name) for name in [*FLOATS, *INTEGERS, "bool"]}
    if kind != "f":
        found |= {"and": a & b, "or": a | b, "xor": a ^ b, "not": ~a}
    if kind != "b":
        found |= {name: getattr(lax, name)(a, b) for name in ["add", "sub", "mul", "div", "rem"]}
        found |= {"neg": -a, "abs": abs(a), "sign": lax.sign(a), "square": lax.square(a)}
        found |= {"cube": a**3, "one": a**0, "clamp": lax.clamp(b, a, jnp.asarray(7, a.dtype))}
        found["cases"] = lax.select_n((a < b).astype("int32") + (a <= b), a, b, -a)
        found["bits"] = lax.bitcast_convert_type(a, f"int{8 * a.dtype.itemsize}")
        found["place"] = jnp.searchsorted(a[None], b, method="compare_all")
        found["after"] = jnp.searchsorted(a[None], b, "right", method="compare_all")
    if kind in "iu":
        shifts = "shift_left shift_right_logical shift_right_arithmetic"
        found |= {name: getattr(lax, name)(a, b) for name in shifts.split()}
        found |= {"floor_divide": a // b, "mod": a % b, "ones": lax.population_count(a)}
    if kind == "f":
        found |= {name: getattr(lax, name)(a) for name in UNARY.split()}
        found |= {"atan2": lax.atan2(a, b), "pow": lax.pow(a, b), "inverse_square": a**-2}
        found |= {"round_even": jnp.round(a), "nextafter": lax.nextafter(a, b)}
        x, y = jnp.abs(jnp.tanh(a)) + 2, jnp.abs(jnp.tanh(b)) + 2  # where nothing cancels
        found |= {"lgamma": lax.lgamma(x * 1.5 + jnp.abs(b)), "fused": x * y - 1, "also": 1 - y * y}
        found["gradient"] = jax.grad(lambda x: jnp.sin(x) + x * x)(x)
    return found


@functools.cache
def both(dtype, lanes):
    kernel = compiled(operations, [np.zeros(1, dtype)] * 2, lanes=lanes)
    xla = jax.jit(lambda a, b: lax.map(lambda pair: operations(*pair), (a, b)))

    def compare(a, b):
        padded = [np.resize(one, 1024) for one in (a, b)]  # so that XLA compiles once
        expected = {name: np.asarray(one)[: len(a)] for name, one in xla(*padded).items()}
        assert_same(kernel(a, b), expected)

    return compare


def edges(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if dtype in FLOATS:
        values = [0, 1e-20, 0.5, 0.999, 1, 1.5, 2.5, 3, 80, 200, 1000, 2**31, 2**32, 1e19, np.inf]
        return np.array([*values, *(-value for value in values), np.nan], dtype)
    limits = np.iinfo(dtype)
    values = [0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 100, limits.max, limits.max - 1, limits.min]
    return np.array(values + ([-1, -2, -7, limits.min + 1] if limits.min else []), dtype)


@pytest.fixture(autouse=True)
def _float64(float64):
    pass


CASES = [*((dtype, 8) for dtype in [*FLOATS, *INTEGERS, "bool"]), ("float32", 1), ("int32", 1)]


@pytest.mark.parametrize(("dtype", "lanes"), CASES)
def test_every_pair_of_edge_values(dtype, lanes):
    both(dtype, lanes)(*np.array(list(itertools.product(edges(dtype), repeat=2)), dtype).T)


@pytest.mark.parametrize(("dtype", "lanes"), CASES)
@given(data=st.data())
@settings(max_examples=15)
def test_drawn_values_in_a_ragged_last_vector(dtype, lanes, data):
    elements = None
    if dtype in FLOATS:
        usual = st.floats(2**-20, 64, width=32)
        elements = usual | usual.map(np.negative) | st.sampled_from([np.nan, np.inf, -np.inf])
    both(dtype, lanes)(
        *data.draw(arrays(dtype, (2, data.draw(st.integers(1, 19))), elements=elements))
    )


def test_no_entry_of_the_table_is_left_out():
    tested = {
        op.name
        for dtype in ("float32", "int32")
        for op in graph_of(operations, *np.zeros(2, dtype))[0].walk()
    }
    assert set(ELEMENTWISE) - tested == {"random_fold_in", "random_seed"}  # see test_random.py


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("name", "exact", "ulps"),
    [("exp", np.exp, 2), ("log", np.log, 2), ("log1p", np.log1p, 3)],
)
def test_our_own_functions_are_right_to_the_last_places(dtype, name, exact, ulps):
    rng, reach = np.random.default_rng(0), np.log(np.finfo(dtype).max) - 2
    x = np.concatenate([rng.uniform(-reach, reach, 20_000), rng.uniform(-1, 1, 20_000)])
    x = {"exp": x, "log": np.exp(x), "log1p": np.append(np.exp(x), np.expm1(x[20_000:]))}[name]
    x = x.astype(dtype)
    expected = exact(x.astype(np.longdouble))
    found = compiled(getattr(lax, name), [x])(x)
    assert np.abs((found - expected) / np.spacing(found)).max() < ulps


def test_the_inverse_error_function_is_right_far_into_the_tails():
    x = np.concatenate([np.linspace(-0.99, 0.99, 100), 1 - np.geomspace(1e-2, 2e-16, 100)])
    np.testing.assert_allclose(compiled(lax.erf_inv, [x])(x), scipy.special.erfinv(x), rtol=1e-14)
