"""The constants of a problem, and the tunings and radii that follow from them. Formulas only."""
