"""Stored parts, the dataset, statistics and figures. Nothing here imports JAX."""
