import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import random

from jaxbandits.kernel import codegen
from tests.kernel.harness import check, graph_of

SEEDS = np.array([0, 1, 7, 2**31 - 1, -1, -(2**31), 12345, 99, 5], "int32")
CLOSED_OVER = random.split(random.key(3), 5)


@pytest.mark.parametrize(("dtype", "shared", "lanes"), [("int32", (), 8), ("int64", (0,), 4)])
def test_the_bits_are_jaxs(dtype, shared, lanes):
    def function(seed, number):
        key = random.key(seed)
        keys = random.split(random.fold_in(key, number), (2, 3))
        raw = random.split(random.PRNGKey(seed))
        return [
            *map(random.key_data, (keys, raw, random.fold_in(CLOSED_OVER[number % 5], 1))),
            *(random.bits(key, (11,), f"uint{bits}") for bits in (8, 16, 32, 8 * seed.itemsize)),
            jax.vmap(lambda key: random.bits(key, (2, 2)))(keys[1]),
            random.randint(key, (3,), -5, 1000),
            random.permutation(key, 7),
            random.key_data(jnp.take(CLOSED_OVER, number)),
        ]

    check(
        function,
        SEEDS.astype(dtype) * (1 + 2**20 * (dtype == "int64")),
        SEEDS,
        shared=shared,
        lanes=lanes,
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_usual_samplers_draw_what_jax_draws(dtype):
    def function(seed, x):
        key, chances = random.key(seed), jax.nn.softmax(x)
        simple = "uniform normal exponential gumbel laplace logistic cauchy rademacher"
        return [
            *(getattr(random, name)(key, (5,), dtype) for name in simple.split()),
            *(random.bernoulli(key, chances), random.categorical(key, x)),
            *(random.choice(key, 3, p=chances), random.choice(key, x, (2,), replace=False)),
            random.truncated_normal(key, -1, 2, dtype=dtype),
            random.multivariate_normal(key, x, jnp.diag(chances), dtype=dtype),
        ]

    x = np.random.default_rng(0).normal(size=(len(SEEDS), 3)).astype(dtype)
    check(function, SEEDS, x, scale=1, slack=10)


def test_samplers_that_reject_draw_what_jax_draws():
    def function(seed, shapes):
        key = random.key(seed)
        return (
            random.gamma(key, shapes),
            random.loggamma(key, shapes[0]),
            jax.vmap(random.poisson)(random.split(key, 6), shapes),
        )

    shapes = np.exp(np.random.default_rng(0).uniform(-2, 5, (len(SEEDS), 6)))
    check(function, SEEDS, shapes, scale=1)


def test_another_generator_is_not_taken_for_the_default():
    def draw(impl):
        return codegen.unsupported(
            graph_of(lambda n: random.uniform(random.key(n, impl=impl)), 0)[0]
        )

    assert draw("threefry2x32") is None
    assert "another generator" in draw("rbg")
    with jax.threefry_partitionable(False):
        assert "another generator" in draw("threefry2x32")
