"""The CUDA backend: formulas are compiled with NVRTC and launched through CuPy."""
