import pickle

import numpy as np
import pytest

import opsmith
from opsmith import AttrError, DeviceError, DTypeError, KernelError, OpError, ShapeError

X = np.zeros((2, 3))


@pytest.mark.parametrize(
    ("error", "builtin"),
    [
        (ShapeError, ValueError),
        (AttrError, ValueError),
        (DTypeError, TypeError),
        (DeviceError, RuntimeError),
        (KernelError, RuntimeError),
    ],
)
def test_an_error_is_an_op_error_and_a_builtin_one(error, builtin):
    assert issubclass(error, OpError) and issubclass(error, builtin)


@pytest.mark.parametrize(
    ("name", "arguments", "error", "words"),
    [
        ("less_than", (X, np.zeros(4)), ShapeError, ["(2, 3)", "(4,)"]),
        ("less_than", (X, X, 0.5), AttrError, ["axis", "0.5"]),
        ("equal", (X, "a"), DTypeError, ["float64", "string"]),
        ("relu", (X + 1j,), DTypeError, ["complex128", "int8", "bfloat16"]),
        ("gelu", (X, "fast"), AttrError, ["approximate", "'fast'", "'tanh'"]),
        ("split", (X, 2, 5), AttrError, ["axis", "5"]),
        ("split", (X, 2, 1), ShapeError, ["(2, 3)", "2"]),
        ("concat", ([X, X.T],), ShapeError, ["(2, 3)", "(3, 2)"]),
        ("concat", ([X, None],), DTypeError, ["xs[1]", "NoneType"]),
        ("arange", (0, 5, 0), AttrError, ["step 0"]),
        ("arange", (5, None, 1, None, "tpu"), DeviceError, ["'tpu'", "cpu"]),
    ],
)
def test_a_message_names_the_op_once_and_the_values(name, arguments, error, words):
    for function in (getattr(opsmith, name), getattr(opsmith.infer, name)):
        with pytest.raises(error) as caught:
            function(*arguments)
        message = str(caught.value)
        assert message.startswith(f"{name}: ") and message.count(f"{name}: ") == 1
        assert [word for word in words if word not in message] == []


def test_a_message_does_not_print_a_large_array():
    with pytest.raises(AttrError, match=r"an array of shape \(500,\)"):
        opsmith.arange(np.zeros(500))


def test_an_error_survives_pickling():
    with pytest.raises(ShapeError) as caught:
        opsmith.split(X, 5)
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy), copy.op) == (ShapeError, str(caught.value), "split")


@pytest.mark.parametrize(
    "call",
    [
        lambda x: opsmith.relu(x),
        lambda x: opsmith.softmax(x),
        lambda x: opsmith.correlate1d(x, x[0, :3]),
        lambda x: opsmith.concat([x, x]),
        lambda x: opsmith.zeros(x.shape),
        lambda x: opsmith.unstack(x.reshape(-1)),
        lambda x: opsmith.arange(x.size),
    ],
)
def test_a_result_too_large_for_memory_is_refused_and_harms_nothing(call):
    with pytest.raises(MemoryError):
        call(np.broadcast_to(np.float32(1), (2**28, 2**28)))
    assert opsmith.relu(np.ones(1 << 20)).all()
