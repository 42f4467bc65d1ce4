import pytest

from opsmith_runtime import DeviceError, backends


@pytest.fixture
def gpu():
    try:
        return backends.named("gpu").name
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    return request.getfixturevalue("gpu") if request.param == "gpu" else "cpu"
