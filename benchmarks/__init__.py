"""The product beside the obvious ways to do its work. Run `python -m benchmarks --help`."""
