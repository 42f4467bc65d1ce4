"""The CUDA sources that an op's call and pullback would compile, found with no device or memory."""

import math
from collections import namedtuple
from types import SimpleNamespace
from unittest import mock

import opsmith
from opsmith_runtime import backends, dtypes, signatures
from opsmith_runtime.backends import c_kernels
from opsmith_runtime.backends.gpu import loops, nests, row_loops, row_source, source
from opsmith_runtime.backends.gpu.backend import GpuBackend
from opsmith_runtime.backends.protocol import Backend
from opsmith_runtime.dispatch.op import Op
from opsmith_runtime.formula.lowering import lower
from opsmith_runtime.schema import REQUIRED
from opsmith_runtime.strides import dense_strides


class Outline:
    """An array without elements."""

    def __init__(self, shape, dtype, strides=None):
        self.shape, self.dtype, self.ndim, self.size = shape, dtype, len(shape), math.prod(shape)
        self.strides = strides or dense_strides(shape, dtype.itemsize)
        self.flags = SimpleNamespace(c_contiguous=strides is None)


class Recorder(Backend):
    name, array_type, has_rows = "gpu", Outline, True
    segments, groups = GpuBackend.segments, GpuBackend.groups
    address = None

    def __init__(self, grain):
        self.grain, self.sources = grain, []

    def allocator(self, shape, dtype, strides):
        return lambda: Outline(shape, dtype, strides)

    def copy(self, array, dtype):
        return Outline(array.shape, dtype)

    def from_host(self, array):
        return Outline(array.shape, array.dtype)

    def to_host(self, array):
        return False  # No subscript is out of range.

    def prepare_nest(self, job):
        form, _, words = c_kernels.plan(job)
        self.sources.append(nests.source(job.program, form, len(words), self.grain != "bytes"))
        return lambda *operands: None

    def prepare(self, job):
        self.sources.append(source.elementwise(lower(job.program, "c"), loops.plan(job).form))
        return lambda *operands: None

    def prepare_rows(self, job):
        lowered = lower(job.program, "c")
        form = row_loops.plan(job, lowered).form
        self.sources.append(row_source.rowwise(lowered, form, self.grain))
        return lambda *operands: None


def sources_of(name, dtype, shape, grain="packs", order=None, **attrs):
    """Forward, then backward. An optional input, such as a weight, is one row."""
    schema, recorder = opsmith.registry.ops[name], Recorder(grain)
    inputs = []
    sizes = {"h": shape[-1] // 2, "m": 5}
    for spec, core in zip(schema.inputs, signatures.of(schema).inputs, strict=True):
        own = dtypes.named(dtype if dtype in (spec.dtypes or [dtype]) else spec.dtypes[0])
        if spec.optional or spec.name == "scale":
            inputs.append(Outline(shape[-1:] if spec.optional else shape[:-1], own))
        else:
            its = (*shape[:-1], *(sizes.get(size, shape[-1]) for size in core))
            its = its if schema.signature else shape
            strides = dense_strides(its, own.itemsize, order if len(its) == len(shape) else None)
            inputs.append(Outline(its, own, strides))
    # 1 serves for any attr that has no default.
    values = [attrs.get(a.name, 1 if a.default is REQUIRED else a.default) for a in schema.attrs]
    several = len(schema.outputs) > 1
    op = Op(schema, several and namedtuple("Result", [spec.name for spec in schema.outputs]))
    with mock.patch.dict(backends._loaded, gpu=recorder):
        if schema.has_gradient:
            result, pullback = op.vjp(*inputs, *values)
            pullback(*(result if several else [result]))
        else:
            op.call(*inputs, *values, None)
    return list(dict.fromkeys(recorder.sources))
