# Ops that a user might write. The peers' versions are in formulas.py.
defaults:
  dtypes: [floating]

ops:
  - name: haversine
    doc: Kilometres between two points on Earth, given in radians.
    inputs: [lat1, lon1, lat2, lon2]
    formula: |
      h = sin((lat2 - lat1) / 2) ** 2 + cos(lat1) * cos(lat2) * sin((lon2 - lon1) / 2) ** 2
      out = 12742 * asin(sqrt(h))
    examples:
      - {args: {lat1: [0.0], lon1: [0.0], lat2: [0.0], lon2: [1.0]}, out: [6371.0]}

  - name: wave
    doc: A mix of the costlier functions.
    inputs: [x, y]
    formula: sin(x) * y ** x + log(y)
    examples:
      - {args: {x: [0.0], y: [1.0]}, out: [0.0]}

  - name: smoothstep
    doc: A cubic ramp from 0 to 1, with no transcendental function in it.
    inputs: [x]
    formula: |
      t = clip(x, 0, 1)
      out = t * t * (3 - 2 * t)
    examples:
      - {args: {x: [-1.0, 0.5, 2.0]}, out: [0.0, 0.5, 1.0]}
