"""Asking for a GPU that cannot be had says what to install."""

import sys

import pytest

from opsmith_runtime import DeviceError
from opsmith_runtime.backends.gpu import backend


def failing(error):
    def function():
        raise error

    return function


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(DeviceError, match="pip install cupy-cuda13x"):
        backend.load()


def test_without_a_gpu(monkeypatch):
    runtime = pytest.importorskip("cupy").cuda.runtime
    no_device = runtime.CUDARuntimeError(100)
    monkeypatch.setattr(runtime, "getDeviceCount", failing(no_device))
    with pytest.raises(DeviceError, match=r"cudaErrorNoDevice.*install an NVIDIA driver"):
        backend.load()


def test_without_a_compiler(monkeypatch):
    cuda = pytest.importorskip("cupy").cuda
    monkeypatch.setattr(cuda.runtime, "getDeviceCount", lambda: 1)
    monkeypatch.setattr(cuda.nvrtc, "getVersion", failing(RuntimeError("no libnvrtc")))
    with pytest.raises(DeviceError, match=r"no libnvrtc.*install the CUDA toolkit"):
        backend.load()
