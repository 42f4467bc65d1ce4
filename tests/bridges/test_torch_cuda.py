"""CUDA tensors. Only copies and our kernels run on the device, and the CPU has the answers."""

import pytest
from tests.processes import run

import opsmith

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs PyTorch with a GPU"),
]

CALLS = {
    "formula": opsmith.gelu,
    "number": lambda x: opsmith.multiply(x, 3.0),
    "scratch": lambda x: opsmith.rms_norm(x, x[0].detach()),
    "reduction": lambda x: opsmith.sum(x, 0),
    "body": lambda x: opsmith.matmul(x, x.detach().T),
    "view": opsmith.flip,
    "list": lambda x: opsmith.split(x, 2)[1],
    "empty": lambda x: opsmith.take(x, torch.zeros(0, dtype=torch.int64).to(x.device), axis=0),
}


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


def on_the_host(tensor):
    """Without a kernel of PyTorch's."""
    host = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage().cpu())
    return host.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_results_and_gradients_are_the_cpus_in_pytorchs_memory(cupy, name, is_transposed):
    call, seeded = CALLS[name], torch.Generator().manual_seed(0)
    whole = torch.randn(8, 6, generator=seeded)
    pool, found = cupy.get_default_memory_pool(), []
    pool.free_all_blocks()
    before = pool.total_bytes()
    for device in ("cpu", "cuda"):
        x = whole.to(device)[2:]
        x = (x.T if is_transposed else x).requires_grad_()
        out = call(x)
        seed = torch.arange(float(out.numel())).reshape(out.shape).to(device)
        found.append([out.detach(), *torch.autograd.grad(out, x, seed)])
    assert pool.total_bytes() == before
    for true, tensor in zip(*found, strict=True):
        assert tensor.is_cuda
        torch.testing.assert_close(on_the_host(tensor), true, check_stride=True)
        held = torch.cuda.memory_allocated()
        tensor.untyped_storage().resize_(0)
        assert torch.cuda.memory_allocated() <= held - tensor.nbytes


@pytest.mark.usefixtures("cupy")
def test_bfloat16_is_shared_too():
    x = torch.linspace(-3, 3, 40).bfloat16()
    torch.testing.assert_close(opsmith.gelu(x.cuda()).cpu(), opsmith.gelu(x))


@pytest.mark.usefixtures("cupy")
def test_a_later_result_is_not_in_memory_that_a_graph_writes():
    x = torch.ones(1000).cuda()
    opsmith.gelu(x)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        hidden = opsmith.gelu(x)
        written = hidden.data_ptr()
        out = opsmith.relu(hidden)
        del hidden
    later = [opsmith.negative(x) for _ in range(4)]
    assert written not in [each.data_ptr() for each in later]
    graph.replay()
    torch.testing.assert_close(out.cpu(), torch.nn.functional.gelu(torch.ones(1000)))
    assert all(each.cpu().tolist() == [-1] * 1000 for each in later)


@pytest.mark.usefixtures("cupy")
@pytest.mark.parametrize("per_thread", [0, 1])
def test_work_goes_to_pytorchs_stream_whatever_cupys_default_is(per_thread):
    script = """
        import cupy, torch, opsmith
        from opsmith_runtime.bridges.torch import cuda

        x, side = torch.tensor([-1.0, 2.0]).cuda(), torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        for stream, handle in ((torch.cuda.default_stream(), 1), (side, side.cuda_stream)):
            with torch.cuda.stream(stream):
                print(opsmith.relu(x).tolist())
                with cuda.working_on(x.device):
                    assert cupy.cuda.get_current_stream().ptr == handle
    """
    assert run(script, CUPY_CUDA_PER_THREAD_DEFAULT_STREAM=per_thread) == "[0.0, 2.0]\n[0.0, 2.0]"
