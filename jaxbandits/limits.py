"""The largest problem that is accepted."""

MAX_DIM = 2_000
"""On data, the blocks of a Gram matrix may together be as large as a dense one of this order."""
MAX_ARMS = 100_000
MAX_DATA_ARMS = 10_000
MAX_DATA_CELLS = 2_000_000_000
"""Rows × arms, since the rewards are held as a table."""
MAX_HORIZON = 100_000_000
