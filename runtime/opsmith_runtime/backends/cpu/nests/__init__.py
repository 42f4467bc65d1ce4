"""Kernels for nests: computed subscripts, loops, and reductions inside reductions."""
