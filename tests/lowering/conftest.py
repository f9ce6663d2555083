import pytest

from lowering.harness import EMULATOR, Device
from slangkit.core.targets import DEVICES


@pytest.fixture(params=[*DEVICES, EMULATOR])
def device(request, need):
    """Each device in turn, ready to run a kernel."""
    need("g++" if request.param == EMULATOR else request.param)
    return Device(request.param)


@pytest.fixture
def webgpu(need):
    need("webgpu")
    return Device("webgpu")
