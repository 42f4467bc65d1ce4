"""Who owns a result's memory, and what a backward pass keeps."""

import weakref

import numpy as np
import pytest
import torch
from tests.bridges.tensors import drawn, gradients
from torch.profiler import ProfilerActivity, profile
from torch.testing import assert_close

from opsmith import DeviceError
from opsmith import torch as ours
from opsmith_runtime.bridges.torch import cpu

CALLS = {
    "formula": ours.gelu,
    "reduction": lambda x: ours.sum(x, 0),
    "dispatcher": torch.ops.opsmith.gelu,
    "body": lambda x: ours.matmul(x, x.T),
    "view": ours.flip,
    "list": lambda x: ours.split(x, 2)[1],
}


@pytest.mark.parametrize("rows", [2, 64, 1024])
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_results_and_gradients_can_be_freed_and_grown(call, rows):
    x = drawn(rows, 512)
    out = call(x)
    for tensor in (*gradients(out, x), out.detach()):
        storage, values = tensor.untyped_storage(), tensor.clone()
        assert len(storage) == tensor.nbytes
        assert tensor.data_ptr() % 64 == 0
        storage.resize_(2 * tensor.nbytes)
        assert torch.equal(tensor, values)
        storage.resize_(0)


def allocated(function, *arguments):
    """The sizes of the blocks that PyTorch's allocator gives in a call."""
    function(*arguments)
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as seen:
        function(*arguments)
    events = seen.profiler.kineto_results.events()
    return [each.nbytes() for each in events if each.nbytes() > 0]


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.T])
def test_a_result_is_allocated_once_and_by_pytorch(view):
    x = view(drawn(300, 200).detach())
    assert allocated(ours.gelu, x) == [x.nbytes]
    assert allocated(ours.matmul, x, x.T) == [4 * len(x) ** 2]


@pytest.mark.parametrize("op", [ours.gelu, ours.negative])
def test_a_gradient_is_written_at_once_in_its_inputs_order(op):
    x, seed = drawn(300, 200).T, torch.ones(200, 300)
    out = op(x)
    assert allocated(lambda: torch.autograd.grad(out, x, seed, retain_graph=True)) == [x.nbytes]


def test_a_large_block_is_reused_only_when_nothing_holds_it():
    x = torch.ones(1 << 20)
    address = ours.relu(x).data_ptr()
    assert allocated(ours.relu, x) == []
    view, storage = ours.add(x, 1.0)[5:], ours.add(x, 2.0).untyped_storage()
    array = ours.add(x, 3.0).numpy()
    assert view.data_ptr() == address + 20
    ours.add(x, 4.0).share_memory_()
    ours.add(x, 5.0).untyped_storage().resize_(8)
    ours.add(x, 6.0).numpy()
    last = ours.add(x, 7.0)
    assert (view[0], torch.empty(0).set_(storage)[0], array[0], last[-1]) == (2, 3, 4, 8)
    assert not last.is_shared()
    last.untyped_storage().resize_(0)


def test_results_of_one_size_have_each_their_own_shape_dtype_and_order():
    x = drawn(200, 300).detach()
    views = [x, x.T, x.view(300, 200), x.view(torch.int32), x.view(-1)]
    for view in [each for each in views for _ in range(3)]:
        assert_close(ours.negative(view), -view, check_stride=True)


def test_numpy_may_zero_and_grow_arrays_in_lent_memory():
    def work():
        np.full(10_000, 7.0)
        zeros, grown = np.zeros(10_000), np.arange(10_000.0)
        grown.resize(30_000, refcheck=False)
        return zeros, grown, np.fromstring("1 " * 50_000, sep=" ")

    zeros, grown, parsed = cpu.lending(work)
    assert cpu.loan_of(grown)[:2] == (grown.ctypes.data, 240_000)
    assert (zeros.any(), grown.sum(), parsed.sum()) == (False, sum(range(10_000)), 50_000)
    owner = weakref.ref(cpu.loan_of(grown)[2][0])
    del grown
    assert owner() is None
    assert cpu.loan_of(np.empty(10_000)) is None


def test_ctrl_c_in_an_allocation_is_no_memory_error(monkeypatch):
    def interrupted(size):
        raise KeyboardInterrupt

    x = drawn(1001, 2)
    with pytest.raises(MemoryError):
        cpu.lending(np.empty, 1 << 58)
    monkeypatch.setattr(torch, "UntypedStorage", interrupted)
    with pytest.raises(KeyboardInterrupt):
        ours.matmul(x, x.T)


def test_a_tensor_whose_storage_was_freed_is_refused():
    x = torch.ones(100)
    x.untyped_storage().resize_(0)
    with pytest.raises(DeviceError, match="relu: a tensor has no memory"):
        ours.relu(x)


@pytest.mark.parametrize("library", [ours, torch.ops.opsmith], ids=["direct", "dispatcher"])
def test_an_output_that_no_gradient_reads_may_change(library):
    a = drawn(3, 3)
    y = library.matmul(a, a)
    y += 1
    assert_close(gradients(y, a), gradients(a @ a, a))


@pytest.mark.parametrize(
    ("call", "true"),
    [
        (lambda h: ours.add(h, h), lambda h: h + h),
        (lambda h: ours.multiply(h, 3.0), lambda h: h * 3),
        (lambda h: ours.multiply(torch.arange(4.0), h), lambda h: h * torch.arange(4.0)),
        (lambda h: ours.mean(h, 0), lambda h: h.mean(0)),
        (lambda h: ours.concat([h, h]), lambda h: torch.cat([h, h])),
        (lambda h: ours.take(h, torch.tensor([2, 2]), axis=0), lambda h: h[[2, 2]]),
    ],
)
def test_an_input_that_no_gradient_reads_may_change_and_is_not_kept(call, true):
    x = drawn(3, 4)
    hidden = x * 1
    out = call(hidden)
    hidden += 1
    kept = weakref.ref(hidden)
    del hidden
    assert kept() is None
    assert_close(gradients(out, x), gradients(true(x), x))


def test_what_a_gradient_reads_may_not_change(generate):
    ops = generate("""
        - name: exp_body
          inputs: [x]
          dtypes: [floating]
          signature: ()->()
          body: return xp.exp(x)
          backward: {x: return dout * out}
          examples: [{args: {x: [0.0]}, out: [1.0]}]
    """)
    x, factor, labels = drawn(3, 4), torch.ones(4), torch.tensor([0, 1, 2])
    exponential, hidden = ops.exp_body(x), x * 1
    # The first call of `multiply` has no need of `hidden`, and the second has.
    ours.multiply(hidden, factor)
    for out, changed in [
        (exponential, exponential),
        (ours.multiply(x, factor), factor),
        (ours.multiply(hidden, drawn(4)), hidden),
        (ours.cross_entropy(x, labels), labels),
        (ours.take(x, labels, axis=0), labels),
    ]:
        changed *= 1
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            out.sum().backward()


@pytest.mark.slow
def test_integers_that_only_steer_a_gradient_are_saved(generate):
    ops = generate("""
        - name: repeated
          inputs: {x: {}, stop: {dtype: integer, domain: [0, 1]}}
          dtypes: [floating]
          formula: |
            out = 0.0
            for t in range(stop):
                out += x
    """)
    x = drawn(2)
    (found,) = torch.autograd.grad(ops.repeated(x, torch.tensor([3, 5])).sum(), x)
    assert found.tolist() == [3, 5]
