"""A compiler from a traced JAX function to one machine-code kernel, through LLVM.

The function is written for one run. The kernel computes many runs at once, one in each lane of the
processor's vectors. The modules are the compiler's stages, in this order:

- `frontend` turns a jaxpr into a `graph`, and `rewrites` spells a few operations in simpler ones.
- `lanes` finds the values that differ between lanes, and `fusion` those that need to be stored.
- `emitter` walks the graph, and hands each operation to its rule in `elementwise`, `indexing`,
  `reductions`, `linalg` or `control`. The rules work on lazy `arrays`, and write LLVM's `ir`.
- `codegen` wraps the result in a function, which a `target` turns into machine code.
- `runtime` loads that code and calls it on NumPy arrays.
"""
