"""The plans for cuts and joins, and what NVRTC makes of their kernel. No GPU is needed."""

import re

import pytest

from opsmith_runtime.backends.gpu.piece_loops import Form, Job, plan
from opsmith_runtime.strides import dense_strides


def form_of(shape, axis, lengths, alignment=16, limit=32764):
    job = Job(shape, dense_strides(shape, 4), 4, axis, tuple(lengths), None, alignment)
    return plan(job, limit).form


def test_the_unit_is_as_wide_as_widths_and_addresses_allow():
    assert form_of((5, 12), 1, [4, 0, 8]).unit_bytes == 16
    assert form_of((5, 3, 2, 2), 1, [1, 2])[:2] == (16, 2)
    assert form_of((5, 12), 1, [2, 10]).unit_bytes == 8
    assert form_of((5, 12), 1, [4, 8], alignment=4).unit_bytes == 4


def test_indices_are_64_bit_only_where_they_must_be():
    assert form_of((2**28,), 0, [2**27] * 2).index_dtype == "uint32"
    assert form_of((2**30,), 0, [2**29] * 2).index_dtype == "uint64"


def test_a_table_is_passed_by_value_while_it_fits():
    assert form_of((3900,), 0, [1] * 3900).capacity
    assert not form_of((4000,), 0, [1] * 4000).capacity
    assert form_of((400,), 0, [1] * 400, limit=4096).capacity
    assert not form_of((500,), 0, [1] * 500, limit=4096).capacity


@pytest.mark.parametrize(
    "form",
    [
        Form(16, 2, "uint32", 32),
        Form(16, 3, "uint64", 4000),
        Form(16, 1, "uint32", None),
        Form(1, 5, "uint32", 448),
    ],
    ids=str,
)
def test_the_kernel_compiles_and_reads_its_table_in_place(form):
    pytest.importorskip("cupy")
    from opsmith_runtime.backends.gpu import compiler, pieces

    assert compiler.build(pieces.source(form), "sm_90").startswith(b"\x7fELF")
    ptx = compiler.build(pieces.source(form), "compute_90").decode()
    assert ".local" not in ptx
    if form.unit_bytes == 16:
        for access in ("ld", "st"):
            assert re.search(rf"\b{access}(\.global)?\.(v4\.[bu]32|v2\.[bu]64)", ptx)
