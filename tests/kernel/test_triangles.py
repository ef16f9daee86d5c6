"""Halves of matrices that the kernel leaves out, and the tiles in which it computes the rest."""

import itertools

import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbandits.kernel import codegen, target
from jaxbandits.kernel.triangles import Half, Triangles
from tests.kernel.harness import check, compiled, graph_of, matrices


def factor(gram):
    return lax.linalg.cholesky(gram, symmetrize_input=False)


def inverse(root, **options):
    identity = jnp.broadcast_to(jnp.eye(root.shape[-1], dtype=root.dtype), root.shape)
    return lax.linalg.triangular_solve(root, identity, **{"lower": True, **options})


def products(gram, b):
    lower, upper, rows = jnp.tril(gram), jnp.triu(gram), jnp.concat([b.T, 2 * b.T])
    both = jnp.stack([lower, 2 * lower])
    return [
        *(rows @ lower, rows @ upper, lower @ b, upper @ b, lower @ upper, upper @ lower),
        *(lower @ lower, lower @ b[:, 0], b[:, 0] @ lower, jnp.tril(gram, 1) @ b),
        jnp.square(rows @ inverse(factor(gram), left_side=True).T).sum(axis=1),
        jnp.tril(jnp.stack([gram, -gram])) @ b,
        jnp.einsum("iab,ica->ibc", jnp.tril(both), jnp.stack([rows, -rows])),
        jnp.einsum("ab,ab->a", lower, gram),
        factor(gram + (rows.T * rows.T[:1] ** 2) @ rows),
    ]


def solves(gram, b):
    full, names = gram + 0.1 * b[:, 1:], ("left_side", "lower", "transpose_a")
    return [
        lax.linalg.triangular_solve(full, side(full), **dict(zip(names, flags, strict=True)))
        for flags in itertools.product([True, False], repeat=3)
        for side in (jnp.tril, jnp.triu)
    ]


@pytest.mark.parametrize(("dim", "lanes"), [(3, 8), (7, 16), (14, 1), (19, 8)])
def test_products_and_solves_of_triangles_agree_with_xla(dim, lanes):
    def function(gram, b):
        return products(gram, b) + solves(gram, b)

    check(function, *matrices(dim, "float32", runs=2), lanes=lanes, scale=30)


def test_the_bits_do_not_depend_on_the_tiles():
    def function(gram, b):
        root = factor(gram + b @ b.T)
        return jnp.square(b.T @ inverse(root, left_side=True).T).sum(axis=1), root

    arguments = matrices(17, "float32")
    found = [compiled(function, arguments, lanes=lanes)(*arguments) for lanes in (1, 8, 32)]
    for other in found[1:]:
        for a, b in zip(found[0], other, strict=True):
            np.testing.assert_array_equal(a, b)


def sums(gram, x, finish):
    """A sum of outer products that a loop carries, and of which it needs only the factor."""

    def step(carry, row):
        total = 0.9 * carry[0] + jnp.outer(row, row)
        root = lax.cond(row[0] > 0, factor, lambda total: factor(2 * total), total)
        return (total, carry[1] + root[-1].sum()), None

    total, trace = lax.scan(step, (gram, 0 * x[0, 0]), x.T)[0]
    return finish(total), trace


@pytest.mark.parametrize("finish", [factor, lambda total: total, lambda total: total[:2, 1:]])
def test_a_carried_matrix_is_whole_if_anything_reads_its_upper_half(finish):
    arguments = matrices(6, "float32")
    check(lambda gram, x: sums(gram, x, finish), *arguments, scale=10)
    graph, _ = graph_of(lambda gram, x: sums(gram, x, finish), *(x[0] for x in arguments))
    (loop,) = (op for op in graph.ops if op.name == "scan")
    assert Triangles(graph).is_read_above(loop.outputs[0]) == (finish is not factor)


@pytest.mark.parametrize(
    ("function", "zeros"),
    [
        (jnp.tril, Half.ABOVE),
        (jnp.triu, Half.BELOW),
        (lambda x: jnp.tril(x, 1), Half.NONE),
        (lambda x: jnp.tril(x, -1).T, Half.BELOW),
        (lambda x: jnp.triu(jnp.tril(x)), Half.BOTH),
        (lambda x: jnp.where(np.tri(5, dtype=bool), x, 0), Half.ABOVE),
        (lambda x: jnp.where(np.tri(5, dtype=bool), x, 1), Half.NONE),
        (lambda x: inverse(factor(x), left_side=True, transpose_a=True), Half.BELOW),
        (lambda x: lax.cond(x[0, 0] > 0, jnp.tril, factor, x), Half.ABOVE),
        (lambda x: lax.cond(x[0, 0] > 0, jnp.triu, factor, x), Half.NONE),
        (lambda x: lax.fori_loop(0, 3, lambda _, y: y + x, jnp.tril(x)), Half.NONE),
    ],
)
def test_which_halves_are_known_to_be_zero(function, zeros):
    gram = matrices(5, "float32")[0][0]
    graph, _ = graph_of(function, gram)
    assert Triangles(graph).zeros(graph.outputs[0]) == zeros
    found = np.asarray(function(gram))
    halves = {Half.ABOVE: np.triu(found, 1), Half.BELOW: np.tril(found, -1)}
    assert not any(halves[side].any() for side in zeros)


def test_a_mask_is_worked_out_as_the_program_would():
    def function(gram, b):
        turned = lax.broadcast_in_dim(jnp.tri(20, dtype=bool), (2, 20, 20), (2, 1))
        rows, columns = (lax.broadcasted_iota("int8", gram.shape, axis) + 120 for axis in (0, 1))
        return [jnp.where(mask, gram, 0) @ b for mask in (turned, rows >= columns)]  # these wrap

    check(function, *matrices(20, "float32", runs=2), scale=10)


def test_a_triangle_halves_the_multiplications():
    def count(side):
        graph, _ = graph_of(lambda w, x: jnp.square(x @ side(w).T).sum(axis=1), *ones)
        text = codegen.generate(graph, [True, False], 8, target.host().processor).text
        return text.count("call <8 x float> @llvm.fmuladd")

    ones = np.ones((10, 10), "float32"), np.ones((50, 10), "float32")
    assert (count(jnp.tril), count(jnp.abs)) == (45, 90)  # a sum's first term adds nothing
