"""The speed targets on a GPU, with the CPU benchmarks' cases, contestants and tables.

`suites` declares the cases. `race` runs one, and `clocks` times it on the device or on the host.
"""
