"""A compiled call gives what an eager one does."""

import pytest
import torch
from tests.bridges.tensors import compiled_afresh, drawn, gradients
from tests.processes import run
from torch._subclasses import FakeTensorMode
from torch.nn import functional
from torch.testing import assert_close

import opsmith
from opsmith import torch as ours
from opsmith_codegen.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute")

VIEWS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.mT,
    "channels-last": lambda x: x.permute(0, 3, 1, 2),
    "expanded": lambda x: x[:1].expand(x.shape).mT,
    "sliced": lambda x: x.permute(3, 2, 0, 1)[::2],
    "with a size of 1": lambda x: x[:, :1].permute(0, 3, 1, 2),
    "empty": lambda x: x[:0].mT,
}
CALLS = {
    "elementwise": ours.gelu,
    "small": ours.exp,
    "two orders": lambda x: ours.add(x, x.contiguous()),
    "broadcast": lambda x: ours.multiply(x[:1, :, :1], x),
    "number": lambda x: ours.subtract(2.0, x),
    "reduction": lambda x: ours.sum(x, 2, keepdims=True),
    "rows": ours.softmax,
    "outputs": lambda x: ours.add_rms_norm(x, x)[1],
    "matrices": ours.tril,
    "complex": lambda x: ours.exp(x.detach() * 1j),
    "body": ours.sort,
    "cast": lambda x: ours.astype(x, "float64"),
    "product": lambda x: ours.matmul(x, x.mT),
    "list": lambda x: ours.concat([x, x], 1),
    "view": lambda x: ours.expand_dims(x, 1),
}
QUICK = ("elementwise", "small", "cast")


