"""Two devices, a compiler that is g++, and launches that run at once on the host."""

import ctypes
import mmap
import os
import re
import subprocess
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import numpy as np

_SHIM = Path(__file__).parents[1] / "shim.h"
_COMPILE = ["g++", "-std=c++17", "-shared", "-fPIC", "-pipe", "-ffp-contract=off", "-nostdlib"]
_COMPILE += ["-fno-exceptions", "-fno-gnu-unique", "-Wl,-Bsymbolic", "-include", str(_SHIM)]

# How many times each thing that costs time on a GPU has happened.
events = Counter()

# The order in which blocks, warps and lanes run. No result may depend on it.
backwards = True

_thread = threading.local()


class CUDADriverError(RuntimeError):
    pass


class CUDARuntimeError(RuntimeError):
    pass


class NVRTCError(RuntimeError):
    pass


driver = SimpleNamespace(CUDADriverError=CUDADriverError)
runtime = SimpleNamespace(
    CUDARuntimeError=CUDARuntimeError,
    getDevice=lambda: getattr(_thread, "devices", [0])[-1],
    getDeviceCount=lambda: 2,
    getDeviceProperties=lambda device: {"name": b"stand-in", "totalGlobalMem": 1 << 30},
    driverGetVersion=lambda: 99000,
)


class Device:
    compute_capability = "90"

    def __init__(self, device=None):
        self.id = runtime.getDevice() if device is None else int(device)

    def __enter__(self):
        vars(_thread).setdefault("devices", [0]).append(self.id)
        return self

    def __exit__(self, *exception):
        _thread.devices.pop()


class MemoryPointer:
    """`owner` is a NumPy array that holds the memory."""

    def __init__(self, owner, ptr, device_id):
        self.owner, self.ptr, self.device_id = owner, ptr, device_id

    def __add__(self, offset):
        return MemoryPointer(self.owner, self.ptr + offset, self.device_id)

    def copy_from_device_async(self, source, size):
        assert all(p.ptr + size <= p.owner.ctypes.data + p.owner.size for p in (self, source))
        ctypes.memmove(self.ptr, source.ptr, size)


class Stream:
    """The null stream, which cannot be captured."""

    ptr = 0

    def is_capturing(self):
        return False

    def synchronize(self):
        events["synchronise"] += 1


def get_current_stream():
    return Stream()


class Event:
    def record(self):
        self._recorded = time.perf_counter()

    def synchronize(self):
        events["synchronise"] += 1
        self._reached = self._recorded


def get_elapsed_time(start, end):
    """Milliseconds. As on a device, it fails unless the end has been waited for."""
    return (end._reached - start._recorded) * 1e3


def alloc(size):
    owner = np.empty(size, np.uint8)
    # An element that a kernel skips must not be right by luck.
    owner[: 1 << 20] = 0xA5
    return MemoryPointer(owner, owner.ctypes.data, runtime.getDevice())


class nvrtc:
    NVRTCError = NVRTCError

    @staticmethod
    def getVersion():
        # No real version, so that the two never share a cached binary.
        return 99, 0

    @staticmethod
    def getSupportedArchs():
        return (90,)

    @staticmethod
    def createProgram(source, name, headers, include_names):
        files = {n.decode(): text.decode() for n, text in zip(include_names, headers, strict=True)}
        kernels = re.findall(r"__global__ void (?:__launch_bounds__\(\d+\) )?(\w+)", source)
        exports = "".join(f"\nEXPORT({kernel})" for kernel in kernels)
        return SimpleNamespace(files=files | {"ptx.cuh": "", "kernel.cc": source + exports})

    @staticmethod
    def compileProgram(program, options):
        events["compile"] += 1
        flags = os.environ.get("STAND_IN_FLAGS", "").split()
        with tempfile.TemporaryDirectory() as folder:
            for name, text in program.files.items():
                Path(folder, name).write_text(text)
            command = [*_COMPILE, *flags, "kernel.cc", "-o", "kernel.so", "-lm", "-lgcc"]
            # The compiler itself is not to run under a sanitizer.
            environment = {k: v for k, v in os.environ.items() if k != "LD_PRELOAD"}
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
            program.log = done.stderr
            if done.returncode:
                raise NVRTCError("NVRTC_ERROR_COMPILATION (6)")
            program.code = Path(folder, "kernel.so").read_bytes()

    @staticmethod
    def getCUBIN(program):
        return program.code

    @staticmethod
    def getProgramLog(program):
        return program.log

    @staticmethod
    def destroyProgram(program):
        pass


class Module:
    def load(self, code):
        events["load"] += 1
        self.device_id = runtime.getDevice()
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "kernel.so")
            path.write_bytes(code)
            self.library = ctypes.CDLL(str(path))

    def get_function(self, name):
        return Function(self, name)


class _Argument(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char_p), ("size", ctypes.c_uint64))


class Function:
    def __init__(self, module, name):
        self.module, self._run = module, getattr(module.library, f"run_{name}")
        self._run.restype = ctypes.c_bool

    def __call__(self, grid, block, args):
        events["launch"] += 1
        assert type(grid) is type(block) is tuple
        if self.module.device_id != runtime.getDevice():
            raise CUDADriverError("CUDA_ERROR_INVALID_HANDLE: invalid resource handle")
        values = [*map(_by_value, args), b""]
        assert sum(map(len, values)) <= 32764, "the parameters are too large for a launch"
        arguments = (_Argument * len(values))(*((value, len(value)) for value in values))
        # The shim keeps the running thread's number in a global.
        with _launching:
            fitted = self._run(max(1, *grid), max(1, *block), backwards, _stacks, arguments)
        assert fitted, "the arguments do not fit the kernel's parameters"


_launching = threading.Lock()
# Every kernel's fibers share these; see `fibers.h`.
_stacks = ctypes.byref(ctypes.c_char.from_buffer(mmap.mmap(-1, 1025 << 17, mmap.MAP_PRIVATE)))


def _by_value(argument):
    if isinstance(argument, np.ndarray | np.generic):
        if argument.size != 1:
            raise TypeError("only numpy.ndarrays of size one can be passed by value")
        return argument.tobytes()
    if argument.data.device_id != runtime.getDevice():
        raise CUDADriverError("CUDA_ERROR_ILLEGAL_ADDRESS: an array is on another device")
    return np.uint64(argument.data.ptr).tobytes()
