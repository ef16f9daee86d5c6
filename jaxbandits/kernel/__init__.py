"""A compiler from a traced JAX function to one machine-code kernel, through LLVM.

The function is written for one run. The kernel computes many runs at once, one in each lane of the
processor's vectors, or one in each thread of a GPU. The modules are the compiler's steps:

- `frontend` turns a jaxpr into a `graph`, and `rewrites` spells a few operations in simpler ones.
- `lanes` finds the values that differ between lanes, and `fusion` those that need to be stored.
  `triangles` finds the halves of matrices that are zero or unread.
- `emitter` walks the graph, and hands each operation to its rule in `elementwise`, `indexing`,
  `reductions`, `linalg` or `control`. The rules work on lazy `arrays` that `memory` places, and
  write LLVM's `ir`.
- For a CPU, `codegen` wraps the result in a function, a `target` turns that into machine code, and
  `runtime` loads it and calls it on NumPy arrays.
- For a GPU, `stages` first cuts the graph. Then `threads` wraps each stage, `nvptx` turns it into
  PTX, and `launches` has XLA run it.
"""
