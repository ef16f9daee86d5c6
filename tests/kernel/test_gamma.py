"""The digamma, incomplete beta and incomplete gamma functions against SciPy, and XLA's edges."""

import itertools

import jax
import numpy as np
import pytest
from jax.scipy import special as jsp
from scipy import special

from tests.kernel.harness import compiled

pytestmark = pytest.mark.parametrize("dtype", ["float32", "float64"])

RNG = np.random.default_rng(0)
SHAPES = 10 ** RNG.uniform(-4, 7, (2, 4000))
CHANCES = np.where(RNG.random(4000) < 0.8, RNG.random(4000), 10 ** RNG.uniform(-25, 0, 4000))
EDGES = [-np.inf, -2, -0.5, 0, 1e-30, 0.5, 1, 3, 1e30, np.inf, np.nan]


def on_kernel(function, dtype, *arguments):
    """The arguments as rounded, and the results, which must not depend on the lanes."""
    arguments = [np.asarray(x, dtype) for x in arguments]
    with jax.enable_x64(dtype == "float64"):
        found, alone = (compiled(function, arguments, lanes=n)(*arguments) for n in (4, 1))
    np.testing.assert_array_equal(found, alone)
    return [x.astype(float) for x in arguments], found


def assert_near(found, expected, absolute=0):
    relative, tiny = (2e-7 if found.dtype == "float32" else 2e-9), np.finfo(found.dtype).tiny
    np.testing.assert_allclose(found, expected, relative, max(absolute, 1e6 * tiny))


def test_digamma(dtype):
    powers = np.random.default_rng(1).uniform(-30, 30, 2000)
    x = [*10**powers, *powers, *EDGES]
    (x,), found = on_kernel(jsp.digamma, dtype, x)
    expected = np.where(x == 0, np.nan, special.digamma(x))
    np.testing.assert_allclose(found, expected, 2 * np.finfo(dtype).eps + 1e-11, 1e-14)


def test_incomplete_beta(dtype):
    a, b = np.tile(SHAPES, 2)
    x = [*special.betaincinv(*SHAPES, CHANCES), *CHANCES]
    arguments, found = on_kernel(jsp.betainc, dtype, a, b, np.clip(x, 1e-30, 1))
    assert_near(found, special.betainc(*arguments), absolute=1e-15)


def test_incomplete_gamma(dtype):
    def both(a, x):
        return jsp.gammainc(a, x), jsp.gammaincc(a, x)

    a = np.minimum(SHAPES[0], 1e5)  # SciPy loses digits beyond
    x = [*special.gammaincinv(a, CHANCES), *special.gammainccinv(a, CHANCES), *SHAPES[1]]
    arguments, found = on_kernel(both, dtype, np.tile(a, 3), np.clip(x, 1e-30, None))
    assert_near(found[0], special.gammainc(*arguments))
    assert_near(found[1], special.gammaincc(*arguments))


@pytest.mark.slow
def test_the_edges_of_the_domains(dtype):
    def function(a, b, x):
        return jsp.betainc(a, b, x), jsp.gammainc(a, x), jsp.gammaincc(a, x)

    edges = [edge for edge in EDGES if edge not in (1e-30, 1e30)]
    arguments, found = on_kernel(
        function, dtype, *np.array(list(itertools.product(edges, repeat=3))).T
    )
    with jax.enable_x64():
        np.testing.assert_allclose(found[0], jax.jit(jsp.betainc)(*arguments), 1e-6)
    np.testing.assert_allclose(found[1], special.gammainc(*arguments[::2]), 1e-6)
    np.testing.assert_allclose(found[2], special.gammaincc(*arguments[::2]), 1e-6)
    _, extreme = on_kernel(function, dtype, *np.array(list(itertools.product(EDGES, repeat=3))).T)
    assert not (np.abs(np.array(extreme) - 0.5) > 0.5).any()
