"""What a policy remembers of the past, and the estimate of θ that it gives."""
