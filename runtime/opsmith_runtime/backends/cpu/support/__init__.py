"""Native code that all kernels share: threads, layouts, memory, and the calls from Python."""
