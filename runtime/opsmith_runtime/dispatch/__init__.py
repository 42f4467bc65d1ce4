"""From a call to a kernel.

All that follows from a call's dtypes, shapes, strides and attrs is worked out once, as a plan: a
function of `out` and the inputs. A later call with the same key goes straight to it.
"""
