"""Who owns the memory that a CUDA graph uses."""

import contextlib

import pytest

import opsmith

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("hardware")]

# Each needs memory besides its arguments.
CALLS = {
    "a split reduction": lambda x, y: opsmith.sum(x, out=y[0, ...]),
    "a body": lambda x, y: opsmith.cumulative_prod(x, out=y),
    "a result that is dropped": lambda x, y: opsmith.negative(opsmith.negative(x), out=y),
    "a gradient": lambda x, y: opsmith.vjp.cumulative_sum(x)[1](y),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


@pytest.fixture
def arrays(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        yield cupy.ones(40_000, "float32"), cupy.ones(40_000, "float32")


@contextlib.contextmanager
def capture(cupy):
    """Captures a graph, and launches it once."""
    stream = cupy.cuda.get_current_stream()
    stream.begin_capture()
    try:
        yield
    finally:
        graph = stream.end_capture()
    graph.launch()


@contextlib.contextmanager
def traffic(cupy):
    """The addresses that leave any pool, and those that go back."""
    taken, returned = [], []

    class Hook(cupy.cuda.MemoryHook):
        name = "traffic"

        def malloc_postprocess(self, mem_ptr, **others):
            taken.append(mem_ptr)

        def free_postprocess(self, mem_ptr, **others):
            returned.append(mem_ptr)

    with Hook():
        yield taken, returned


@each_call
def test_a_captured_call_gives_no_memory_back(cupy, arrays, call):
    call(*arrays)
    with traffic(cupy) as (taken, returned), capture(cupy):
        call(*arrays)
    assert taken
    assert not set(taken) & set(returned)


@each_call
def test_a_call_after_a_capture_keeps_nothing(cupy, arrays, call):
    with capture(cupy):
        call(*arrays)
    with traffic(cupy) as (taken, returned):
        call(*arrays)
    assert taken
    assert sorted(taken) == sorted(returned)


@each_call
def test_a_pool_chosen_for_the_capture_owns_its_memory(cupy, arrays, call):
    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc), capture(cupy):
        call(*arrays)
    assert pool.total_bytes() > pool.used_bytes() == 0


def test_a_captured_gradient_mends_a_product_out_of_range(cupy):
    with cupy.cuda.Stream(non_blocking=True):
        x, dout = cupy.array([[2.0**-600, 2.0**-600, 3], [1, 2, 3]]), cupy.array([[0.0, 0, 1]] * 2)
        _, pullback = opsmith.vjp.cumulative_prod(x, 1)
        pullback(dout)
        with capture(cupy):
            (dx,) = pullback(dout)
        assert dx.tolist() == [[3 * 2.0**-600, 3 * 2.0**-600, 0], [6, 3, 2]]
