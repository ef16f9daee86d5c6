import jax
import jax.numpy as jnp

from jaxbandits.numerics.pytree import Pytree, static
from jaxbandits.numerics.solvers import only_if


class Double(Pytree):
    value: float

    def apply(self):
        return 2 * self.value


class Triple(Pytree):
    value: float

    def apply(self):
        return 3 * self.value


class Sized(Pytree):
    value: float
    size: int = static(default=2)


def test_classes_with_one_layout_do_not_share_a_compilation():
    apply = jax.jit(lambda tree: tree.apply())
    assert [apply(Double(1.0)), apply(Triple(1.0))] == [2, 3]


def test_only_static_fields_recompile():
    traces = []
    fill = jax.jit(lambda tree: traces.append(1) or jnp.full(tree.size, tree.value))
    assert [len(fill(tree)) for tree in (Sized(1.0), Sized(2.0), Sized(1.0, 3))] == [2, 2, 3]
    assert len(traces) == 2


def test_only_if_skips_the_work_when_no_run_needs_it():
    calls = []

    def work(x):
        jax.debug.callback(lambda: calls.append(1))
        return x + 1

    batch = jax.jit(jax.vmap(lambda needed, x: only_if(needed, work, x, -x)))
    assert batch(jnp.array([False, False]), jnp.ones(2)).tolist() == [-1, -1]
    assert not calls
    assert batch(jnp.array([False, True]), jnp.ones(2)).tolist() == [-1, 2]
    assert calls
