"""Trains one small transformer block twice, with opsmith's ops and with PyTorch's own.

python examples/transformer/train.py
"""

import time

import torch
from torch import nn
from torch.nn import functional

import opsmith.torch


class Plain:
    """The same four ops in PyTorch."""

    @staticmethod
    def rms_norm(x, weight):
        return functional.rms_norm(x, weight.shape, weight, 1e-6)

    @staticmethod
    def swiglu(gate, up):
        return functional.silu(gate) * up

    @staticmethod
    def rope(x, cos, sin):
        a, b = x.chunk(2, -1)
        return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)

    @staticmethod
    def cross_entropy(logits, labels):
        return functional.cross_entropy(logits, labels, reduction="none")


class Model(nn.Module):
    def __init__(self, ops, words, width, length, heads=4):
        super().__init__()
        self.ops, self.heads = ops, heads
        self.embed = nn.Embedding(words, width)
        self.norms = nn.Parameter(torch.ones(3, width))
        sizes = [(width, 3 * width), (width, width), (width, 2 * width), (width, 2 * width)]
        sizes += [(2 * width, width), (width, words)]
        self.qkv, self.mix, self.gate, self.up, self.down, self.head = (
            nn.Linear(*each, bias=False) for each in sizes
        )
        half = width // heads // 2
        angles = torch.arange(length)[:, None] / 10_000 ** (torch.arange(half) / half)
        self.cos, self.sin = angles.cos(), angles.sin()

    def forward(self, tokens, labels):
        ops, x = self.ops, self.embed(tokens)
        mixed = self.qkv(ops.rms_norm(x, self.norms[0])).unflatten(-1, (3, self.heads, -1))
        q, k, v = mixed.permute(2, 0, 3, 1, 4)
        q, k = ops.rope(q, self.cos, self.sin), ops.rope(k, self.cos, self.sin)
        attended = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        hidden = ops.rms_norm(x, self.norms[1])
        x = x + self.down(ops.swiglu(self.gate(hidden), self.up(hidden)))
        logits = self.head(ops.rms_norm(x, self.norms[2]))
        return ops.cross_entropy(logits.flatten(0, 1), labels.flatten()).mean()


def stepper(ops, words=2048, width=128, batch=16, length=128, wrap=lambda model: model):
    """A function that trains on one batch of runs of tokens, and gives its loss."""
    torch.manual_seed(0)
    model, random = Model(ops, words, width, length), torch.Generator().manual_seed(1)
    optimiser, forward = torch.optim.AdamW(model.parameters(), 3e-3, fused=True), wrap(model)

    def step():
        starts = torch.randint(words, (batch, 1), generator=random)
        tokens = (starts + 3 * torch.arange(length + 1)) % words
        loss = forward(tokens[:, :-1], tokens[:, 1:])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.item()

    return step


if __name__ == "__main__":
    for name, ops in (("opsmith", opsmith.torch), ("PyTorch", Plain)):
        step = stepper(ops)
        losses, start = [step()], time.perf_counter()
        losses += [step() for _ in range(40)]
        curve = " ".join(f"{loss:.4f}" for loss in losses[::8])
        print(f"{name}: {curve}; {(time.perf_counter() - start) / 40 * 1e3:.1f} ms a step")
