import pytest

from lowering.harness import EMULATOR, Device


@pytest.fixture(params=[EMULATOR, "nvrtc"])
def cuda(request, need):
    """What runs shipped CUDA: the emulator anywhere, and the GPU where there is one."""
    need("g++" if request.param == EMULATOR else request.param)
    return Device(request.param)


@pytest.fixture
def emulator(need):
    need("g++")
    return Device(EMULATOR)
