"""A TypeScript host program: checked by `tsc --strict`, and run under Dawn."""

import json
import os
import pathlib
import shutil
import subprocess

from slangkit.compiler import tint

DRIVER = """
import { pathToFileURL } from "node:url";
import { main } from "./host.js";
const { create } = await import(pathToFileURL(process.argv[2]));
globalThis.gpu = create([]);
const device = await (await gpu.requestAdapter()).requestDevice();
device.pushErrorScope("validation");
const results = await main(device);
console.log(JSON.stringify({ ...results, invalid: (await device.popErrorScope())?.message ?? "" }));
process.exit(0);
"""


class TypeScriptHost:
    """Compiles `files`, among them a `host.ts` whose `main` takes a device, in that folder."""

    def __init__(self, folder, files, need):
        need("tint")
        self._folder = folder
        self._node, self._dawn, _ = tint.locate()
        modules = pathlib.Path(self._dawn).parent.parent
        tsc = shutil.which("tsc", path=f"{modules / '.bin'}{os.pathsep}{os.environ['PATH']}")
        if not tsc:
            need("tsc")
        options = {
            **dict.fromkeys(("strict", "noUncheckedIndexedAccess", "noUnusedLocals"), True),
            "target": "es2022",
            "module": "nodenext",
            "skipLibCheck": True,
            "typeRoots": [str(modules)],
            "types": ["@webgpu/types"],
        }
        files = files | {"driver.js": DRIVER, "package.json": '{"type": "module"}'}
        files["tsconfig.json"] = json.dumps({"compilerOptions": options})
        for name, text in files.items():
            (folder / name).write_text(text, encoding="utf-8")
        checked = subprocess.run([tsc], cwd=folder, capture_output=True, text=True, check=False)
        assert checked.returncode == 0, checked.stdout

    def run_on_dawn(self):
        """What `main` returns, and under `invalid` Dawn's first objection."""
        return self._run("driver.js", self._dawn, env=self._vulkan_environment())

    def evaluate(self, script):
        """The JSON that a module prints."""
        return self._run("--input-type=module", "-e", script)

    def _run(self, *arguments, env=None):
        command = [self._node, *arguments]
        ran = subprocess.run(command, cwd=self._folder, env=env, capture_output=True, timeout=120)
        assert ran.returncode == 0, ran.stderr.decode()
        return json.loads(ran.stdout.splitlines()[-1])

    def _vulkan_environment(self):
        """Lets Dawn find a conda environment's Vulkan, and none of its other libraries."""
        environment = dict(os.environ)
        prefix = pathlib.Path(os.environ.get("CONDA_PREFIX", self._folder))
        if (loader := prefix / "lib/libvulkan.so.1").exists():
            (self._folder / loader.name).symlink_to(loader)
            drivers = os.pathsep.join(map(str, prefix.glob("share/vulkan/icd.d/*.json")))
            environment |= {"LD_LIBRARY_PATH": str(self._folder), "VK_ADD_DRIVER_FILES": drivers}
        return environment
