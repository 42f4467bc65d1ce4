"""Ops as PyTorch custom ops."""

from opsmith_runtime.bridges.torch.ops import Bridge, register

__all__ = ["Bridge", "register"]
