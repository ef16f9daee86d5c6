"""The search for the path of θ on which a policy has the most regret."""
