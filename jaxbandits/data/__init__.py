"""Users' files as rounds: reading them, their columns, features and rewards. No JAX."""
