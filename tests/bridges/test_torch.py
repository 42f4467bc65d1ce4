"""What the generated `opcheck` and `gradcheck` do not reach."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch
from examples.transformer import train
from tests.arrays import assert_same
from tests.bridges.tensors import compiled_afresh, drawn, gradients
from tests.processes import run
from torch.autograd import forward_ad
from torch.autograd.functional import jacobian
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close

import opsmith
from opsmith import DeviceError, DTypeError, GradientError, ShapeError
from opsmith import torch as ours
from opsmith_runtime.bridges.torch import tensors

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


@pytest.mark.parametrize("way", [ours.swiglu, opsmith.swiglu, torch.ops.opsmith.swiglu])
@pytest.mark.parametrize(
    "view", [lambda t: t, lambda t: t.T, lambda t: t[::2, 1:], torch._neg_view]
)
def test_every_way_in_keeps_the_gradient(way, view):
    gate, up = drawn(6, 6), drawn(1)
    found, true = way(view(gate), up), functional.silu(view(gate)) * up
    assert_close(found, true)
    assert_close(gradients(found, gate, up), gradients(true, gate, up))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_memory_is_shared_both_ways(dtype):
    x = torch.ones(4, 6, dtype=dtype)[:, 1::2]
    array = tensors.as_array(x)
    assert array.ctypes.data == x.data_ptr()
    result = np.ones(3, array.dtype)
    assert tensors.as_tensor(result).data_ptr() == result.ctypes.data
    ours.relu(x)
    x.untyped_storage().resize_(0)


def test_bfloat16_has_values_and_gradients():
    x = drawn(5, 9, dtype=torch.bfloat16)
    out = ours.softmax(x)
    true = opsmith.softmax(x.detach().float().numpy().astype(ml_dtypes.bfloat16))
    assert_same(out.detach().float().numpy(), true.astype("float32"))
    assert_close(gradients(out, x), gradients(x.softmax(-1), x), atol=1e-2, rtol=2e-2)


def test_no_graph_is_kept_under_no_grad():
    with torch.no_grad():
        assert not ours.gelu(drawn(3)).requires_grad
    with torch.inference_mode():
        assert_close(ours.relu(torch.tensor([-1.0, 2.0])), torch.tensor([0.0, 2.0]))


def test_a_result_may_change_in_place_and_an_input_may_not():
    x = drawn(4)
    ours.exp(x).mul_(2).sum().backward()
    assert_close(x.grad, 2 * x.exp())
    hidden = x * 1
    out = ours.exp(hidden)
    hidden += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        out.sum().backward()


def test_numbers_lists_and_several_outputs():
    x = drawn(2, 6, dtype=torch.float16)
    assert ours.multiply(x, 0.5).dtype == torch.float16
    first, _, last = opsmith.split(x, [1, 2, -1], axis=torch.tensor(1))
    (found,) = gradients(ours.concat([last, first], 1), x)
    assert_close(found, gradients(torch.cat([x[:, 3:], x[:, :1]], 1), x)[0])
    assert ours.unique_counts(torch.tensor([3, 3, 1])).counts.tolist() == [1, 2]
    assert ours.arange(3, dtype=torch.int8).dtype == torch.int8
    assert opsmith.infer.softmax(x) == opsmith.Meta((2, 6), "float16")


def test_a_view_op_gives_memory_of_its_own():
    x = torch.arange(6)
    for result in (ours.reshape(x, (2, 3)), ours.flip(x), ours.broadcast_to(x, (2, 6))):
        result += 1
    assert x.tolist() == list(range(6))


def test_out_is_written_and_keeps_the_gradient():
    x, out = drawn(3), torch.empty(3)
    assert opsmith.exp(x, out=out) is out
    assert_close(gradients(out, x), gradients(x.exp(), x))
    with pytest.raises(ShapeError, match="exp: out has shape"):
        opsmith.exp(x, out=torch.empty(2, 3))


def dual(x):
    with forward_ad.dual_level():
        return ours.exp(forward_ad.make_dual(x.detach(), x.detach()))


def twice(x):
    (slope,) = torch.autograd.grad(ours.exp(x).sum(), x, create_graph=True)
    (slope + x).sum().backward()


@pytest.mark.parametrize(
    ("attempt", "error", "message"),
    [
        (twice, GradientError, "exp: a second derivative"),
        (dual, GradientError, "exp: forward-mode"),
        (lambda x: torch.func.grad(ours.sum)(x), GradientError, "sum: .*torch.func"),
        (lambda x: ours.unique_values(x).sum().backward(), GradientError, "has no gradient"),
        (lambda x: ours.abs(x * 1j).sum().backward(), GradientError, "abs: complex"),
        (lambda x: ours.rms_norm(x, eps=x.sum().abs()), GradientError, "rms_norm: an attr has no"),
        (lambda x: opsmith.vjp.exp(x), GradientError, "use autograd"),
        (lambda x: opsmith.vjp.add_rms_norm(x, x), GradientError, "use autograd"),
        (lambda x: jacobian(ours.exp, x, vectorize=True), GradientError, "exp: batched gradients"),
        (lambda x: ours.astype(x, "complex64").abs().sum().backward(), GradientError, "complex"),
        (lambda x: opsmith.exp([x, x]), DTypeError, "exp: x must be one tensor"),
        (lambda x: ours.ones_like(x.to("meta"), device="cpu"), DeviceError, "has no data"),
        (
            lambda x: ours.reshape(x, [1, 3], copy=False),
            opsmith.AttrError,
            "reshape: copy is False",
        ),
        (lambda x: ours.exp(x.to_sparse()), DTypeError, "exp: a sparse"),
        (lambda x: ours.exp(torch.empty(2, dtype=torch.uint4)), DTypeError, "uint4"),
        (lambda x: ours.exp(x.to(torch.float8_e5m2)), DTypeError, "float8"),
        (lambda x: ours.strings_lower(np.array(["A"])), DTypeError, "no tensors of dtype string"),
        (lambda x: ours.add(x, x[:2]), ShapeError, "add: shapes"),
        (lambda x: torch.ops.opsmith.add(x, x[:2]), ShapeError, "add: shapes"),
    ],
)
def test_what_is_not_supported_says_so(attempt, error, message):
    with pytest.raises(error, match=message):
        attempt(drawn(3))


def test_tracers_and_meta_tensors_see_the_custom_op():
    assert "opsmith.gelu" in make_fx(ours.gelu, tracing_mode="symbolic")(drawn(3), "tanh").code
    assert ours.sum(torch.empty(4, 5, device="meta"), 0).shape == (5,)
    assert_close(torch.vmap(ours.softmax)(drawn(2, 3).detach()), drawn(2, 3).softmax(-1))


def block(library):
    def function(x, weight, labels):
        hidden = library.rms_norm(x, weight, eps=1e-5)
        a, b = library.split(library.concat([hidden, library.multiply(x, 2)], 0), 2, axis=1)
        rows = library.reshape(library.swiglu(a, b), (x.shape[0], -1))
        return library.mean(library.cross_entropy(rows, labels))

    return function


@pytest.mark.parametrize("library", [ours, opsmith], ids=["torch", "plain"])
def test_one_graph_serves_every_size(library):
    torch.compiler.reset()
    compiled = torch.compile(block(library), fullgraph=True, dynamic=True, backend="aot_eager")
    for count, (rows, width) in enumerate([(3, 8), (5, 12), (7, 6)]):
        x, weight, labels = drawn(rows, width), drawn(width), torch.arange(rows) % 2
        with torch.compiler.set_stance("fail_on_recompile" if count else "default"):
            found = compiled(x, weight, labels)
        true = block(ours)(x, weight, labels)
        assert_close(found, true)
        assert_close(gradients(found, x, weight), gradients(true, x, weight))


def test_inductor_compiles_an_op_on_its_first_use():
    script = """
        from opsmith import softmax
        import torch, opsmith

        @torch.compile(fullgraph=True, dynamic=True)
        def function(x):
            return opsmith.gelu(softmax(x.T))

        x = torch.linspace(-2, 2, 12).reshape(3, 4).requires_grad_()
        true = torch.nn.functional.gelu(x.T.softmax(-1))
        torch.testing.assert_close(found := function(x), true)
        torch.testing.assert_close(*(torch.autograd.grad(y[0, 0], x) for y in (found, true)))
    """
    run(script)


def test_forked_loaders_run_large_kernels_after_the_parent_has():
    script = """
        import torch, opsmith.torch as ours

        class Sums(torch.utils.data.Dataset):
            def __len__(self):
                return 4

            def __getitem__(self, at):
                return ours.sum(ours.relu(torch.full((1 << 20,), float(at))))

        Sums()[1]
        loader = torch.utils.data.DataLoader(Sums(), num_workers=2, multiprocessing_context="fork")
        print([int(each) >> 20 for each in loader])
    """
    assert run(script) == "[0, 1, 2, 3]"


def test_a_tensor_keeps_its_memory_from_being_reused():
    kept = [ours.add(torch.zeros(1 << 20), float(value))[5:] for value in range(4)]
    assert [float(each.sum()) / len(each) for each in kept] == [0, 1, 2, 3]


def test_the_example_learns_as_the_same_model_in_plain_pytorch_does():
    sizes = {"words": 50, "width": 32, "batch": 4, "length": 16}
    steps = [train.stepper(ops, **sizes) for ops in (ours, train.Plain)]
    found, true = ([step() for _ in range(60)] for step in steps)
    np.testing.assert_allclose(found, true, rtol=1e-3)
    assert found[-1] < found[0] / 4


@pytest.mark.parametrize("op", [ours.sort, ours.softmax])
def test_no_plan_keeps_the_tensors_of_its_first_call(op):
    hidden = drawn(1, 37) * 1
    op(hidden).sum().backward()
    kept = weakref.ref(hidden)
    del hidden
    gc.collect()
    assert kept() is None


def test_a_gradient_that_is_only_a_flag_for_zeros_is_zeros():
    x = drawn(50)
    assert_close(gradients(ours.exp(x).sgn(), x), (torch.zeros(50),))


def test_a_conjugate_a_sign_or_zeros_that_are_only_flags_count():
    z = torch.tensor([1 + 2j, 3 - 1j])
    assert ours.flip(z.conj()).tolist() == [3 + 1j, 1 - 2j]
    assert ours.relu(z.conj().imag).tolist() == [0, 1]
    assert ours.add(torch._efficientzerotensor(3)[1:], 1.0).tolist() == [1, 1]


def test_an_array_that_changes_later_leaves_the_gradient_alone():
    x, array, listed = drawn(2), np.ones(2, "float32"), [[1.0, 1.0]]
    out = ours.multiply(ours.multiply(x, array), listed)
    array[0] = listed[0][1] = 5
    assert torch.autograd.grad(out.sum(), x)[0].tolist() == [1, 1]


def test_one_graph_serves_every_float():
    def function(x, number):
        return ours.multiply(opsmith.rms_norm(x, eps=number), number)

    compiled, x = compiled_afresh(function), drawn(3, 4)
    for count, number in enumerate([0.5, 2.5, 1e-3]):
        with torch.compiler.set_stance("fail_on_recompile" if count else "default"):
            found = compiled(x, number)
        assert_close(found, true := function(x, number))
        assert_close(gradients(found, x), gradients(true, x))
    assert_close(compiled(x, torch.tensor(2.5)), function(x, 2.5))


def test_a_compiled_op_with_no_gradient_fails_only_in_a_backward_pass():
    out = compiled_afresh(lambda x: ours.unique_values(x))(drawn(3))
    with pytest.raises(GradientError, match="unique_values: the op has no gradient"):
        out.sum().backward()


def test_out_needs_no_graph_break_and_numpy_may_make_one():
    x, out = drawn(3).detach(), torch.empty(3)
    compiled_afresh(lambda x, out: opsmith.exp(opsmith.abs(x, out=None), out=out))(x, out)
    assert_close(out, x.abs().exp())
    broken = compiled_afresh(lambda x: x + opsmith.cosh(np.zeros(3))[0], fullgraph=False)
    assert_close(broken(x), x + 1)


def test_the_dispatcher_takes_what_an_eager_call_does():
    x = torch.empty(3, 4, device="meta", dtype=torch.bfloat16)
    assert ours.reshape(x, np.array([4, 3])).shape == ours.reshape(x, range(4, 2, -1)).shape
    assert ours.full_like(x, np.float32(2)).dtype == torch.bfloat16
    assert ours.add(x, np.ones(4, ml_dtypes.bfloat16)[::-1]).dtype == torch.bfloat16
    with pytest.raises(opsmith.AttrError, match="sum: axis must be one or more integers"):
        ours.sum(x, axis=True)


def test_an_exported_program_serves_other_sizes():
    class Model(torch.nn.Module):
        def forward(self, x):
            return opsmith.multiply(ours.rms_norm(ours.concat([x, x])), x.shape[0])

    shapes = ({0: torch.export.Dim("rows")},)
    program = torch.export.export(Model(), (drawn(3, 4, dtype=torch.half),), dynamic_shapes=shapes)
    assert_close(program.module()(drawn(5, 4).half()), Model()(drawn(5, 4).half()))


def test_any_name_and_default_can_be_registered(generate):
    ops = generate("""
        - name: name
          inputs: [NoneType]
          attrs:
            tiny: {type: float, default: 4.9e-324}
            some: {type: [int_array, float_array], default: [1.5]}
          dtypes: [floating]
          formula: NoneType * 2
        - name: relu
          inputs: [x]
          attrs: {k: {type: [int, float], default: 1}}
          dtypes: [floating]
          formula: x * k
    """)
    x = drawn(3)
    assert_close(compiled_afresh(lambda x: ops.name(x))(x), x * 2)
    assert_close(getattr(torch.ops, ops.__name__).relu(x, k_as_float=2.5), x * 2.5)


@pytest.mark.slow
@pytest.mark.parametrize("imported", ["early", "late"])
def test_a_forked_child_leaves_the_parents_openmp_alone(imported):
    script = """
        import os, signal, sys, numpy as np, torch

        if sys.argv[1] == "early":
            import opsmith
        torch.set_num_threads(2)
        torch.ones(1 << 22).exp()
        if not os.fork():
            signal.alarm(60)
            import opsmith
            opsmith.relu(torch.ones(3))
            print(int(opsmith.relu(np.ones(1 << 22, "float32")).sum()), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run(script, imported, OPSMITH_NUM_THREADS=2) == "4194304"
