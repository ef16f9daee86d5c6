import jax
import jax.numpy as jnp

from jaxbandits.numerics.pytree import Pytree, static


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
