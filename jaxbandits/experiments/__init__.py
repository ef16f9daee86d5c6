"""From what users write (a file, or the same keys in Python) to a result."""
