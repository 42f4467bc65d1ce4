"""Times fused formulas beside the same arithmetic in `pyopencl.array`, on one device."""

from functools import partial

import numpy as np
import pyopencl.array
from benchmarks.timing import best_medians
from pyopencl import clmath

import opsmith
from opsmith_runtime.blocks import fused

# Each has a formula, then array code.
CASES = {
    "a * b + 1": lambda a, b: a * b + 1,
    "a * sigmoid(a) * b": lambda a, b: a / (1 + clmath.exp(-a)) * b,
    "sqrt(a * a + b * b)": lambda a, b: clmath.sqrt(a * a + b * b),
    "((0.5 * a - 1) * a + 2) * a + b": lambda a, b: ((0.5 * a - 1) * a + 2) * a + b,
    "a if a > b else 0.1 * b": lambda a, b: pyopencl.array.if_positive(a - b, a, 0.1 * b),
    "log1p(exp(a)) - b": lambda a, b: clmath.log1p(clmath.exp(a)) - b,
}


def finished(function, *arrays):
    function(*arrays).queue.finish()


def main():
    random, ratios = np.random.default_rng(0), []
    print(
        "| formula | size | opsmith | pyopencl.array | ratio |\n| --- | ---: | ---: | ---: | ---: |"
    )
    for size in (1000, 1 << 20, 1 << 24):
        # The peer's temporaries come from the same memory pool as these.
        a, b = (opsmith.to_device(random.standard_normal(size, "float32"), "opencl") for _ in "ab")
        for formula, theirs in CASES.items():
            ours = fused(formula, "a", "b")
            np.testing.assert_allclose(ours(a, b).get(), theirs(a, b).get(), rtol=1e-4, atol=1e-4)
            ways = {f: [partial(finished, f, a, b)] for f in (ours, theirs)}
            own, peer = best_medians(ways).values()
            ratios.append(peer / own)
            times = f"{own * 1e6:,.0f} us | {peer * 1e6:,.0f} us"
            print(f"| `{formula}` | {size:,} | {times} | {ratios[-1]:.2f} |")
    mean = np.exp(np.log(ratios).mean())
    print(f"\nOn {a.queue.device.name}: geometric mean {mean:.2f}, least {min(ratios):.2f}.")


if __name__ == "__main__":
    main()
