"""One run of a policy in an environment, as plain JAX. It knows nothing of batches or back ends."""
