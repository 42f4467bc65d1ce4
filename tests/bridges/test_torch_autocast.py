"""Under autocast, an op that reduces gives float32."""

import pytest
import torch
from tests.bridges.tensors import compiled_afresh, drawn, gradients
from torch.nn import functional
from torch.testing import assert_close

import opsmith
from opsmith import torch as ours

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:The .grad attribute")


@pytest.mark.parametrize(
    "way",
    [
        lambda: opsmith.cross_entropy,
        lambda: torch.ops.opsmith.cross_entropy,
        pytest.param(
            lambda: compiled_afresh(lambda *xs: ours.cross_entropy(*xs)), marks=pytest.mark.slow
        ),
    ],
    ids=["eager", "dispatcher", "compiled"],
)
def test_a_loss_is_pytorchs(way):
    x, weight, labels = drawn(4, 8), drawn(5000, 8), torch.arange(4)
    with torch.autocast("cpu"):
        found = way()(functional.linear(x, weight), labels)
        true = functional.cross_entropy(functional.linear(x, weight), labels, reduction="none")
    assert_close(found, true)
    assert_close(gradients(found, x), gradients(true, x), rtol=2e-2, atol=2e-2)


def test_a_users_losses_are_float32_too(generate):
    ops = generate("""
        - {name: by_rows, inputs: [x], dtypes: [floating], signature: (n)->(), formula: "sum(x[i])"}
        - {name: of_all, inputs: [x], dtypes: [floating], reduce: all, formula: sum(x)}
        - {name: no_halves, inputs: [x], dtypes: [float32], reduce: all, formula: sum(x)}
        - name: as_a_body
          inputs: [x]
          dtypes: [floating]
          infer_meta: return Meta([], x.dtype)
          body: return x.sum()
          examples: [{args: {x: [1.0, 2.0]}, out: 3.0}]
    """)
    x = torch.tensor([256.0, 1.0], dtype=torch.bfloat16)
    for loss in (ops.by_rows, ops.of_all, ops.no_halves, ops.as_a_body):
        with torch.autocast("cpu"):
            assert_close(loss(x), torch.tensor(257.0))
            assert loss(x[:1]).dtype == torch.float32
        assert loss is ops.no_halves or loss(x.to("meta")).dtype == torch.bfloat16


@pytest.mark.parametrize(
    "way", [lambda x: x, lambda x: x.as_subclass(type("Own", (torch.Tensor,), {}))]
)
def test_only_half_floats_that_are_reduced_are_cast(way):
    x = way(torch.ones(2, 2, dtype=torch.bfloat16))
    with torch.autocast("cpu"):
        kept = [ours.softmax(x), ours.rms_norm(x), ours.relu(x), ours.matmul(x, x), ours.sort(x)]
        assert {each.dtype for each in kept} == {torch.bfloat16}
        assert ours.sum(x, 1, keepdims=True).dtype == torch.float32
        assert ours.sum(x, 1, dtype=torch.bfloat16).dtype == torch.bfloat16
        assert ours.sum(x.double()).dtype == torch.float64
        with torch.autocast("cpu", enabled=False):
            assert ours.sum(x).dtype == torch.bfloat16
