import pytest

from lowering.harness import Device


@pytest.fixture
def device(device):
    """Each device in turn, ready to run a kernel."""
    return Device(device)


@pytest.fixture
def webgpu(need):
    need("webgpu")
    return Device("webgpu")
