"""A Ray head and a second node on loopback. Where the system allows it, a folder is hidden.

The head has no Vulkan driver, so its `webgpu` is on OpenGL. The second node has lavapipe, and
tells Ray that it has one GPU. A reference can tell them apart by the variable `NODE`.
"""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile

import psutil

# `ray start --head` would report to Ray's makers even with usage statistics off.
_HEAD = """
import sys
from slangkit.cluster.connection import start_here
print(start_here(1), flush=True)
sys.stdin.read()
"""
# `ray start --address` joins only by an outward address. This is how Ray's own tests add a node.
_SECOND = """
import sys, ray
settings = ray._private.parameter.RayParams(
    gcs_address=sys.argv[1], node_ip_address="127.0.0.1", num_cpus=1, num_gpus=1,
    object_store_memory=100 << 20, include_log_monitor=False, node_manager_port=0,
    min_worker_port=0, max_worker_port=0, dashboard_agent_listen_port=None,
)
node = ray._private.node.Node(settings, head=False)
print("joined", flush=True)
sys.stdin.read()
"""
_HIDE = 'mount -t tmpfs none "$0" && exec "$@"'


def hiding(folder):
    """What to put before a command so that it cannot see the folder. Empty if that is forbidden.

    Some systems refuse the namespace, and others give it and then refuse the mount.
    """
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", _HIDE, str(folder)]
    try:
        subprocess.run([*prefix, "true"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return prefix


class Node:
    def __init__(self, command, environment):
        self.process = subprocess.Popen(
            command,
            cwd=environment["RAY_TMPDIR"],
            env={**os.environ, **environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def processes(self):
        top = psutil.Process(self.process.pid)
        return [top, *top.children(recursive=True)]

    def kill(self):
        if self.process.poll() is None:
            for process in self.processes():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
        self.process.communicate()


class TwoNodes:
    def __init__(self, stack, hidden):
        prefix = hiding(hidden)
        self.hides = bool(prefix)
        # Ray's sockets lie there, and pytest's folders are too long for a socket's name.
        scratch = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        #: What every process of the cluster needs, a command included.
        self.environment = {
            # Ray loads the system's C++ runtime first, which is too old for conda's layer.
            "SLANGKIT_VULKAN_VALIDATION": "",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_TMPDIR": scratch,
            "RAY_worker_niceness": "0",
            # A machine with real GPUs lends none to the head.
            "CUDA_VISIBLE_DEVICES": "",
        }
        shared = {**self.environment, "TMPDIR": scratch}
        no_vulkan = {"NODE": "head", "VK_DRIVER_FILES": f"{scratch}/no-such-driver.json"}
        self.head = Node([*prefix, sys.executable, "-c", _HEAD], shared | no_vulkan)
        stack.callback(self.head.kill)
        self.address = self.head.process.stdout.readline().strip()
        assert self.address.startswith("127.0.0.1:")

        own = {"NODE": "second", "CUDA_VISIBLE_DEVICES": "0"}
        self.second = Node([*prefix, sys.executable, "-c", _SECOND, self.address], shared | own)
        stack.callback(self.second.kill)
        assert self.second.process.stdout.readline() == "joined\n"
