"""jaxbandits with its other back end."""

import functools

from benchmarks import product

prepare = functools.partial(product.prepare, backend="xla")
