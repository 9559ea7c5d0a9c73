import ctypes

import pytest


@pytest.fixture(scope="session")
def nnapi(device_runtime):
    return ctypes.CDLL(str(device_runtime / "libneuralnetworks.so"))
