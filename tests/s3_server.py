"""SeaweedFS as an S3 server on loopback, for the tests and the benchmark of the remote cache."""

import contextlib
import json
import socket
import subprocess
import time

HOST = "127.0.0.1"
BUCKET = "shaders"
_IDENTITIES = [
    {
        "name": "writer",
        "credentials": [{"accessKey": "writer", "secretKey": "writer-secret"}],
        "actions": ["Admin", "Read", "Write", "List"],
    },
    {"name": "anonymous", "actions": ["Read"]},
]


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]


def environment(port, writes=False, folder="cache"):
    """A writer has keys, and a reader has none. Neither reads the user's own AWS settings."""
    keys = {"AWS_ACCESS_KEY_ID": "writer", "AWS_SECRET_ACCESS_KEY": "writer-secret"}
    return {
        "SLANGKIT_REMOTE_CACHE": f"s3://{BUCKET}/{folder}",
        "SLANGKIT_REMOTE_CACHE_WRITE": "1" if writes else "0",
        "SLANGKIT_REMOTE_CACHE_TIMEOUT": "120",
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": "/dev/null",
        "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
        "no_proxy": HOST,
        **(keys if writes else {"FSSPEC_S3_ANON": "true"}),
    }


@contextlib.contextmanager
def running(folder):
    """Gives the port, and the writer's view of the server, once the bucket takes objects."""
    (folder / "s3.json").write_text(json.dumps({"identities": _IDENTITIES}))
    names = [
        f"{part}.port{kind}"
        for part in ("s3", "master", "volume", "filer")
        for kind in ("", ".grpc")
    ]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = ["weed", "server", "-s3", f"-dir={folder}", f"-s3.config={folder / 's3.json'}"]
    command += [f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"]
    command += ["-s3.port.iceberg=0", "-master.peers=none"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32"]
    command += [f"-{part}.localSocket={folder / part}.sock" for part in ("s3", "filer")]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with open(folder / "log", "wb") as log:
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
    try:
        yield ports["s3.port"], _with_bucket(server, ports["s3.port"], folder / "log")
    finally:
        server.kill()
        server.wait()


def _with_bucket(server, port, log):
    import s3fs

    deadline = time.monotonic() + 120
    while True:
        assert server.poll() is None and time.monotonic() < deadline, log.read_text()
        with contextlib.suppress(OSError), socket.create_connection((HOST, port)):
            break
        time.sleep(0.1)
    view = s3fs.S3FileSystem(
        key="writer",
        secret="writer-secret",
        endpoint_url=f"http://{HOST}:{port}",
        use_listings_cache=False,
    )
    view.mkdir(BUCKET)
    # After its first object, a new server holds writes back until it is 15 seconds old.
    for _ in range(2):
        view.pipe_file(f"{BUCKET}/ready", b"ready")
    return view
