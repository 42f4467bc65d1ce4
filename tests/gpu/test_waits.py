"""Calls that must not wait for the device, since a CUDA graph could not capture them."""

from functools import partial

import numpy as np
import pytest

import opsmith

pytestmark = pytest.mark.gpu

X, COUNTS = np.linspace(1, 2, 6), np.arange(6)


def pullback(name, *arguments):
    out, function = getattr(opsmith.vjp, name)(*arguments)
    return partial(function, out)


CALLS = {
    "isin across signs": lambda x, n: partial(opsmith.isin, n.astype("uint64"), n),
    "searchsorted across signs": lambda x, n: partial(opsmith.searchsorted, n.astype("uint64"), n),
    "argmax by blocks": lambda x, n: partial(opsmith.argmax, opsmith.tile(x, 700)),
    "cumulative_sum": lambda x, n: partial(opsmith.cumulative_sum, x),
    "cumulative_prod": lambda x, n: partial(opsmith.cumulative_prod, x),
    "the gradient of repeat by a number": lambda x, n: pullback("repeat", x, 2),
    "the gradient of repeat by an array": lambda x, n: pullback("repeat", x, n),
    "the gradient of sort": lambda x, n: pullback("sort", x),
    "the gradient of take": lambda x, n: pullback("take", x, n),
    "the gradient of take_along_axis": lambda x, n: pullback("take_along_axis", x, n),
}


@pytest.mark.parametrize("prepare", CALLS.values(), ids=CALLS)
def test_a_warm_call_does_not_wait(cupy, prepare):
    call = prepare(opsmith.to_device(X, "gpu"), opsmith.to_device(COUNTS, "gpu"))
    call()
    if hasattr(cupy, "is_stand_in"):
        cupy.cuda.events.clear()
        call()
        assert not cupy.cuda.events["synchronise"]
        return
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        try:
            call()
            assert stream.is_capturing()
        finally:
            stream.end_capture()
