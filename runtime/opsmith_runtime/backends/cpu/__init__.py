"""The CPU backend: NumPy arrays, and formulas compiled to vector code that threads share."""
