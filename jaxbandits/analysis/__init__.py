"""What is made of a dataset: statistics, figures, LaTeX and the report."""
