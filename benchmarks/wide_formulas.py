"""The peers' versions of the ops in wide.yaml, as array code."""

import math
from typing import Any

Tensor = Any


class WideFormulas:
    xp: Any
    sigmoid: Any
    softplus: Any
    stack: Any
    sum: Any
    to_int32: Any

    def huber(self, x: Tensor, y: Tensor) -> Tensor:
        gap = abs(x - y)
        return self.xp.where(gap < 1, 0.5 * gap * gap, gap - 0.5)

    def focal_loss(self, logit: Tensor, target: Tensor) -> Tensor:
        p = self.sigmoid(logit)
        miss = p + target - 2 * p * target
        return miss * miss * (self.softplus(logit) - logit * target)

    def lennard_jones(self, r: Tensor) -> Tensor:
        inverse = 1 / (r * r)
        sixth = inverse * inverse * inverse
        return 4 * (sixth * sixth - sixth)

    def normal_logpdf(self, x: Tensor, centre: Tensor, spread: Tensor) -> Tensor:
        z = (x - centre) / spread
        return -0.5 * z * z - (self.xp.log(spread) + 0.5 * math.log(2 * math.pi))

    def mixed_hash(self, key: Tensor) -> Tensor:
        h = (key ^ (key >> 16)) * 73244475
        return (h ^ (h >> 16)) % 1009

    def dequantise(self, code: Tensor, scale: Tensor) -> Tensor:
        return code * scale

    def cross_spectrum(self, a: Tensor, b: Tensor) -> Tensor:
        return a * self.xp.conj(b) * 0.5 + a

    def kl_divergence(self, p: Tensor, q: Tensor) -> Tensor:
        return self.sum(p * self.xp.log(p / q), -1)

    def unit_rows(self, x: Tensor) -> Tensor:
        return x / self.xp.sqrt(self.sum(x * x, -1))[..., None]

    def quaternion_product(self, a: Tensor, b: Tensor) -> Tensor:
        (p, q, r, s), (w, x, y, z) = ([each[..., at] for at in range(4)] for each in (a, b))
        parts = [
            p * w - q * x - r * y - s * z,
            p * x + q * w + r * z - s * y,
            p * y - q * z + r * w + s * x,
            p * z + q * y - r * x + s * w,
        ]
        return self.stack(parts, -1)

    def transformed(self, matrix: Tensor, point: Tensor) -> Tensor:
        if matrix.ndim == 2:
            return point @ matrix.T
        return self.sum(matrix * point[..., None, :], -1)

    def edge_strength(self, u: Tensor) -> Tensor:
        across, down = u[1:-1, 2:] - u[1:-1, :-2], u[2:, 1:-1] - u[:-2, 1:-1]
        return self.xp.hypot(across, down)

    def max_pool(self, u: Tensor) -> Tensor:
        rows = self.xp.maximum(u[..., ::2, :], u[..., 1::2, :])
        return self.xp.maximum(rows[..., ::2], rows[..., 1::2])

    def interpolate(self, table: Tensor, x: Tensor) -> Tensor:
        at = self.to_int32(x)
        low = table[at]
        return low + (x - self.xp.floor(x)) * (table[at + 1] - low)

    def potential(self, points: Tensor) -> Tensor:
        gaps = [points[:, at, None] - points[None, :, at] for at in range(3)]
        square = gaps[0] * gaps[0] + gaps[1] * gaps[1] + gaps[2] * gaps[2]
        return self.sum(1 / self.xp.sqrt(square + 0.01), -1)
