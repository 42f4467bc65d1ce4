"""An OpenCL backend for opsmith. Its arrays are those of `pyopencl.array`."""
