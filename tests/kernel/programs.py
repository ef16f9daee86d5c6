"""Functions that, between them, use every primitive that the kernel covers.

`operations` takes two numbers. The others take two matrices and three indices.
"""

import jax
import jax.numpy as jnp
from jax import lax, random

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
        found |= {"log2": jnp.log2(a), "poles": lax.lgamma(-jnp.floor(jnp.abs(a)))}
        found["gradient"] = jax.grad(lambda x: jnp.sin(x) + x * x)(x)
        found |= {"digamma": lax.digamma(x + jnp.abs(b)), "betainc": lax.betainc(x, y, 1 / x)}
        found |= {"igamma": lax.igamma(x, y), "igammac": lax.igammac(x, y)}
        if hasattr(lax, "sinpi"):
            found["sinpi"] = lax.sinpi(a)
        if hasattr(lax, "fmuladd"):  # the primitives of newer versions
            found |= {"fmuladd": lax.fmuladd(a, x, a), "one_minus_square": lax.one_minus_square(a)}
            found["polynomial"] = jnp.polyval(jnp.array([x, y, x]), jnp.abs(a))
    return found


def views(x, y, _):
    return [
        *(x.T, x[::-1], x[:, ::2], x[1:, -1], x[:0], x.ravel(), (x + y).reshape(x.shape[::-1])),
        lax.reshape(x, x.shape, (1, 0)),
        jnp.broadcast_to(x[:, None], (len(x), 2, x.shape[1])).transpose(2, 0, 1),
        *(jnp.concatenate([x, y[:, :1]], 1), jnp.stack([x, y], 1), jnp.tile(x, (2, 3))),
        *(jnp.split(x, [1], 1), jnp.unstack(x + y)[-1], jnp.roll(x, 1, 0), jnp.tril(x)),
        lax.pad(x, y[0, 0], [(1, 2, 0), (-1, 2, 1)]),
        *(jnp.diagonal(x), jnp.kron(y[:2, :2], x), jnp.outer(x[0], y[:, 0]), jnp.diff(x, axis=0)),
    ]


