import pytest

from opsmith_runtime import DeviceError, backends


@pytest.fixture(scope="session")
def cupy():
    """CuPy or its stand-in, with a device to run on."""
    try:
        return backends.named("gpu").xp
    except DeviceError as error:
        pytest.skip(str(error))
