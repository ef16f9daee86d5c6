"""What is kept of a run: its parts, its dataset and its folder."""
