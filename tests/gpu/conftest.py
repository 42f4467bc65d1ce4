import pytest

from opsmith_runtime import DeviceError, backends


@pytest.fixture(scope="session")
def cupy():
    """CuPy or its stand-in, with a device to run on."""
    try:
        return backends.named("gpu").xp
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def stand_in(cupy):
    if not hasattr(cupy, "is_stand_in"):
        pytest.skip("looks inside the stand-in for CuPy")


@pytest.fixture
def hardware(cupy):
    if hasattr(cupy, "is_stand_in"):
        pytest.skip("needs a real GPU")


@pytest.fixture
def second_device(cupy):
    if cupy.cuda.runtime.getDeviceCount() < 2:
        pytest.skip("needs two GPUs")
    return cupy.cuda.Device(1)
