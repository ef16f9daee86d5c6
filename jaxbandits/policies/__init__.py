"""Selection rules over estimators, wrappers over any policy, and the named algorithms."""
