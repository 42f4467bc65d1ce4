"""The ops as a peer's user would write them, once for all libraries, with opsmith's signatures."""

import math
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeAlias

from benchmarks.indexed_formulas import IndexedFormulas
from benchmarks.wide_formulas import WideFormulas

Tensor: TypeAlias = Any
Axis: TypeAlias = int | None


class Formulas(IndexedFormulas, WideFormulas):
    """A subclass sets `xp`, adds what has no common spelling, and overrides with its own ops."""

    xp: Any
    erf: Callable[[Tensor], Tensor]

    def spellings(self, op: str) -> list[Callable[..., Any]]:
        """The library's own op, then the formula for it: either may be the faster."""
        found = [getattr(self, op, None) or getattr(self.xp, op)]
        if hasattr(Formulas, op) and op in vars(type(self)):
            found.append(MethodType(getattr(Formulas, op), self))
        return found

    def to_int8(self, x: Tensor) -> Tensor:
        return x.astype("int8")

    def detached(self, x: Tensor) -> Tensor:
        return x

    # Activations

    def sigmoid(self, x: Tensor) -> Tensor:
        return 1 / (1 + self.xp.exp(-x))

    def softplus(self, x: Tensor) -> Tensor:
        return self.relu(x) + self.xp.log1p(self.xp.exp(-abs(x)))

    def relu(self, x: Tensor) -> Tensor:
        return self.xp.clip(x, 0, None)

    def silu(self, x: Tensor) -> Tensor:
        return x / (1 + self.xp.exp(-x))

    def gelu(self, x: Tensor, approximate: str = "none") -> Tensor:
        if approximate == "tanh":
            inner = math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)
            return 0.5 * x * (1 + self.xp.tanh(inner))
        return 0.5 * x * (1 + self.erf(x * math.sqrt(0.5)))

    def swiglu(self, gate: Tensor, up: Tensor) -> Tensor:
        return self.silu(gate) * up

    def geglu(self, gate: Tensor, up: Tensor, approximate: str = "none") -> Tensor:
        return self.gelu(gate, approximate=approximate) * up

    # With `out=`, for the eager libraries

    def sigmoid_into(self, x: Tensor, out: Tensor) -> Tensor:
        return self.xp.reciprocal(self._one_plus_exp_minus(x, out), out=out)

    def add_into(self, x: Tensor, y: Tensor, out: Tensor) -> Tensor:
        return self.xp.add(x, y, out=out)

    def swiglu_into(self, gate: Tensor, up: Tensor, out: Tensor) -> Tensor:
        self.xp.divide(gate, self._one_plus_exp_minus(gate, out), out=out)
        return self.xp.multiply(out, up, out=out)

    def _one_plus_exp_minus(self, x: Tensor, out: Tensor) -> Tensor:
        self.xp.exp(self.xp.negative(x, out=out), out=out)
        return self.xp.add(out, 1, out=out)

    # The ops of formulas.yaml

    def haversine(self, lat1: Tensor, lon1: Tensor, lat2: Tensor, lon2: Tensor) -> Tensor:
        sin, cos = self.xp.sin, self.xp.cos
        h = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
        return 12742 * self.xp.asin(self.xp.sqrt(h))

    def wave(self, x: Tensor, y: Tensor) -> Tensor:
        return self.xp.sin(x) * y**x + self.xp.log(y)

    def smoothstep(self, x: Tensor) -> Tensor:
        t = self.xp.clip(x, 0, 1)
        return t * t * (3 - 2 * t)

    # Comparisons

    def less_than(self, x: Tensor, y: Tensor) -> Tensor:
        return x < y

    def less_equal(self, x: Tensor, y: Tensor) -> Tensor:
        return x <= y

    def greater_than(self, x: Tensor, y: Tensor) -> Tensor:
        return x > y

    def greater_equal(self, x: Tensor, y: Tensor) -> Tensor:
        return x >= y

    def equal(self, x: Tensor, y: Tensor) -> Tensor:
        return x == y

    def not_equal(self, x: Tensor, y: Tensor) -> Tensor:
        return x != y

    def equal_all(self, x: Tensor, y: Tensor) -> Tensor:
        return (x == y).all()

    # Reductions

    def sum(self, x: Tensor, axis: Axis = None) -> Tensor:
        return self.xp.sum(x, axis=axis)

    def mean(self, x: Tensor, axis: Axis = None) -> Tensor:
        return self.xp.mean(x, axis=axis)

    def max(self, x: Tensor, axis: Axis = None) -> Tensor:
        return self.xp.amax(x, axis=axis)

    def var(self, x: Tensor, axis: Axis = None) -> Tensor:
        centred = x - self.xp.mean(x, axis=axis, keepdims=True)
        return self.mean(centred * centred, axis)

    def logsumexp(self, x: Tensor, axis: Axis = None) -> Tensor:
        top = self._peak(x, axis)
        total = self.sum(self.xp.exp(x - top), axis)
        return self.xp.log(total) + top.reshape(total.shape)

    def softmax(self, x: Tensor, axis: int = -1) -> Tensor:
        e = self.xp.exp(x - self._peak(x, axis))
        return e / self.xp.sum(e, axis=axis, keepdims=True)

    def log_softmax(self, x: Tensor, axis: int = -1) -> Tensor:
        shifted = x - self._peak(x, axis)
        return shifted - self.xp.log(self.xp.sum(self.xp.exp(shifted), axis=axis, keepdims=True))

    def _peak(self, x: Tensor, axis: Axis) -> Tensor:
        """A shift that cancels out, so its gradient would only add work and rounding."""
        return self.xp.amax(self.detached(x), axis=axis, keepdims=True)

    def masked_softmax(self, x: Tensor, mask: Tensor, axis: int = -1) -> Tensor:
        return self.softmax(self.xp.where(mask, x, -math.inf), axis)

    def layer_norm(self, x: Tensor, weight: Tensor, bias: Tensor, eps: float = 1e-5) -> Tensor:
        centred = x - self.xp.mean(x, axis=-1, keepdims=True)
        return centred * self._inverse_rms(centred, eps) * weight + bias

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
        return x * self._inverse_rms(x, eps) * weight

    def _inverse_rms(self, x: Tensor, eps: float) -> Tensor:
        return (self.xp.mean(x * x, axis=-1, keepdims=True) + eps) ** -0.5

    def add_rms_norm(self, x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        summed = x + residual
        return self.rms_norm(summed, weight), summed

    def cosine_similarity(self, x: Tensor, y: Tensor, axis: int = -1) -> Tensor:
        return self.sum(x * y, axis) / self.xp.sqrt(self.sum(x * x, axis) * self.sum(y * y, axis))

    def quantize(self, x: Tensor) -> tuple[Tensor, Tensor]:
        scale = self.xp.amax(abs(x), axis=-1, keepdims=True) / 127
        return self.to_int8(self.xp.round(x / scale)), scale[..., 0]

    def adamw_step(
        self,
        param: Tensor,
        grad: Tensor,
        exp_avg: Tensor,
        exp_avg_sq: Tensor,
        step: int,
        lr: float,
        beta1: float,
        beta2: float,
        eps: float,
        weight_decay: float,
    ) -> tuple[Tensor, Tensor, Tensor]:
        exp_avg = beta1 * exp_avg + (1 - beta1) * grad
        exp_avg_sq = beta2 * exp_avg_sq + (1 - beta2) * grad * grad
        spread = self.xp.sqrt(exp_avg_sq) * (1 - beta2**step) ** -0.5 + eps
        param = param * (1 - lr * weight_decay) - lr / (1 - beta1**step) * exp_avg / spread
        return param, exp_avg, exp_avg_sq
