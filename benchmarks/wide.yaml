# Ops of the kinds that users bring. The peers' versions are in wide_formulas.py.
defaults:
  dtypes: [floating]

ops:
  - name: huber
    inputs: [x, y]
    formula: |
      gap = abs(x - y)
      out = 0.5 * gap * gap if gap < 1 else gap - 0.5

  - name: focal_loss
    inputs: [logit, target]
    formula: |
      p = sigmoid(logit)
      miss = p + target - 2 * p * target
      out = miss * miss * (softplus(logit) - logit * target)

  - name: lennard_jones
    inputs: [r]
    formula: 4 * (r ** -12 - r ** -6)

  - name: normal_logpdf
    inputs: [x, centre, spread]
    formula: -0.5 * ((x - centre) / spread) ** 2 - log(spread) - 0.5 * log(2 * pi)

  - name: mixed_hash
    inputs: [key]
    dtypes: [int32]
    formula: |
      h = (key ^ (key >> 16)) * 73244475
      out = (h ^ (h >> 16)) % 1009

  - name: dequantise
    inputs: {code: {dtype: int8}, scale: {}}
    formula: code * scale

  - name: cross_spectrum
    inputs: [a, b]
    dtypes: [complex]
    formula: a * conj(b) * 0.5 + a

  - name: kl_divergence
    inputs: [p, q]
    reduce: -1
    formula: sum(p * log(p / q))

  - name: unit_rows
    inputs: [x]
    signature: (n)->(n)
    formula: out[i] = x[i] * rsqrt(sum(x[j] ** 2))

  - name: quaternion_product
    inputs: [a, b]
    signature: (4),(4)->(4)
    formula: |
      out[0] = a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3]
      out[1] = a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2]
      out[2] = a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1]
      out[3] = a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0]

  - name: transformed
    inputs: [matrix, point]
    signature: (n,m),(m)->(n)
    formula: out[i] = sum(matrix[i, j] * point[j])

  - name: edge_strength
    inputs: [u]
    signature: (h,w)->(h-2,w-2)
    formula: out[i, j] = hypot(u[i + 1, j + 2] - u[i + 1, j + 0], u[i + 2, j + 1] - u[i + 0, j + 1])

  - name: max_pool
    inputs: [u]
    signature: (h,w)->(h//2,w//2)
    formula: |
      out[i, j] = maximum(
          maximum(u[2 * i, 2 * j], u[2 * i, 2 * j + 1]),
          maximum(u[2 * i + 1, 2 * j], u[2 * i + 1, 2 * j + 1]),
      )

  - name: interpolate
    inputs: [table, x]
    signature: (n),()->()
    boundary: clamp
    formula: |
      at = astype(x, "int32")
      out = table[at] + (x - floor(x)) * (table[at + 1] - table[at])

  - name: potential
    inputs: [points]
    signature: (n,3)->(n)
    formula: |
      square[i, j] = sum((points[i, k] - points[j, k]) ** 2)
      out[i] = sum(rsqrt(square[i, j] + 0.01))
