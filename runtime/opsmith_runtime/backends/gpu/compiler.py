"""From CUDA source to a function on a device.

CuPy's own compile routes force `-ftz=true`, which makes float32 subnormals equal to 0, so this one
calls NVRTC itself and gives CuPy the binary.
"""

from functools import cache, partial
from pathlib import Path
from typing import Any

import cupy
from cupy.cuda import nvrtc

from opsmith_runtime import loading
from opsmith_runtime.backends.cache import cached
from opsmith_runtime.errors import KernelError

_OPTIONS = (
    "--std=c++17",
    # As CuPy does. Before 13.2, NVRTC otherwise takes a generic lambda for host code.
    "--device-as-default-execution-space",
    "--ftz=false",
    "--fmad=false",
    "--prec-div=true",
    "--prec-sqrt=true",
)


def architecture(capability: int) -> str:
    """NVRTC's name for a device. For one that it does not know, the driver finishes older PTX."""
    older = [known for known in nvrtc.getSupportedArchs() if known <= capability]
    if not older:
        version = ".".join(map(str, nvrtc.getVersion()))
        raise KernelError(
            f"CUDA {version} cannot compile for this GPU (sm_{capability});"
            " install the CuPy for an older CUDA"
        )
    return f"sm_{capability}" if capability in older else f"compute_{max(older)}"


def build(source: str, target: str) -> bytes:
    """A cubin for an `sm_` architecture, and PTX for a `compute_` one."""
    headers = _headers()
    program = nvrtc.createProgram(source, "kernel.cu", list(headers.values()), list(headers))
    try:
        nvrtc.compileProgram(program, [*_OPTIONS, f"--gpu-architecture={target}"])
        code: bytes = (nvrtc.getCUBIN if target.startswith("sm_") else nvrtc.getPTX)(program)
    except nvrtc.NVRTCError as error:
        log = nvrtc.getProgramLog(program)
        raise KernelError(f"the gpu kernel did not compile for {target}: {error}\n{log}") from error
    finally:
        nvrtc.destroyProgram(program)
    return code


@cache
def _headers() -> dict[bytes, bytes]:
    paths = sorted(Path(__file__).with_name("cuda").glob("*.cuh"))
    return {path.name.encode(): path.read_bytes() for path in paths}


class Functions(dict[int, Any]):
    """One kernel by the id of the current device, on which it is loaded at first use."""

    def __init__(self, source: str, entry: str) -> None:
        self._source, self._entry = source, entry

    def __missing__(self, device: int) -> Any:
        with loading.lock:
            self[device] = _module(self._source, device).get_function(self._entry)
        return self[device]


# A module is never dropped, since a captured graph may still launch from it.
@cache
def _module(source: str, device: int) -> Any:
    target = architecture(int(cupy.cuda.Device(device).compute_capability))
    code = cached(f"{nvrtc.getVersion()} {target}\n{source}", partial(build, source, target))
    module = cupy.cuda.Module()
    module.load(code)
    return module
