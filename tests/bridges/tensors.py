"""What the tests of the PyTorch bridge share."""

import torch


def drawn(*shape, dtype=torch.float32):
    seeded = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=seeded, dtype=dtype).requires_grad_()


def gradients(out, *inputs):
    return torch.autograd.grad(out, inputs, drawn(*out.shape, dtype=out.dtype).detach())


def compiled_afresh(function, **options):
    torch.compiler.reset()
    options = {"fullgraph": True, "dynamic": True, "backend": "aot_eager"} | options
    return torch.compile(function, **options)
