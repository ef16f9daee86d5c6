"""What a bandit paper's policy would call runs on the kernel, on a CPU and in a GPU's threads."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax, random
from jax.scipy import linalg, special, stats

import jaxbandits as jb
from jaxbandits.kernel import codegen
from jaxbandits.kernel.launches import ThreadKernel
from jaxbandits.kernel.threads import Scope
from jaxbandits.numerics.pytree import where
from tests.kernel.emulator import Emulator
from tests.kernel.harness import assert_same, compiled, graph_of

pytestmark = pytest.mark.slow


def test_the_usual_calls_are_covered():
    def function(v, m):
        key, la = random.key(0), jnp.linalg
        return [
            *(random.multivariate_normal(key, v, m, method=x) for x in ("cholesky", "eigh", "svd")),
            *(random.beta(key, v, v), random.dirichlet(key, v), random.orthogonal(key, 3)),
            *(random.permutation(key, 2000), random.choice(key, 5, (3,), False, v)),
            *(la.slogdet(m), la.inv(m), la.norm(m, 2), la.cond(m), la.pinv(m, hermitian=True)),
            *(linalg.expm(m), linalg.toeplitz(v), linalg.lu_solve(linalg.lu_factor(m), v)),
            *(jnp.searchsorted(v, v), jnp.partition(v, 2), jnp.polyfit(v, v, 2), jnp.cov(m)),
            *(stats.beta.logpdf(v, v, v), stats.t.logpdf(v, v), stats.chi2.sf(v, v)),
            jax.grad(lambda m: la.eigvalsh(m)[0] + special.gammaln(m).sum())(m),
        ]

    graph, _ = graph_of(function, np.ones(5, "float32"), np.eye(5, dtype="float32"))
    assert codegen.unsupported(graph) is None


def features(xs, rewards):
    """Numbers that need every operation, and that do not depend on the signs of any vectors."""
    values, vectors = jnp.linalg.eigh(xs.T @ xs + jnp.eye(xs.shape[1]))
    wins, losses = 1 + (rewards > 0).sum(dtype=xs.dtype), 1 + (rewards < 0).sum(dtype=xs.dtype)
    smooth = jnp.convolve(rewards, jnp.array([0.25, 0.5, 0.25], xs.dtype), "same")
    numbers = [
        *(
            special.betainc(wins, losses, 0.5),
            special.digamma(wins),
            special.gammainc(wins, losses),
        ),
        *(jnp.quantile(smooth, 0.3), lax.top_k(smooth, 3)[0].sum()),
    ]
    return jnp.linalg.lstsq(xs, rewards)[0], vectors / values[None] @ vectors.T, jnp.stack(numbers)


class Eclectic(jb.Policy):
    """It plays the arms in turn, so that every back end sees the same rounds."""

    def init(self, problem, key):
        return problem.zeros(40, problem.dim), problem.zeros(40), jnp.int32(0)

    def select(self, state, arms, available, key):
        estimate, inverse, numbers = features(*state[:2])
        info = jb.Info(estimate=estimate, bonus=jnp.vecdot(arms @ inverse, arms) + numbers.sum())
        return state[2] % len(arms), state, info

    def update(self, state, index, x, reward):
        xs, rewards, rounds = state
        return xs.at[rounds % 40].set(x), rewards.at[rounds % 40].set(reward), rounds + 1


def test_a_users_policy_agrees_with_xla():
    options = {"horizon": 60, "trials": 3, "record": ["estimate", "bonus"], "dtype": "float64"}
    kernel, xla = (
        jb.simulate({"dim": 5}, Eclectic, backend=name, workers=1, progress=False, **options)
        for name in ("kernel", "xla")
    )
    assert kernel.summary().backend.item() == "kernel"
    for name in options["record"]:
        np.testing.assert_allclose(kernel.data[name], xla.data[name], 1e-5, 1e-6)  # float32 draws


@pytest.mark.parametrize(("dim", "backend"), [(6, "kernel"), (40, "xla")])
def test_auto_leaves_a_large_decomposition_to_lapack(dim, backend):
    result = jb.simulate({"dim": dim}, Eclectic, horizon=2, trials=1, workers=1, progress=False)
    assert result.summary().backend.item() == backend


def test_a_gpus_threads_give_the_bits_of_a_cpus_lanes():
    def function(xs, rewards):
        def step(n, table):
            return where(rewards[n] > 0, table.at[n].add(table[n + 1]), table)

        return features(lax.fori_loop(0, 9, step, xs), rewards), jnp.argsort(xs.ravel().round())

    rng = np.random.default_rng(0)
    arguments = [rng.normal(size=(35, 40, *more)).astype("float32") for more in [(5,), ()]]
    graph, structure = graph_of(function, *(one[0] for one in arguments))
    kernel = ThreadKernel(graph, [Scope.THREAD] * 2, 2**20, Emulator("sm_80"))
    found = [one[0] for one in kernel([x[None] for x in arguments], 1, 35, jax.devices()[0])]
    expected = compiled(function, arguments)(*arguments)
    jax.tree.map(np.testing.assert_array_equal, structure.unflatten(found), expected)
    assert_same(expected, jax.vmap(function)(*arguments), scale=1)
