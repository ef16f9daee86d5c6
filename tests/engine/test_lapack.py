import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import jaxprs_in_params
from threadpoolctl import threadpool_info, threadpool_limits

from jaxbandits.engine import lapack


def largest_batch(jaxpr):
    batches = [0]
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("cholesky", "triangular_solve", "lu", "eigh"):
            batches.append(math.prod(equation.invars[0].aval.shape[:-2]))
        batches += map(largest_batch, jaxprs_in_params(equation.params))
    return max(batches)


def test_no_large_batch_reaches_lapack_and_no_value_changes():
    def factor(matrix):
        def step(total, scale):
            root = jnp.linalg.cholesky(scale * matrix)
            inverse = jax.lax.cond(scale > 1, jnp.linalg.inv, jnp.transpose, root)
            return total + inverse.sum() + jnp.linalg.eigvalsh(matrix)[0], None

        return jax.lax.scan(step, 0.0, jnp.array([1.0, 2.0]))[0]

    rows = np.random.default_rng(0).normal(size=(3, 4, 20, 60)).astype(np.float32)
    matrices, batched = rows @ rows.swapaxes(2, 3), jax.vmap(jax.vmap(factor))
    rewritten = lapack.in_small_batches(batched)
    assert largest_batch(jax.make_jaxpr(batched)(matrices).jaxpr) == 12
    assert largest_batch(jax.make_jaxpr(rewritten)(matrices).jaxpr) == 1
    np.testing.assert_allclose(jax.jit(rewritten)(matrices), jax.jit(batched)(matrices), rtol=1e-5)


def test_blas_has_one_thread_until_the_last_worker_leaves():
    def threads():
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    first, second = lapack.single_threaded(), lapack.single_threaded()
    with lapack.single_threaded():  # loads every BLAS
        pass
    with threadpool_limits(2, user_api="blas"):
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert threads() == {1}
        second.__exit__(None, None, None)
        assert threads() == {2}
