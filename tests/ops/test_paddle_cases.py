"""Calls whose results were recorded from Paddle."""

import json
from pathlib import Path

import numpy as np
import pytest
from tests.arrays import assert_same

import opsmith

LINES = (Path(__file__).parents[1] / "cases" / "paddle.jsonl").read_text().splitlines()
CASES = list(map(json.loads, LINES))


def decoded(value):
    if isinstance(value, dict):
        data = [float(item) if isinstance(item, str) else item for item in value["data"]]
        return np.array(data, value["dtype"]).reshape(value["shape"])
    if isinstance(value, list):
        return list(map(decoded, value))
    return float(value) if value in ("nan", "inf", "-inf") else value


def listed(result):
    return list(result) if isinstance(result, list | tuple) else [result]


def test_no_case_is_missing():
    assert len(CASES) == 249


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_call_and_infer_agree_with_the_record(case):
    op, infer = getattr(opsmith, case["op"]), getattr(opsmith.infer, case["op"])
    args = decoded(case["args"])
    kwargs = {name: decoded(value) for name, value in case["kwargs"].items()}
    if case.get("error"):
        for function in (op, infer):
            with pytest.raises((opsmith.ShapeError, opsmith.AttrError, opsmith.DTypeError)):
                function(*args, **kwargs)
        return
    expected = listed(decoded(case["expect"]))
    assert listed(infer(*args, **kwargs)) == [opsmith.Meta(a.shape, a.dtype) for a in expected]
    for found, array in zip(listed(op(*args, **kwargs)), expected, strict=True):
        if case["op"] == "arange" and array.dtype.kind == "f":
            # Paddle adds the step up in the result's dtype, and so rounds more than once.
            error = len(array) * np.finfo(array.dtype).eps * np.abs(array).max(initial=0)
            np.testing.assert_allclose(found, array, rtol=0, atol=error, strict=True)
        else:
            assert_same(found, array)
