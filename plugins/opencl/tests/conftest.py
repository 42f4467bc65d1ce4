import pytest

from opsmith_runtime import DeviceError, backends


@pytest.fixture(autouse=True)
def backend():
    try:
        return backends.named("opencl")
    except DeviceError as error:
        pytest.skip(str(error))
