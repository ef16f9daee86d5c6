"""`eigh`, `svd` and `qr` against NumPy's in float64, on hard matrices and at extreme scales."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxbandits.kernel import codegen
from tests.kernel.harness import compiled, graph_of

slow = pytest.mark.slow


@pytest.fixture(params=["float32", pytest.param("float64", marks=slow)])
def dtype(request):
    with jax.enable_x64(request.param == "float64"):
        yield np.dtype(request.param)


def matrices(rows, columns, dtype):
    rng, size, info = np.random.default_rng(rows), min(rows, columns), np.finfo(dtype)
    left, right = (np.linalg.qr(rng.normal(size=(n, size)))[0] for n in (rows, columns))
    right = left if rows == columns else right
    spectra = np.ones(size), np.arange(size) // 2, 100.0 ** -np.arange(size), np.eye(size)[0]
    plain, graded = rng.normal(size=(rows, columns)), 30.0 ** -np.arange(rows)[:, None]
    return np.array(
        [
            *(left * spectrum @ right.T for spectrum in spectra),
            *(plain * scale for scale in (1, 0, info.max / 1000, info.tiny / info.eps**2, graded)),
            *(np.ones_like(plain), np.eye(rows, columns)[::-1], plain > 1, np.triu(plain, 1)),
        ],
        dtype,
    )


def assert_near(found, expected, given, units=True):
    """Within a few roundings of the given matrix's norm, or of 1."""
    norm = np.linalg.norm(given.astype(float) / 64, 2) * 64 if units else 1
    tolerance = 4 * (2 + np.sqrt(max(given.shape))) * float(np.finfo(given.dtype).eps)
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance * norm)


def assert_orthonormal(columns, given):
    assert_near(columns.T.astype(float) @ columns, np.eye(columns.shape[1]), given, units=False)


def played(function, given):
    """The results of each run. They must not depend on its neighbours, which may be not finite."""
    kernel = compiled(function, [given], lanes=4)
    results, spoilt = kernel(given), given[::-1].copy()
    spoilt[1::3, -1, 0], spoilt[2::3, 0, 0] = np.nan, np.inf
    for result, beside in zip(*map(jax.tree.leaves, (results, kernel(spoilt))), strict=True):
        np.testing.assert_array_equal(beside[::3], result[::-1][::3])
    assert np.isnan(jax.tree.leaves(kernel(spoilt))[0][1::3]).reshape(4, -1).any(1).all()
    return zip(given, *results, strict=True)


@pytest.mark.parametrize("size", [3, 10, *(pytest.param(n, marks=slow) for n in (1, 2, 40))])
def test_eigh(size, dtype):
    def function(a):
        return *jnp.linalg.eigh(a, symmetrize_input=False), jnp.linalg.eigvalsh(
            a.T, "U", symmetrize_input=False
        )

    for given, values, vectors, of_upper in played(function, matrices(size, size, dtype)):
        a = np.tril(given) + np.tril(given, -1).T
        assert_near(values, np.linalg.eigvalsh(a.astype(float)), a)
        assert_near(vectors * values.astype(float) @ vectors.T, a, a)
        assert_orthonormal(vectors, a)
        np.testing.assert_array_equal(of_upper, values)


SHAPES = [(6, 6), (3, 7), *(pytest.param(s, marks=slow) for s in [(1, 1), (5, 1), (300, 12)])]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_svd(shape, dtype):
    def function(a):
        return *jnp.linalg.svd(a, full_matrices=max(shape) < 99), jnp.linalg.svdvals(a)

    size = min(shape)
    for a, left, values, right, alone in played(function, matrices(*shape, dtype)):
        assert_near(values, np.linalg.svdvals(a.astype(float)), a)
        assert_near(left[:, :size] * values.astype(float) @ right[:size], a, a)
        assert_orthonormal(left, a)
        assert_orthonormal(right.T, a)
        np.testing.assert_array_equal(alone, values)


@pytest.mark.parametrize("shape", SHAPES[1:], ids=str)
def test_qr(shape, dtype):
    given = matrices(*shape, dtype)
    for number, (a, r, q) in enumerate(played(lambda a: jnp.linalg.qr(a)[::-1], given)):
        assert_near(q.astype(float) @ r, a, a)
        assert_orthonormal(q, a)
        if number == 4:  # of full rank, so its factors are unique but for LAPACK's signs
            np.testing.assert_allclose(r, np.linalg.qr(a)[1], atol=1e-4)


@slow
@pytest.mark.parametrize("shape", [(9, 5), (5, 9)], ids=str)
def test_least_squares_of_deficient_rank(shape, dtype):
    def function(a, b):
        batch = jnp.linalg.pinv(jnp.stack([a, 2 * a]), 1e-4)
        return jnp.linalg.lstsq(a, b, 1e-4)[::2], batch, jnp.linalg.matrix_rank(a)

    rng, (rows, columns) = np.random.default_rng(0), shape
    factors = [(rng.normal(size=(rows, n)), rng.normal(size=(n, columns))) for n in range(1, 6)]
    a = np.array([left @ right for left, right in factors], dtype)
    b = rng.normal(size=(5, rows)).astype(dtype)
    (solutions, ranks), inverses, counted = compiled(function, [a, b], lanes=4)(a, b)
    expected, tolerance = np.linalg.pinv(a.astype(float), 1e-4), 2000 * np.finfo(dtype).eps
    np.testing.assert_allclose(inverses, np.stack([expected, expected / 2], 1), atol=tolerance)
    np.testing.assert_allclose(solutions, (expected @ b[..., None])[..., 0], atol=tolerance)
    assert ranks.tolist() == counted.tolist() == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda a: jnp.linalg.eigh(a.astype("complex64")), "complex64"),
        (lambda a: jax.scipy.linalg.qr(a, pivoting=True), "qr"),
        (lambda a: jnp.linalg.svd(a[:0]), "svd"),
    ],
)
def test_another_form_is_left_to_xla(function, name):
    assert name in codegen.unsupported(graph_of(function, np.eye(3, dtype="float32"))[0])
