"""The size of kernels' CUDA, and NVRTC's time to validate it, beside Slang's backend.

With no paths, the kernels are the build benchmark's generated ones.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from generated_kernels import write_project

from slangkit.build.artifacts import build
from slangkit.compiler import nvrtc
from slangkit.compiler.products import Product
from slangkit.compiler.request import CompileRequest, compile_here
from slangkit.compiler.validators import UNOPTIMIZED, Validators
from slangkit.core.targets import OPTIONAL_VALIDATORS
from slangkit.registry.project import Project


def by_slang(artifact):
    """A request that has no SPIR-V goes to Slang's backend."""
    request = CompileRequest(artifact.source, ("cuda",), "compute", spirv=Product())
    entries = compile_here(request).entries
    return entries[0].products["cuda"].code if entries else b""


def validation_seconds(code, options):
    started = time.process_time()
    nvrtc.compile_cuda(code.decode(), options=options)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("paths", nargs="*")
    paths = parser.parse_args().paths
    validators = Validators(skip=OPTIONAL_VALIDATORS)
    with tempfile.TemporaryDirectory() as folder:
        if not paths:
            write_project(Path(folder), 40)
        with Project(paths or [folder], validators=validators) as project:
            made = build(project, project.scan().kernels, ["cuda"])
            ours = [one for one in made if one.product.origin.get("writer") == "slangkit"]
            pairs = [(one.product.code, other) for one in ours if (other := by_slang(one))]
    validation_seconds(b"", ())  # NVRTC loads on first use.
    print(f"{len(pairs)} kernels, NVRTC {nvrtc.version()}\n")
    print("| Writer | Median KB | Largest KB | CPU seconds to validate |\n|---|---|---|---|")
    for name, codes, options in zip(
        ("slangkit", "Slang"), zip(*pairs, strict=True), (UNOPTIMIZED, ()), strict=True
    ):
        sizes = [len(code) / 1000 for code in codes]
        seconds = sum(validation_seconds(code, options) for code in codes)
        print(f"| {name} | {statistics.median(sizes):.1f} | {max(sizes):.1f} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
