"""The peers' versions of the ops with computed subscripts and loops, as array code."""

import math
from collections.abc import Sequence
from typing import Any

Tensor = Any


class IndexedFormulas:
    xp: Any
    erf: Any
    log_softmax: Any
    concat: Any
    stack: Any

    def padded(self, x: Tensor, widths: Sequence[tuple[int, int]], mode: str) -> Tensor:
        """Along the last axes."""
        widths = [(0, 0)] * (x.ndim - len(widths)) + list(widths)
        return self.xp.pad(x, widths, {"zero": "constant", "clamp": "edge"}[mode])

    def picked(self, x: Tensor, labels: Tensor) -> Tensor:
        return self.xp.take_along_axis(x, labels[:, None], 1)[:, 0]

    def to_int32(self, x: Tensor) -> Tensor:
        return x.astype("int32")

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return self.logsumexp(logits, 1) - self.picked(logits, labels)

    def rope(self, x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        a, b = x[..., : cos.shape[-1]], x[..., cos.shape[-1] :]
        return self.concat([a * cos - b * sin, b * cos + a * sin], -1)

    def pairwise_distance(self, a: Tensor, b: Tensor) -> Tensor:
        return self.xp.sqrt(((a[:, None] - b[None]) ** 2).sum(-1))

    def correlate1d(self, x: Tensor, weights: Tensor, mode: str = "zero") -> Tensor:
        n, m = x.shape[-1], weights.shape[-1]
        wide = self.padded(x, [(m // 2, m // 2)], mode)
        return sum(
            (wide[..., k : k + n] * weights[k] for k in range(1, m)), wide[..., :n] * weights[0]
        )

    def polyval(self, x: Tensor, coeffs: Sequence[float]) -> Tensor:
        total = coeffs[0]
        for c in coeffs[1:]:
            total = total * x + c
        return total

    def heat_step(self, u: Tensor) -> Tensor:
        p = self.padded(u, [(1, 1), (1, 1)], "clamp")
        around = p[..., :-2, 1:-1] + p[..., 2:, 1:-1] + p[..., 1:-1, :-2] + p[..., 1:-1, 2:]
        return u + 0.2 * (around - 4 * u)

    def rgb_to_hsv(self, rgb: Tensor) -> Tensor:
        xp, (r, g, b) = self.xp, (rgb[..., at] for at in range(3))
        top = xp.maximum(r, xp.maximum(g, b))
        span = top - xp.minimum(r, xp.minimum(g, b))
        others = xp.where(top == g, b - r + 2 * span, r - g + 4 * span)
        turn = xp.where(top == r, g - b, others) / (6 * span)
        hue = xp.where(span == 0, 0, xp.where(turn < 0, turn + 1, turn))
        return self.stack([hue, xp.where(top == 0, 0, span / top), top], -1)

    def black_scholes(self, spot: Tensor, strike: Tensor, years: Tensor) -> tuple[Tensor, Tensor]:
        spread = 0.3 * self.xp.sqrt(years)
        d1 = (self.xp.log(spot / strike) + 0.095 * years) / spread
        owed = strike * self.xp.exp(-0.05 * years)
        n1, n2 = (0.5 + 0.5 * self.erf(d * math.sqrt(0.5)) for d in (d1, d1 - spread))
        return spot * n1 - owed * n2, owed * (1 - n2) - spot * (1 - n1)

    def kepler(self, anomaly: Tensor, e: Tensor) -> Tensor:
        """Four rounds are the fewest that converge everywhere."""
        sin, cos = self.xp.sin, self.xp.cos
        guess = anomaly + e * sin(anomaly)
        for _ in range(4):
            guess = guess - (guess - e * sin(guess) - anomaly) / (1 - e * cos(guess))
        return guess

    def mandelbrot(self, x: Tensor, y: Tensor, limit: int) -> Tensor:
        """A point that has left stays outside, or becomes NaN, so none needs to be held back."""
        a, b, rounds = x, y, 0
        for _ in range(limit):
            rounds = rounds + self.to_int32(a * a + b * b <= 4)
            a, b = a * a - b * b + x, 2 * a * b + y
        return rounds
