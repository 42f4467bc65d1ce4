"""Primitives on vectors. The `vector` spelling of each names a function in here."""
