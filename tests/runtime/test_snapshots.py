"""What a pullback keeps of its inputs."""

import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from tests.arrays import assert_same

import opsmith


@pytest.mark.parametrize("size", [3, 70_000])
def test_a_read_only_array_may_change_through_an_earlier_view(size):
    x = np.full(size, 3.0)
    earlier = x[:]
    x.flags.writeable = False
    _, pullback = opsmith.vjp.square(x)
    earlier[:] = 100
    assert_same(pullback(np.ones(size))[0], np.full(size, 6.0))


VIEWS = {
    "windows": lambda x: sliding_window_view(x.ravel()[:2000], 200),
    "reversed windows": lambda x: sliding_window_view(x.ravel()[:2000], 200)[::-1],
    "hopping windows": lambda x: sliding_window_view(x.ravel()[3000::-1], 400)[::3, ::2],
    "windows of a column": lambda x: sliding_window_view(x[:, 7], 200),
    "patches": lambda x: sliding_window_view(x[:40, 3:43], (20, 20)),
    "a broadcast row": lambda x: np.broadcast_to(x[1], (3000, 100)),
    "a broadcast block": lambda x: np.broadcast_to(x[::-40, None, :3], (50, 2000, 3)),
    "a broadcast number": lambda x: np.broadcast_to(x[1, 1:2], (600, 500)),
    "broadcast windows": lambda x: as_strided(x, (30, 1, 100, 100), (0, 3, 8, 8)),
}


@pytest.mark.parametrize("view", VIEWS)
def test_elements_that_share_memory_are_kept_once(view):
    memory = np.random.default_rng(0).standard_normal((2000, 100))
    x = VIEWS[view](memory)
    expected = 2 * x
    opsmith.vjp.square(x)
    tracemalloc.start()
    pullback = opsmith.vjp.square(x)[1]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < x.nbytes / 10
    memory[:] = 0
    assert np.array_equal(pullback(np.ones(x.shape))[0], expected)
