# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  dtypes: [float32, float64]

ops:
  - name: heat_step
    doc: One explicit step of the heat equation on a grid, by the five-point Laplacian.
    inputs: [u]
    attrs:
      rate: {type: float, default: 0.2, min: 0, max: 0.25, doc: Diffusivity times dt / dx**2.}
      edges:
        type: str
        default: clamp
        choices: [clamp, zero, wrap]
        doc: Insulated, held at 0, or periodic.
    signature: (h,w)->(h,w)
    boundary: edges
    formula: |
      around[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1]
      out[i, j] = u[i, j] + rate * (around[i, j] - 4 * u[i, j])
    reference: |
      mode = {"clamp": "edge", "zero": "constant", "wrap": "wrap"}[edges]
      p = np.pad(u, [(0, 0)] * (u.ndim - 2) + [(1, 1), (1, 1)], mode)
      return u + rate * (np.diff(p, 2, -1)[..., 1:-1, :] + np.diff(p, 2, -2)[..., 1:-1])
    examples:
      - {args: {u: [[0.0, 8.0, 0.0]], rate: 0.25}, out: [[2.0, 4.0, 2.0]]}
    bench: [{u: [n, n]}]

  - name: rgb_to_hsv
    doc: Hue, saturation and value, each from 0 to 1, of colours along the last axis.
    inputs: {rgb: {domain: [0, 1]}}
    signature: (3)->(3)
    formula: |
      r = rgb[0]
      g = rgb[1]
      b = rgb[2]
      top = maximum(r, maximum(g, b))
      span = top - minimum(r, minimum(g, b))
      towards = g - b if top == r else b - r + 2 * span if top == g else r - g + 4 * span
      turn = towards / (6 * span)
      out[0] = 0 if span == 0 else turn + 1 if turn < 0 else turn
      out[1] = 0 if top == 0 else span / top
      out[2] = top
    reference: |
      import colorsys
      return np.reshape([colorsys.rgb_to_hsv(*each) for each in rgb.reshape(-1, 3)], rgb.shape)
    examples:
      - {args: {rgb: [[0.0, 0.5, 0.5], [0.25, 0.25, 0.25]]}, out: [[0.5, 1.0, 0.5], [0.0, 0.0, 0.25]]}

  - name: haversine
    doc: The distance along a sphere between points given as latitude and longitude, in radians.
    inputs: {a: {domain: [-1.5, 1.5]}, b: {domain: [-1.5, 1.5]}}
    attrs:
      radius: {type: float, default: 6371.0, doc: By default the Earth's in km.}
    signature: (2),(2)->()
    formula: |
      h = sin((b[0] - a[0]) / 2) ** 2 + cos(a[0]) * cos(b[0]) * sin((b[1] - a[1]) / 2) ** 2
      out = 2 * radius * asin(sqrt(minimum(h, 1)))
    reference: |
      def point(at):
          lat, lon = at[..., 0], at[..., 1]
          return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], -1)

      p, q = point(a), point(b)
      return radius * np.arctan2(np.linalg.norm(np.cross(p, q), axis=-1), (p * q).sum(-1))
    examples:
      - {args: {a: [0.0, 0.0], b: [0.0, 1.0], radius: 2}, out: 2.0}

  - name: black_scholes
    doc: The prices of a European call and put. Their gradients are the Greeks.
    inputs:
      spot: {domain: [80, 120]}
      strike: {domain: [80, 120]}
      years: {domain: [0.5, 2]}
    attrs:
      rate: {type: float, default: 0.05}
      volatility: {type: float, default: 0.3, min: 0}
    outputs: [call, put]
    formula: |
      spread = volatility * sqrt(years)
      d1 = (log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
      owed = strike * exp(-rate * years)
      call = spot * ndtr(d1) - owed * ndtr(d1 - spread)
      put = owed * ndtr(spread - d1) - spot * ndtr(-d1)
    reference: |
      from statistics import NormalDist
      cdf = np.vectorize(NormalDist().cdf, otypes=[float])
      forward, width = spot * np.exp(rate * years), volatility * np.sqrt(years)
      z = np.log(forward / strike) / width
      call = np.exp(-rate * years) * (forward * cdf(z + width / 2) - strike * cdf(z - width / 2))
      return call, call - spot + strike * np.exp(-rate * years)
    examples:
      - args: {spot: 100.0, strike: 100.0, years: 1.0, volatility: 0.2}
        out: {call: 10.4506, put: 5.5735}

  - name: mandelbrot
    doc: After how many rounds of `z = z*z + c` the point `c = x + iy` has left the circle of radius 2.
    inputs: {x: {domain: [-2, 1]}, y: {domain: [-1, 1]}}
    attrs:
      limit: {type: int, default: 12, min: 0, doc: The result for a point that stays.}
    outputs: {rounds: {dtype: int32}}
    formula: |
      a = x
      b = y
      rounds = astype(0, "int32")
      for _ in range(limit):
          if a * a + b * b > 4:
              break
          twice = 2 * a * b
          a = a * a - b * b + x
          b = twice + y
          rounds += 1
    examples:
      - {args: {x: [0.0, 1.0, 3.0, -1.0], y: [0.0, 0.0, 0.0, 1.0]}, out: [12, 2, 0, 2]}

  - name: kepler
    doc: The eccentric anomaly `E` for which `E - e * sin(E)` is the mean anomaly, by Newton's method.
    inputs: {anomaly: {domain: [-3, 3]}, e: {domain: [0, 0.8], doc: The eccentricity.}}
    formula: |
      out = anomaly + e * sin(anomaly)
      for _ in range(50):
          step = (out - e * sin(out) - anomaly) / (1 - e * cos(out))
          out -= step
          if abs(step) < 1e-6:
              break
    reference: |
      guess = anomaly + 0 * e
      for _ in range(200):
          guess = anomaly + e * np.sin(guess)
      return guess
    examples:
      - {args: {anomaly: [0.0, 1.0], e: 0.5}, out: [0.0, 1.49870113]}
