"""Compile a module, or fetch it from the cache, and link it into this process."""

import ctypes
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from itertools import count
from typing import Any, TypeVar

import llvmlite
import llvmlite.binding as llvm

from opsmith_runtime import loading
from opsmith_runtime.backends.cache import cached
from opsmith_runtime.backends.cpu.llvm.functions import Module
from opsmith_runtime.backends.cpu.llvm.target import target

T = TypeVar("T")

_numbers = count()
_linked: dict[str, dict[str, int]] = {}


def link(
    key: str,
    emit: Callable[[Module], None],
    exports: Sequence[str],
    imports: Mapping[str, int] | None = None,
) -> dict[str, int]:
    """The addresses of a module's functions. `key` must tell everything that `emit` depends on.

    A name that the module does not define comes from `imports`, or else from the process.
    """
    with loading.lock:
        if key not in _linked:
            setting = (key, target(), llvmlite.__version__, llvm.get_process_triple(), sys.version)
            code = cached(repr(setting), lambda: _compile(emit))
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name, address in (imports or {}).items():
                builder.import_symbol(name, address)
            for name in exports:
                builder.export_symbol(name)
            library = immortal(builder.link(_engine(), f"opsmith{next(_numbers)}"))
            _linked[key] = {name: library[name] for name in exports}
        return _linked[key]


def immortal(thing: T) -> T:
    """Keep an object past the interpreter's exit, when a thread may still be running its code."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


def _compile(emit: Callable[[Module], None]) -> bytes:
    module = Module(target())
    emit(module)
    machine = _machine()
    parsed = llvm.parse_assembly(str(module), llvm.create_context())
    parsed.triple, parsed.data_layout = machine.triple, str(machine.target_data)
    parsed.verify()
    # The code is already in vectors of the width that it wants.
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(parsed, passes)
    return bytes(machine.emit_object(parsed))


@cache
def _machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        cpu=target().name, features=target().features, opt=2, reloc="pic", codemodel="small"
    )


@cache
def _engine() -> Any:
    # JITLink keeps an object's sections together. The default linker maps each by itself, and
    # aborts when two land further apart than 32-bit offsets reach.
    return immortal(llvm.create_lljit_compiler(_machine(), use_jit_link=True))
