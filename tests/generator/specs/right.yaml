# Right specs with the naive references that people write. None may fail its generated tests.
defaults:
  inputs: [x]
  dtypes: [floating]

ops:
  - name: softmax
    signature: (n)->(n)
    attrs: {temperature: {type: float, default: 1.0}}
    formula: |
      e[i] = exp((x[i] - max(x[j])) / temperature)
      out[i] = e[i] / sum(e[j])
    reference: np.exp(x / temperature) / np.exp(x / temperature).sum(-1, keepdims=True)

  - name: log_softmax
    signature: (n)->(n)
    formula: |
      top = max(x[j])
      out[i] = x[i] - (top + log(sum(exp(x[j] - top))))
    reference: np.log(np.exp(x) / np.exp(x).sum(-1, keepdims=True))

  - name: masked_mean
    inputs: {x: , mask: {dtype: bool}}
    signature: (n),(n)->()
    formula: sum(where(mask[i], x[i], 0)) / maximum(sum(where(mask[i], 1.0, 0.0)), 1)
    reference: (x * mask).sum(-1) / np.maximum(mask.sum(-1), 1)

  - name: nanmean
    signature: (n)->()
    formula: sum(where(isnan(x[i]), 0, x[i])) / sum(where(isnan(x[i]), 0.0, 1.0))
    reference: np.nanmean(x, -1)

  - name: variance
    attrs: {ddof: {type: int, default: 0, min: 0}}
    signature: (n)->()
    formula: sum((x[i] - mean(x[j])) ** 2) / maximum(n - ddof, 0)
    reference: np.var(x, -1, ddof=ddof)

  - name: variance_by_moments
    signature: (n)->()
    formula: mean((x[i] - mean(x[j])) ** 2)
    reference: (x**2).mean(-1) - x.mean(-1) ** 2

  - name: zscore
    signature: (n)->(n)
    formula: |
      d[i] = x[i] - mean(x[j])
      out[i] = d[i] / sqrt(mean(d[j] ** 2) + 1e-5)
    reference: (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)

  - name: pearson
    inputs: [x, y]
    signature: (n),(n)->()
    formula: |
      a[i] = x[i] - mean(x[j])
      b[i] = y[i] - mean(y[j])
      out = sum(a[i] * b[i]) / sqrt(sum(a[i] ** 2) * sum(b[i] ** 2))
    reference: |
      a, b = x - x.mean(-1, keepdims=True), y - y.mean(-1, keepdims=True)
      return (a * b).mean(-1) / (x.std(-1) * y.std(-1))

  - name: leave_one_out
    signature: (n)->(n)
    formula: out[i] = sum(x[j]) - x[i]
    reference: x @ (1 - np.eye(x.shape[-1]))

  - name: moving_average
    attrs: {window: {type: int, default: 3, min: 1}}
    signature: (n)->(n)
    formula: out[i] = sum(x[j] if (j <= i) and (j > i - window) else 0) / window
    reference: |
      sums = np.cumsum(np.pad(x, [(0, 0)] * (x.ndim - 1) + [(window, 0)]), -1)
      return (sums[..., window:] - sums[..., :-window]) / window

  - name: rank
    signature: (n)->(n)
    formula: out[i] = sum(x[j] < x[i])
    reference: (x[..., None, :] < x[..., :, None]).sum(-1)

  - name: interp
    inputs:
      x:
      xs: {draw: np.sort(xs)}
      ys:
    signature: (),(n),(n)->()
    formula: |
      k = clip(sum(xs[j] <= x) - 1, 0, n - 2)
      t = clip((x - xs[k]) / (xs[k + 1] - xs[k]), 0, 1)
      out = ys[k] + t * (ys[k + 1] - ys[k])
    reference: np.vectorize(np.interp, signature="(),(n),(n)->()")(x, xs, ys)

  - name: entropy
    inputs:
      p: {draw: "np.abs(p) / np.abs(p).sum(-1, keepdims=True)"}
    signature: (n)->()
    formula: -sum(where(p[i] > 0, p[i] * log(p[i]), 0))
    reference: -np.nansum(p * np.log(p), -1)

  - name: nll
    inputs:
      logits:
      label: {dtype: integer, domain: [0, 99], draw: "label % logits.shape[-1]"}
    signature: (n),()->()
    formula: log(sum(exp(logits[j] - max(logits[k])))) + max(logits[k]) - logits[label]
    reference: |
      p = np.exp(logits) / np.exp(logits).sum(-1, keepdims=True)
      return -(np.eye(p.shape[-1])[label] * np.log(p)).sum(-1)

  - name: bce_with_logits
    inputs: {x: , y: {domain: [0, 1]}}
    formula: maximum(x, 0) - x * y + log1p(exp(-abs(x)))
    reference: |
      p = 1 / (1 + np.exp(-x))
      return -y * np.log(p) - (1 - y) * np.log(1 - p)

  - name: huber
    inputs: [x, y]
    attrs: {delta: {type: float, default: 1.0, min: 0}}
    formula: |
      d = abs(x - y)
      out = d * d / 2 if d <= delta else delta * (d - delta / 2)
    reference: |
      near = np.minimum(np.abs(x - y), delta)
      return 0.5 * near**2 + delta * (np.abs(x - y) - near)

  - {name: mish, formula: x * tanh(softplus(x)), reference: x * np.tanh(np.log(1 + np.exp(x)))}
  - {name: log_sigmoid, formula: -softplus(-x), reference: np.log(1 / (1 + np.exp(-x)))}
  - {name: log_cosh, formula: abs(x) + softplus(-2 * abs(x)) - log(2), reference: np.log(np.cosh(x))}
  - {name: exprel, formula: 1 if x == 0 else expm1(x) / x, reference: "np.where(x == 0, 1, (np.exp(x) - 1) / x)"}
  - {name: wave, formula: sin(3 * x), reference: 3 * np.sin(x) - 4 * np.sin(x) ** 3}
  - {name: thirds, formula: floor(x / 3), reference: x // 3}
  - {name: zero, formula: x - x, reference: x * 0}
  - {name: length, inputs: [x, y], formula: sqrt(x * x + y * y), reference: "np.hypot(x, y)"}
  - {name: lerp, inputs: [a, b, t], formula: a + t * (b - a), reference: (1 - t) * a + t * b}
  - {name: squares, inputs: [a, b], formula: a * a - b * b, reference: (a - b) * (a + b)}

  - name: elu
    attrs: {alpha: {type: float, default: 1.0}}
    formula: x if x > 0 else alpha * expm1(x)
    reference: (x > 0) * x + (x <= 0) * alpha * (np.exp(x) - 1)

  - name: smoothstep
    attrs: {low: {type: float, default: 0.0}, high: {type: float, default: 1.0}}
    formula: |
      t = 0 if x < low else 1 if x > high else (x - low) / (high - low)
      out = t * t * (3 - 2 * t)
    reference: |
      t = np.clip((x - low) / (high - low), 0, 1)
      return 3 * t**2 - 2 * t**3

  - name: fake_quantize
    attrs: {scale: {type: float, default: 0.1, min: 0}}
    formula: clip(round(x / scale), -128, 127) * scale
    reference: np.clip(np.rint(x / scale), -128, 127) * scale

  - name: bucket
    attrs: {low: {type: float, default: -4.0}, high: {type: float, default: 4.0}, bins: {type: int, default: 8, min: 1}}
    outputs: {out: {dtype: int64}}
    formula: clip(floor((x - low) / (high - low) * bins), 0, bins - 1)
    reference: np.clip(((x - low) * bins / (high - low)).astype(int), 0, bins - 1)

  - name: wrap_angle
    formula: (x + pi) % (2 * pi) - pi
    reference: |
      def wrapped(angle):
          while angle >= np.pi:
              angle -= 2 * np.pi
          while angle < -np.pi:
              angle += 2 * np.pi
          return angle

      return np.vectorize(wrapped, otypes=[float])(x)

  - name: pendulum
    inputs: [angle, speed]
    attrs: {dt: {type: float, default: 0.01}, g: {type: float, default: 9.81}}
    outputs: [new_angle, new_speed]
    formula: |
      new_speed = speed - dt * g * sin(angle)
      new_angle = angle + dt * new_speed
    reference: angle + dt * speed - dt**2 * g * np.sin(angle), speed - dt * g * np.sin(angle)

  - name: gaussian
    attrs: {mu: {type: float, default: 0.0}, sigma: {type: float, default: 1.0}}
    formula: exp(-0.5 * ((x - mu) / sigma) ** 2) / (sigma * sqrt(2 * pi))
    reference: np.exp(-((x - mu) ** 2) / (2 * sigma**2)) / np.sqrt(2 * np.pi * sigma**2)

  - name: planck
    inputs: {wavelength: {domain: [3e-7, 3e-6]}}
    attrs: {kelvin: {type: float, default: 5800.0, min: 0}}
    dtypes: [float32, float64]
    formula: 1.191e-16 / wavelength**5 / expm1(1.4388e-2 / (wavelength * kelvin))
    reference: 1.191e-16 / (wavelength**5 * (np.exp(1.4388e-2 / wavelength / kelvin) - 1))

  - name: rbf
    inputs: [a, b]
    attrs: {gamma: {type: float, default: 0.1, min: 0}}
    signature: (n,d),(m,d)->(n,m)
    formula: out[i, j] = exp(-gamma * sum((a[i, k] - b[j, k]) ** 2))
    reference: |
      squares = (a**2).sum(-1)[..., :, None] + (b**2).sum(-1)[..., None, :] - 2 * a @ b.mT
      return np.exp(-gamma * squares)

  - name: laplacian
    signature: (n)->(n)
    attrs: {dx: {type: float, default: 1.0}}
    boundary: wrap
    formula: out[i] = (x[i - 1] - 2 * x[i] + x[i + 1]) / dx**2
    reference: (np.roll(x, 1, -1) + np.roll(x, -1, -1) - 2 * x) / dx / dx

  - name: p_norm
    attrs: {p: {type: float, default: 2.0, min: 1}, axis: {type: axis, default: -1}}
    reduce: axis
    formula: sum(abs(x) ** p) ** (1 / p)
    reference: np.linalg.norm(x, p, axis)

  - name: phase_shift
    dtypes: [complex]
    attrs: {angle: {type: float, default: 0.5}}
    formula: x * exp(1j * angle)
    reference: np.abs(x) * np.exp(1j * (np.angle(x) + angle))

  - name: median
    dtypes: [float16, float32, float64]
    attrs: {axis: {type: axis, default: -1}}
    infer_meta: reduced(x, axis)
    body: xp.median(x, axis)
    reference: |
      ordered, n = np.sort(x, axis), x.shape[axis]
      middle = (ordered.take((n - 1) // 2, axis) + ordered.take(n // 2, axis)) / 2
      return np.where(np.isnan(x).any(axis), np.nan, middle)
    examples: [{args: {x: [[1.0, 5.0, 2.0]]}, out: [2.0]}]

  - name: standardise
    dtypes: [float16, float32, float64]
    infer_meta: same(x)
    body: (x - x.mean()) / xp.sqrt(x.var() + 1e-3)
    reference: (x - np.mean(x)) / np.sqrt(np.mean((x - np.mean(x)) ** 2) + 1e-3)
    examples: [{args: {x: [2.0, 2.0]}, out: [0.0, 0.0]}]

  - name: solve
    inputs:
      a: {draw: "a @ a.mT + 8 * np.eye(a.shape[-1])"}
      b:
    dtypes: [float32, float64]
    signature: (n,n),(n)->(n)
    body: xp.linalg.solve(a, b[..., None])[..., 0]
    reference: np.einsum("...ij,...j", np.linalg.inv(a), b)
    examples: [{args: {a: [[2.0, 0.0], [0.0, 4.0]], b: [2.0, 2.0]}, out: [1.0, 0.5]}]
