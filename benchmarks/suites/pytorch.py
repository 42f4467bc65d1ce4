"""Through PyTorch: the cost of a call, forward plus backward, and a whole training step."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from benchmarks import timing
from benchmarks.cases import Suite, Target
from benchmarks.contestants import OURS, Call
from benchmarks.race import Result

PEERS = ("custom_op", "torch", "compile")
SUITE = Suite(
    "`custom_op` is the same kernel behind `torch.library.custom_op`. The others are forward plus"
    " backward, or a step of `examples/transformer`.",
    [],
    Target(least=1),
    PEERS,
)


def run(name_part: str) -> list[Result]:
    results = []
    for name, make in _cases():
        if name_part in name:
            ways = {who: [call] for who, call in make().items()}
            for (call,) in ways.values():
                call()
            results.append(Result(name, timing.best_medians(ways)))
    return results


def _cases() -> Iterator[tuple[str, Callable[[], Mapping[str, Call]]]]:
    import torch
    from examples.transformer import train

    import opsmith
    import opsmith.torch

    @torch.library.custom_op("benchmarks::swiglu", mutates_args=())
    def wrapped(gate: torch.Tensor, up: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(opsmith.swiglu(gate.detach().numpy(), up.detach().numpy()))

    wrapped.register_autograd(
        lambda ctx, seed: ctx.saved_tensors,
        setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    )

    def small(ours: Any, needs_gradient: bool) -> dict[str, Call]:
        x = torch.randn(8, 8, requires_grad=needs_gradient)
        return {OURS: partial(ours, x, x), "custom_op": partial(wrapped, x, x)}

    yield "call 8x8, opsmith.torch.swiglu", partial(small, opsmith.torch.swiglu, False)
    yield "call 8x8, recorded for autograd", partial(small, opsmith.torch.swiglu, True)
    yield "call 8x8, opsmith.swiglu", partial(small, opsmith.swiglu, False)
    yield "call 8x8, torch.ops.opsmith.swiglu", partial(small, torch.ops.opsmith.swiglu, False)

    def both_ways(op: str, *shapes: tuple[int, ...]) -> dict[str, Call]:
        inputs = [torch.randn(shape) for shape in shapes]
        if op == "cross_entropy":
            inputs[1] = torch.randint(shapes[0][1], shapes[1])
        leaves = [x.requires_grad_() for x in inputs[: 2 if op in ("rms_norm", "swiglu") else 1]]
        plain = getattr(train.Plain, op)
        torch.compiler.reset()
        functions = {
            OURS: getattr(opsmith.torch, op),
            "torch": plain,
            "compile": torch.compile(plain, dynamic=False, fullgraph=True),
        }
        seed = torch.randn_like(plain(*inputs))

        def call(function: Any) -> Any:
            return torch.autograd.grad(function(*inputs), leaves, seed)

        for function in functions.values():
            torch.testing.assert_close(call(function), call(plain), rtol=1e-3, atol=1e-2)
        return {who: partial(call, function) for who, function in functions.items()}

    for rows, width in ((2048, 1024), (4096, 4096)):
        x, angles = (rows, width), (rows // 4, 64)
        for op, *shapes in (
            ("rms_norm", x, (width,)),
            ("swiglu", x, x),
            ("rope", (4, width // 128, rows // 4, 128), angles, angles),
            ("cross_entropy", x, (rows,)),
        ):
            yield f"{op} {'x'.join(map(str, shapes[0]))}", partial(both_ways, op, *shapes)

    def step() -> dict[str, Call]:
        torch.compiler.reset()
        compiled = partial(torch.compile, dynamic=False, fullgraph=True)
        return {
            OURS: train.stepper(opsmith.torch),
            "torch": train.stepper(train.Plain),
            "compile": train.stepper(train.Plain, wrap=compiled),
        }

    yield "training step", step
