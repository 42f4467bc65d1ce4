"""The calls recorded from Paddle, with every array on the GPU."""

import json
from pathlib import Path

import numpy as np
import pytest

import opsmith
from opsmith_runtime import dtypes

pytestmark = pytest.mark.gpu

LINES = (Path(__file__).parents[1] / "cases" / "paddle.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


def array_of(record):
    data = [float(value) if isinstance(value, str) else value for value in record["data"]]
    return np.array(data, dtypes.named(record["dtype"])).reshape(record["shape"])


def on_gpu(value):
    if isinstance(value, list):
        return list(map(on_gpu, value))
    return opsmith.to_device(array_of(value), "gpu") if isinstance(value, dict) else value


@pytest.mark.parametrize("case", CASES, ids=[case["id"] for case in CASES])
def test_case(cupy, case):
    op, args = getattr(opsmith, case["op"]), on_gpu(case["args"])
    kwargs = {name: on_gpu(value) for name, value in case["kwargs"].items()}
    if not opsmith.registry.ops[case["op"]].inputs:
        kwargs["device"] = "gpu"
    if case.get("error"):
        with pytest.raises((opsmith.ShapeError, opsmith.AttrError, opsmith.DTypeError)):
            op(*args, **kwargs)
        return
    results, records = op(*args, **kwargs), case["expect"]
    if not isinstance(records, list):
        results, records = [results], [records]
    for result, record in zip(results, records, strict=True):
        assert type(result) is cupy.ndarray
        np.testing.assert_array_equal(result.get(), array_of(record), strict=True)