def reads(x, y, i):
    return [
        *(x[i[0]], x[i[0], i[1]], (x + y)[:, i[2]], x[i], x[i, i[::-1]], x[i[:, None], i[None]]),
        *(x.at[i].get(mode="fill"), x.at[i].get(mode="fill", fill_value=7), x[i.astype("uint8")]),
        lax.dynamic_slice(x * y, (i[0], i[1]), [(size + 1) // 2 for size in x.shape]),
        jnp.take(x, i, axis=1, mode="wrap"),
        jnp.take_along_axis(x, y.astype("int32"), axis=1),
        jax.vmap(lambda row, place: row[place])(x, y[:, 0].astype("int32")),
    ]


def updates(x, y, i):
    rows = jnp.resize(y, (3, x.shape[1]))
    return [
        *(x.at[i[0]].set(y[0]), x.at[i[0], i[1]].set(5), x.at[:, i[1]].add(y[:, 0])),
        *(getattr(x.at[i], name)(rows) for name in ("add", "subtract", "multiply", "min", "max")),
        *(x.at[i].add(rows, mode="clip"), x.at[i[0]].apply(jnp.square), x.at[0].set(x[-1])),
        lax.dynamic_update_slice(x, y[: (len(y) + 1) // 2, :1], (i[0], i[1])),
        jax.vmap(lambda row, place: row.at[place].add(1))(x, y[:, 0].astype("int32")),
        x,
    ]


def reductions(x, y, _):
    functions = jnp.sum, jnp.max, jnp.min, jnp.argmax, jnp.argmin, jnp.any, jnp.all
    return [
        *(function(x, axis) for function in functions for axis in (0, 1, None)),
        *(jnp.sign(y).prod(1), jnp.logical_xor.reduce(y > 0, 0), (y > 0).max(0), x[:0].sum(0)),
        *(y.cumsum(0), lax.cummax(x, 1, reverse=True), lax.cummin(y, 0), jnp.sign(y).cumprod(1)),
        lax.reduce((y, -y), (y.dtype.type(0),) * 2, lambda a, b: (a[0] + b[0], a[1] + b[1]), (0,)),
        jnp.sqrt(jnp.square(y.ravel())).sum(),
    ]


def products(x, y, _):
    return [
        *(
            x @ y.T,
            y.T @ x,
            x @ y[0],
            y[:, 0] @ x,
            x[0] @ y[0],
            jnp.vecdot(x, y),
            (x > 0) @ (y.T > 0),
        ),
        *(jnp.tensordot(x, y), jnp.einsum("ij,ik->ikj", x, y), jnp.einsum("ij,kj,kl->li", y, y, y)),
    ]


def windows(x, y, _):
    low, high = (-jnp.inf, jnp.inf) if x.dtype.kind == "f" else (-(2**31), 2**31 - 1)
    ends = [(0, lax.add), (low, lax.max), (high, lax.min)]
    return [
        *(lax.reduce_window(x, x.dtype.type(a), b, (1, 2), (1, 1), "SAME") for a, b in ends),
        jnp.convolve(x[0], y[:, 0]),
    ]


def sorts(x, y, _):
    return [
        jnp.sort(x, 0),
        jnp.argsort(x, 1),
        jnp.lexsort((x[0], y[0])),
        jnp.argsort(-y[0]),
        lax.top_k(x, 1),
        lax.top_k(x, x.shape[1]),
        jnp.searchsorted(jnp.sort(y[0]), x),
    ]


def control(x, y, i):
    def halve(carry):
        return carry[0] + 1, carry[1] / 2 if x.dtype.kind == "f" else carry[1] // 2

    def halvings(start):
        return lax.while_loop(lambda carry: (carry[1] > 1) & (carry[0] < 9), halve, (0, start))

    return [
        lax.cond(x[0, 0] < 0, lambda: x, lambda: -y),
        lax.switch(i[0], [lambda: x, lambda: y, lambda: x * y]),
        lax.scan(lambda top, row: (jnp.maximum(top, row), top), y[0], x, reverse=True),
        halvings(x[0, 0]),
        jax.vmap(halvings)(y[0]),
    ]


def factors(x, y, _):
    """Pivots are powers of two, so nothing is rounded."""
    size = min(x.shape)
    steep = jnp.diag(4 ** jnp.arange(1, size + 1)).astype(x.dtype)
    return [
        lax.linalg.cholesky(jnp.diag(jnp.where(jnp.isfinite(x[0, :size]), x[0, :size], 1))),
        lax.linalg.triangular_solve(steep + 1, y[:size, :1], left_side=True, lower=True),
        lax.linalg.lu(steep[::-1] * jnp.where(jnp.isfinite(x[0, 0]), x[0, 0], 1)),
        lax.linalg.lu_pivots_to_permutation((x > y).sum(1, "int32") % 3, 4),
        *(jnp.linalg.qr(steep), jnp.linalg.eigvalsh(steep), jnp.linalg.svdvals(steep)),
    ]


def draws(x, y, i):
    """Samplers at the edges of their parameters, where a loop might never end."""
    key = random.wrap_key_data(random.key_data(random.fold_in(random.key(i[0]), i[1])))
    chances = jnp.where(jnp.abs(x[0]) > 1, 1 / jnp.abs(x[0]), x[0])
    chances = jnp.where(jnp.signbit(chances), -chances / 2, chances)  # XLA's own never ends on -0
    return [
        *(random.key_data(random.split(key)), random.bits(key, (3,))),
        *(random.bernoulli(key, chances), random.categorical(key, x)),
        *(random.binomial(key, 9.0, chances), random.binomial(key, y[0], 0.25)),
        random.multinomial(key, 9.0, jnp.array([0.25, 0.25, 0.5]) + jnp.nan_to_num(0 * x[0, 0])),
        jax.vmap(random.poisson)(random.split(key, len(y[0])), jnp.minimum(y[0], 32)),
        random.gamma(key, jnp.abs(y[0])),
        lax.cumlogsumexp(jnp.abs(x) + 1, 1, reverse=True),
    ]
