"""NumPy without its floating-point warnings, for a twentieth of the cost of `np.errstate`."""

from contextvars import Context

import numpy as np

_context = Context()
_context.run(np.seterr, all="ignore")

# `quiet().run(function, ...)`. It gives a copy, since only one thread at a time can be in each.
quiet = _context.copy

_watching = Context()
_watching.run(np.seterr, all="ignore", over="raise", under="raise")

# Likewise, but a result that is out of range is a FloatingPointError.
in_range = _watching.copy
