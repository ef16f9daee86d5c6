"""Pytrees, small linear algebra, links and solvers: every speed trick of a round."""
