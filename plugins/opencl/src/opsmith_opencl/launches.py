"""From OpenCL C to a function that queues it."""

import threading
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from opsmith_opencl import devices
from opsmith_runtime import dtypes
from opsmith_runtime.backends.protocol import Function
from opsmith_runtime.formula.c_source import Dialect

_WIDTHS = {8: "char", 16: "short", 32: "int", 64: "long"}
OPENCL = Dialect(
    {
        "bool": "bool",
        **{f"{u}int{bits}": u + name for bits, name in _WIDTHS.items() for u in ("", "u")},
        **dict.fromkeys(dtypes.HALVES, "ushort"),
        "float32": "float",
        "float64": "double",
    },
    "static inline",
)
POINTER = "global char *"
_MOST_THREADS = 256

_KERNEL = """\
{functions}
kernel void run({parameters}) {{
{offsets}  const ulong thread = get_global_id(0);
{body}}}
"""


@cache
def _prelude() -> str:
    return files("opsmith_opencl").joinpath("prelude.cl").read_text()


class Kernel:
    """Its threads come in groups of `group`."""

    def __init__(self, source: str, context: Any, device: Any, is_aligned: bool) -> None:
        options = ["-w", f"-DALIGNED={is_aligned:d}"]
        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")
        program = cl.Program(context, _prelude() + source).build(options, [device])
        self._kernel, self._lock = cl.Kernel(program, "run"), threading.Lock()
        self._is_typed = False
        most = self._kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        self.group: int = min(_MOST_THREADS, most)

    def launch(self, queue: Any, threads: int, arguments: Sequence[Any], after: list[Any]) -> Any:
        """An argument is a buffer, or a number as a NumPy integer with its bits."""
        # A kernel holds its arguments until it is queued.
        with self._lock:
            if not self._is_typed:  # Told the types, pyopencl need not try each in turn.
                types = [a.dtype if isinstance(a, np.generic) else None for a in arguments]
                self._kernel.set_scalar_arg_dtypes(types)
                self._is_typed = True
            return self._kernel(queue, (threads,), (self.group,), *arguments, wait_for=after)


def bits(number: Any) -> np.generic:
    return number.view(f"u{number.itemsize}")[()]  # type: ignore[no-any-return]


compiled = lru_cache(maxsize=4096)(Kernel)


def source_of(functions: str, parameters: Sequence[str], body: str) -> str:
    """`parameters` are the operands and the params. The body has `thread` and `words`."""
    arrays = [each.removeprefix(POINTER) for each in parameters if each.startswith(POINTER)]
    more = [*(f"long {name}_offset" for name in arrays), "constant long *words"]
    return _KERNEL.format(
        functions=functions,
        parameters=", ".join([*parameters, *more]),
        offsets="".join(f"  {name} += {name}_offset;\n" for name in arrays),
        body=body,
    )


def launcher(
    source: str,
    words: Sequence[int],
    threads: tuple[int, int],
    outputs: int,
    units: Sequence[int] | None,
) -> Function:
    """A function of the params and the operands, for a kernel from `source_of`.

    `threads` are some rows and their length; no group has threads of two rows. `units` has the size
    of each array's elements, or is None if some strides are no multiple of that.
    """
    rows, length = threads

    @lru_cache(maxsize=4)
    def table(context: Any) -> Any:
        flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(context, flags, hostbuf=np.array(words, np.int64))

    @devices.checked
    def run(params: Sequence[Any], *operands: Any) -> None:
        devices.check_order(queue := devices.queue())
        arrays = [each for each in operands if type(each) is not np.ndarray]
        is_aligned = units is not None and not any(
            array.offset % unit for array, unit in zip(arrays, units, strict=True)
        )
        context = queue.context
        kernel = compiled(source, context, queue.device, is_aligned)
        arguments = [bits(o) if type(o) is np.ndarray else o.base_data for o in operands]
        arguments += [*params, *(np.int64(array.offset) for array in arrays), table(context)]
        count = rows * -(-length // kernel.group) * kernel.group
        event = kernel.launch(queue, count, arguments, [e for a in arrays for e in a.events])
        for array in operands[-outputs:]:
            array.add_event(event)

    return run
