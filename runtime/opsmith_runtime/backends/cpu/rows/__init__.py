"""Kernels that reduce: a few passes over each row, in vectors along the rows or across them."""
