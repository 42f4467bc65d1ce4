"""Makes `torch.compile`'s caches on disk see an op's definition, and not its name alone."""

import hashlib
from importlib import import_module
from pathlib import Path
from typing import Any

from opsmith_runtime import loading
from opsmith_runtime.backends.cache import runtime_digest
from opsmith_runtime.dispatch import inference
from opsmith_runtime.schema import Schema


def digest(schema: Schema) -> str:
    """Of all that shapes a graph around the op. A body is only ever called, so it needs none."""
    formulas = [inference.formula_of(kernel) for kernel in schema.kernels if kernel.is_formula]
    rule = schema.rule and Path(str(loading.load(schema.rule).__file__)).read_bytes()
    return hashlib.sha256(repr((runtime_digest(), schema, formulas, rule)).encode()).hexdigest()


def declare(name: str, digest: str) -> None:
    """Call it as the op is traced: this setting is in every key, but each thread has its own."""
    config: Any = import_module("torch._inductor.config")
    known = config.unsafe_marked_cacheable_functions
    if known.get(name) != digest:
        config.unsafe_marked_cacheable_functions = dict(sorted({**known, name: digest}.items()))
