"""Fixtures that every test shares."""

import functools
import os
import shutil
import signal
from importlib.util import find_spec

import pytest

from slangkit.compiler import nvrtc, tint
from slangkit.core.findings import Finding
from slangkit.core.targets import DEVICES
from slangkit.core.workers import Worker
from slangkit.devices import catalog

#: What `.ci/run` cannot install. Anything else that is missing in CI is a failure, not a skip.
HARDWARE = {"cuda", "nvrtc"}
#: The Python packages of extras.
PACKAGES = {"fsspec", "ray", "s3fs"}
#: Manifests here are fixtures, many of them faulty, and not for our own pytest plugin.
collect_ignore_glob = ["*.yaml"]

# A run that a shell started in the background ignores interrupts, and so would the commands that
# tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Some tests open devices in this process. The validation layer needs its own C++ runtime, which
# must be loaded before NumPy brings the system's.
if os.environ.get("SLANGKIT_VULKAN_VALIDATION"):
    catalog.find_vulkan()


@pytest.fixture(scope="session", autouse=True)
def private_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SLANGKIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        # Without bytecode, each of the many processes that tests start would compile slangkit.
        for name in ("GITHUB_ACTIONS", "FORCE_COLOR", "PYTHONDONTWRITEBYTECODE"):
            patch.delenv(name, raising=False)
        yield


@functools.cache
def why_missing(name):
    if name in DEVICES:
        worker = Worker(name)
        try:
            found = catalog.probe(name, worker)
        finally:
            worker.close()
        return found.message if isinstance(found, Finding) else None
    if name in PACKAGES:
        return None if find_spec(name) else "it is not installed"
    finders = {"tint": tint.find, "nvrtc-compiler": nvrtc.version}
    return None if finders.get(name, lambda: shutil.which(name))() else "it is not installed"


@pytest.fixture(scope="session")
def need():
    """`need("vulkan", "tint", "cmake")`: the devices, tools and packages that a test uses."""

    def check(*names):
        for name in names:
            if why := why_missing(name):
                fails = os.environ.get("CI") and name not in HARDWARE
                (pytest.fail if fails else pytest.skip)(f"needs {name}: {why}")

    return check


@pytest.fixture(params=DEVICES)
def device(request, need):
    """Each device's name in turn."""
    need(request.param)
    return request.param
