# yaml-language-server: $schema=../generated/docs/spec.schema.json
defaults:
  dtypes: [float32, float64]

ops:
  - name: lennard_jones
    doc: |
      The Lennard-Jones energy of a pair of particles at distance `r`.
      Its derivative is minus the force between them.
    inputs:
      r: {domain: [0.9, 3]}
    attrs:
      epsilon: {type: float, default: 1.0, min: 0, doc: The depth of the well.}
      sigma: {type: float, default: 1.0, min: 0, doc: The distance at which the energy is 0.}
    formula: |
      attraction = (sigma / r) ** 6
      out = 4 * epsilon * attraction * (attraction - 1)
    reference: 4 * epsilon * (sigma**12 / r**12 - sigma**6 / r**6)
    examples:
      - {args: {r: [1.0, 2.0]}, out: [0.0, -0.06152]}
      - {args: {r: 1.122462, epsilon: 3.0}, out: -3.0}
      - {args: {r: 1.0, epsilon: -1.0}, raises: AttrError}

  - name: gyration
    doc: The centre of mass of `n` particles in `d` dimensions, and their radius of gyration.
    inputs:
      positions: {doc: A row for each particle.}
      masses: {domain: [0.5, 4]}
    outputs:
      centre: {doc: The mean position by mass.}
      radius: {doc: The root mean square distance from `centre`.}
    signature: (n,d),(n)->(d),()
    formula: |
      total = sum(masses[i])
      centre[k] = sum(masses[i] * positions[i, k]) / total
      squares[i] = sum((positions[i, k] - centre[k]) ** 2)
      radius = sqrt(sum(masses[i] * squares[i]) / total)
    reference: |
      total = masses.sum(-1)
      centre = np.einsum("...n,...nd->...d", masses, positions) / total[..., None]
      distances = np.linalg.norm(positions - centre[..., None, :], axis=-1)
      return centre, np.linalg.norm(np.sqrt(masses) * distances, axis=-1) / np.sqrt(total)
    examples:
      - args: {positions: [[0.0, 0.0], [6.0, 8.0]], masses: [2.0, 2.0]}
        out: {centre: [3.0, 4.0], radius: 5.0}

  - name: potential
    doc: |
      The gravitational potential of `n` point masses at `m` probes, with G = 1 and Plummer
      softening. Its gradient with respect to `probes` is minus the acceleration there.
    inputs:
      probes: {doc: A row for each place at which to measure.}
      positions: {doc: A row for each particle.}
      masses: {domain: [0.5, 4]}
    attrs:
      softening: {type: float, default: 0.1, min: 0, doc: A length that keeps close pairs finite.}
    signature: (m,d),(n,d),(n)->(m)
    formula: |
      squares[p, i] = sum((probes[p, k] - positions[i, k]) ** 2)
      out[p] = -sum(masses[i] * rsqrt(squares[p, i] + softening**2))
    reference: |
      distances = np.linalg.norm(probes[..., :, None, :] - positions[..., None, :, :], axis=-1)
      return -(masses[..., None, :] / np.hypot(distances, softening)).sum(-1)
    examples:
      - args: {probes: [[3.0, 4.0]], positions: [[0.0, 0.0]], masses: [10.0], softening: 0.0}
        out: [-2.0]

  # A signature names only trailing dimensions, so a stencil along any axis is a body.
  - name: velocities
    doc: The mean velocity between each frame of a trajectory and the next.
    inputs: [trajectory]
    attrs:
      dt: {type: float, default: 1.0, min: 1e-30, doc: The time between frames.}
      axis: {type: axis, default: 0, doc: The axis of time.}
    infer_meta: |
      if trajectory.shape[axis] == 0:
          raise ShapeError("the trajectory has no frame")
      return resized(trajectory, axis, trajectory.shape[axis] - 1)
    body: xp.diff(trajectory, axis=axis) / dt
    backward:
      trajectory: |
        widths = [(1, 1) if each == axis else (0, 0) for each in range(dout.ndim)]
        return xp.diff(xp.pad(dout, widths), axis=axis) / -dt
    reference: |
      frames = np.moveaxis(trajectory, axis, 0)
      return np.moveaxis((frames[1:] - frames[:-1]) / dt, 0, axis)
    examples:
      - {args: {trajectory: [[0.0, 0.0], [1.0, 2.0], [4.0, 2.0]], dt: 0.5}, out: [[2.0, 4.0], [6.0, 0.0]]}
      - {args: {trajectory: [[0.0, 1.0, 3.0]], axis: 1}, out: [[1.0, 2.0]]}
      - {args: {trajectory: {data: [], dtype: float64, shape: [0, 3]}}, raises: ShapeError}
