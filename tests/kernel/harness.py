"""Running a function through the kernel and through XLA, on the same runs."""

import jax
import numpy as np

from jaxbandits.kernel import codegen, frontend, target
from jaxbandits.kernel.runtime import Kernel

TOLERANCE = {np.dtype("float32"): 2e-5, np.dtype("float64"): 1e-11}


def matrices(dim, dtype, runs=5):
    """A definite matrix (dim, dim) and a plain one (dim, dim + 1) for each run."""
    rng = np.random.default_rng(dim)
    rows = rng.normal(size=(runs, dim, 3 * dim + 3))
    gram = rows @ rows.swapaxes(1, 2) / rows.shape[2] + np.eye(dim)
    return gram.astype(dtype), rng.normal(size=(runs, dim, dim + 1)).astype(dtype)


def graph_of(function, *examples):
    jaxpr, shapes = jax.make_jaxpr(function, return_shape=True)(*examples)
    return frontend.convert(jaxpr), jax.tree.structure(shapes)


def compiled(function, arguments, shared=(), lanes=8, on=None):
    """Each argument has a first axis of runs. Those at the positions `shared` keep only one run."""
    graph, structure = graph_of(function, *(one[0] for one in arguments))
    assert codegen.unsupported(graph) is None
    varies = [place not in shared for place in range(len(arguments))]
    kernel = Kernel(graph, varies, lanes, on or target.host())

    def call(*arguments, monitor=None):
        laid_out = [(x if own else x[:1])[None] for x, own in zip(arguments, varies, strict=True)]
        outputs = kernel(laid_out, 1, len(arguments[0]), monitor)
        return structure.unflatten(output[0] for output in outputs)

    return call


def by_xla(function, arguments, shared=()):
    """One run at a time, so that no batching rule stands between the function and XLA."""
    jitted = jax.jit(function)
    runs = [
        jitted(*(x[0 if place in shared else run] for place, x in enumerate(arguments)))
        for run in range(len(arguments[0]))
    ]
    return jax.tree.map(lambda *leaves: np.stack(leaves), *runs)


def assert_same(found, expected, scale=0.0, slack=1):
    """Integers must be equal, and floats close, relative to their own size or to `scale`."""
    pairs = zip(jax.tree.leaves_with_path(found), jax.tree.leaves(expected), strict=True)
    for (path, a), b in pairs:
        assert (a.dtype, a.shape) == (b.dtype, b.shape), path
        if a.dtype.kind == "f":
            relative = slack * TOLERANCE[a.dtype]
            absolute = relative * scale + 4 * float(np.finfo(a.dtype).tiny)
            np.testing.assert_allclose(a, b, relative, absolute, err_msg=str(path))
        else:
            np.testing.assert_array_equal(a, b, err_msg=str(path))


def check(function, *arguments, shared=(), lanes=8, **closeness):
    with jax.enable_x64(any(one.dtype.itemsize == 8 for one in arguments)):
        found = compiled(function, arguments, shared, lanes)(*arguments)
        assert_same(found, by_xla(function, arguments, shared), **closeness)
    return found


def kernel_jit(function, static_argnums=None):
    """Like `jax.jit`, but by the kernel, which compiles several times as fast as XLA.

    It returns NumPy arrays. Only the first argument may be static.
    """
    kernels = {}

    def call(*arguments):
        static = arguments[: static_argnums is not None]
        leaves, structure = jax.tree.flatten(arguments[len(static) :])
        leaves = [np.asarray(leaf) for leaf in leaves]
        leaves = [leaf.astype(jax.dtypes.canonicalize_dtype(leaf.dtype))[None] for leaf in leaves]
        signature = static, structure, *((leaf.shape, leaf.dtype) for leaf in leaves)
        if signature not in kernels:
            kernels[signature] = compiled(
                lambda *leaves: function(*static, *structure.unflatten(leaves)), leaves, lanes=1
            )
        return jax.tree.map(lambda leaf: leaf[0], kernels[signature](*leaves))

    return call
