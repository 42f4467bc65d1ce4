"""A stand-in for the little of `cupyx` that the benchmarks use."""
