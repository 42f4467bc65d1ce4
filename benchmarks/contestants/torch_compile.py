"""`torch.compile` of what eager PyTorch runs, as one graph with static shapes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch._dynamo.utils import counters

from benchmarks.cases import Case
from benchmarks.contestants import Call, torch_eager
from benchmarks.indexed_formulas import IndexedFormulas

to_numpy = torch_eager.to_numpy

torch._dynamo.config.recompile_limit = 1 << 20
torch._dynamo.config.accumulated_recompile_limit = 1 << 20


def prepare(case: Case, data: list[np.ndarray], device: str = "cpu") -> list[Call]:
    spellings = torch_eager.Torch().spellings(case.op)
    # `torch.equal` returns a Python bool, which a graph cannot.
    chosen = spellings[-1:] if case.op == "equal_all" else spellings
    # For these the library's own op is no composite, so the formula may compile to a faster one.
    chosen = chosen if hasattr(IndexedFormulas, case.op) else chosen[:1]
    torch.compiler.reset()  # Or each call would also try the guards of earlier cases.
    return [_compiled(case, data, function, device) for function in chosen]


def _compiled(
    case: Case, data: list[np.ndarray], function: Callable[..., Any], device: str
) -> Call:
    def work(*args: Any, out: torch.Tensor | None = None, **attrs: Any) -> Any:
        result = function(*args, **attrs)
        return result if out is None else out.copy_(result)

    graphs = counters["stats"]["unique_graphs"]
    optimised = torch.compile(work, dynamic=False, fullgraph=True)
    (call,) = torch_eager.calls(case, data, [optimised], device)
    call()
    call()
    compiled = counters["stats"]["unique_graphs"] - graphs
    assert compiled == 1, f"torch.compile made {compiled} graphs for two calls"
    return call