def strides(call, x):
    out = call(x)
    found = torch.autograd.grad(out.sum(), x) if out.requires_grad else ()
    # PyTorch's own sum of two gradients has no fixed stride for a size of 1.
    long = [[s for s, n in zip(g.stride(), g.shape, strict=True) if n > 1] for g in found]
    return [out.stride(), *map(tuple, long)]


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize("size", [4, pytest.param(40, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "call",
    [pytest.param(v, id=k, marks=[pytest.mark.slow] * (k not in QUICK)) for k, v in CALLS.items()],
)
def test_fake_tensors_have_the_strides_of_real_ones(call, size, view):
    x = view(drawn(2, 3, size + 1, size))
    real = strides(call, x)
    with FakeTensorMode():
        assert strides(call, torch.empty_strided(x.shape, x.stride()).requires_grad_()) == real
    assert_close(call(x), call(x.contiguous()))


def test_a_symbolic_size_broadcasts_with_a_constant_one():
    compiled = compiled_afresh(lambda x: ours.add(x, torch.ones(4)))
    assert compiled(torch.ones(3, 4)).tolist() == [[2] * 4] * 3


def test_a_formula_and_a_gradient_keep_the_order_of_their_input():
    x = drawn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert strides(ours.gelu, x) == strides(lambda x: ours.add(x, 1), x) == [x.stride()] * 2


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_a_compiled_result_can_be_viewed_as_an_eager_one(backend):
    def function(x):
        y = ours.gelu(x)
        return y.t().view(-1) + y.as_strided([y.numel()], [1])

    compiled = compiled_afresh(function, backend=backend)
    for x in (drawn(3, 4).T, drawn(5, 7).T):
        true = 2 * functional.gelu(x).t().reshape(-1)
        assert_close(compiled(x), true)
        assert_close(gradients(compiled(x), x), gradients(true, x))


@pytest.mark.slow
@pytest.mark.parametrize("call", ["elementwise", "broadcast", "rows", "body", "list"])
def test_inductor_gives_eager_strides_as_layouts_change(call):
    compiled = compiled_afresh(CALLS[call], backend="inductor")
    for view in VIEWS.values():
        x = view(drawn(2, 3, 5, 4)).detach().requires_grad_()
        assert strides(compiled, x) == strides(CALLS[call], x)
        assert_close(gradients(compiled(x), x), gradients(CALLS[call](x), x))


@pytest.mark.slow
def test_a_size_that_depends_on_data_has_an_order_too():
    def function(x):
        return ours.gelu(x[x[:, 0] > 0].T)

    x = drawn(9, 3).detach()
    found = compiled_afresh(function, backend="inductor")(x)
    assert_close(found, function(x), check_stride=True)


SPEC = """
- {{name: inner, inputs: [x], dtypes: [floating], formula: {inner}}}
- name: f
  inputs: [x]
  attrs: {{k: {{type: float, default: {default}}}}}
  dtypes: [floating]
  formula: ops.inner(x) * k
- name: g
  inputs: [x]
  dtypes: [floating]
  infer_meta: return Meta([{count}], x.dtype)
  body: return xp.full(meta.shape, 1, meta.dtype)
  examples: [{{args: {{x: [1.0]}}, out: {ones}}}]
"""


@pytest.mark.slow
def test_the_caches_on_disk_see_a_regenerated_op(tmp_path):
    script = """
        import sys, threading, torch
        from torch._dynamo.utils import counters

        sys.path.append(sys.argv[1])
        import again, again.torch

        def work():
            for function in (again.f, torch.ops.again.f, again.g):
                x = torch.tensor([3.0], requires_grad=function is not again.g)
                out = torch.compile(lambda x: (function(x) + 1).sum())(x)
                print(out.item())
                if x.requires_grad:
                    print(torch.autograd.grad(out, x)[0].item())
            print(counters["aot_autograd"]["autograd_cache_hit"])

        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
    """

    def results(**values):
        spec, out = tmp_path / "again.yaml", tmp_path / "out"
        spec.write_text(SPEC.format(ones=[1.0] * values["count"], **values))
        assert main(["gen", "--specs", str(spec), "--out", str(out), "--package", "again"]) == 0
        settings = {"TORCHINDUCTOR_CACHE_DIR": tmp_path / "cache", "PYTHONDONTWRITEBYTECODE": 1}
        return [float(word) for word in run(script, out, **settings).split()]

    assert results(default=2.0, inner="x", count=2) == [7, 2, 7, 2, 4, 0]
    assert results(default=2.0, inner="x", count=2) == [7, 2, 7, 2, 4, 3]
    assert results(default=5.0, inner="x", count=3) == [16, 5, 16, 5, 6, 0]
    assert results(default=5.0, inner="x * x", count=3) == [46, 30, 46, 30, 6, 0]


def test_a_backward_pass_may_start_in_a_compiled_function():
    x = drawn(5)
    compiled_afresh(lambda y: y.backward(), fullgraph=False)(ours.gelu(x).sum())
    assert_close(x.grad, torch.autograd.grad(functional.gelu(x).sum(), x)[0])


def test_a_function_that_dynamo_skips_may_call_the_dispatcher():
    skipped = torch.compiler.disable(lambda x: torch.ops.opsmith.gelu(x), recursive=False)
    x = drawn(5)
    assert_close(compiled_afresh(lambda x: skipped(x), fullgraph=False)(x), functional.gelu(x))


@pytest.mark.slow
@pytest.mark.parametrize("is_compiled", [False, True])
def test_compiled_autograd_takes_an_ops_node(is_compiled):
    def loss(x):
        return ours.add(ours.matmul(ours.gelu(x), x), 1.0).sum()

    x = drawn(3, 3)
    with torch._dynamo.config.patch(compiled_autograd=True):
        y = (compiled_afresh(loss) if is_compiled else loss)(x)
        torch.compile(lambda y: y.backward(), backend="aot_eager")(y)
    assert_close(x.grad, torch.autograd.grad((functional.gelu(x) @ x).sum(), x)[0])


@pytest.mark.parametrize(
    "function",
    [
        lambda x, n: opsmith.adamw_step(x, x, x, x * x, n, lr=0.1).new_param,
        pytest.param(lambda x, n: ours.tril(x, k=n - 3), marks=pytest.mark.slow),
        pytest.param(
            lambda x, n: ours.cross_entropy(x, torch.arange(len(x)), n), marks=pytest.mark.slow
        ),
        pytest.param(lambda x, n: ours.eye(4, k=n - 3, dtype=x.dtype) * x, marks=pytest.mark.slow),
    ],
)
def test_one_graph_serves_every_integer_that_no_shape_depends_on(function):
    compiled, x = compiled_afresh(function), drawn(4, 4)
    for count, number in enumerate([2, 3, 4, 50]):
        with torch.compiler.set_stance("fail_on_recompile" if count else "default"):
            found = compiled(x, number)
        assert_close(found, true := function(x, number))
        assert_close(gradients(found, x), gradients(true, x))


@pytest.mark.slow
def test_a_bodys_numbers_may_change_and_are_still_checked(generate):
    ops = generate("""
        - name: shifted
          inputs: [x]
          attrs: {by: {type: scalar, min: 1}, rate: float, times: int}
          dtypes: [floating]
          infer_meta: return Meta([x.size * times], x.dtype)
          body: return xp.tile((x + by) * rate, times)
          examples: [{args: {x: [1.0], by: 1, rate: 2.0, times: 2}, out: [4.0, 4.0]}]
    """)
    compiled, x = (
        compiled_afresh(lambda *values: ops.shifted(*values), backend="inductor"),
        torch.ones(2),
    )
    for count, number in enumerate([2, 3, 7]):
        with torch.compiler.set_stance("fail_on_recompile" if count else "default"):
            assert compiled(x, number, number / 4, 3).tolist() == [(1 + number) * number / 4] * 6
    assert compiled(x, torch.tensor(2), torch.tensor(0.5), 2).tolist() == [1.5] * 4
    with pytest.raises(opsmith.AttrError, match="by must be at least 1"):
        compiled(x, -5, 0.5, 3)
