"""Ctrl-C ends a kernel in which a single element takes minutes."""

import pathlib

import pytest
from tests.processes import finish, start

SPEC = """
defaults: {dtypes: [float64]}
ops:
  - name: deep
    inputs: [x]
    signature: (n)->()
    formula: sum(x[i] * sum(x[j] * sum(sin(x[k] * i + j))))
  - name: gathered_max
    inputs: {x: {}, y: {}, z: {}, p: {dtype: integer}}
    signature: (a,b),(c,b),(a,b,d),(a)->(b)
    boundary: wrap
    formula: |
      t[i, j] = min(z[i, k, d - 1] + z[j % 2, k, 6]) + y[2 * i + j, j] + x[i, j] + z[i, j, i - i]
      out[i] = max(y[k, i] + t[p[2 * k + i], i])
"""

SCRIPT = """
import importlib, signal, sys
import numpy as np
sys.path.append(sys.argv[1])
ops = importlib.import_module(sys.argv[2])
draw = np.random.default_rng(0).normal
call = eval("lambda: " + sys.argv[3])
signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 5)
try:
    while True:
        call()
except KeyboardInterrupt:
    print("ended")
"""

CALLS = [
    "ops.deep(draw(size=50_000))",
    "ops.vjp.gathered_max(draw(size=(37, 4, 8)), draw(size=(4100, 8)), draw(size=(4, 8, 4)),"
    " np.arange(4))[1](np.ones((37, 8)))",
]


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS, ids=["nested sums", "a pullback"])
def test_ctrl_c_ends_a_long_element(generate, call):
    package = generate(SPEC)
    folder = pathlib.Path(package.__file__).parents[1]
    assert finish(start(SCRIPT, folder, package.__name__, call), patience=30) == "ended"
