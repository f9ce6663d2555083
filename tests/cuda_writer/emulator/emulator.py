"""A device that runs shipped CUDA with no GPU: g++ compiles the artifact, and fibers run it.

Parameters are laid out by the `nvrtc` device's own code. The compiler's checks for signed
overflow, wild shifts and misaligned accesses are on, since a GPU would turn those into wrong
values or a fault. They end the process, so open this device in a worker.
"""

import ctypes
import hashlib
import pathlib
import struct
import subprocess
import tempfile
from dataclasses import dataclass

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import Finding, compile_error, unsupported
from slangkit.devices.nvrtc.arrays import require_plain
from slangkit.devices.nvrtc.by_value import GLOBALS, CudaForm, by_value
from slangkit.devices.nvrtc.parameters import DeviceMemory, ParameterLayout, with_objects
from slangkit.devices.protocol import DeviceInfo, Limits, Pipeline, cannot_draw
from slangkit.interface import texels
from slangkit.interface.features import FEATURES

FOLDER = pathlib.Path(__file__).parent
COMMAND = ["g++", "-std=c++17", "-shared", "-fPIC", "-w", "-pipe", "-U_FORTIFY_SOURCE"]
CHECKS = ["-fsanitize=alignment,signed-integer-overflow,shift-exponent,integer-divide-by-zero"]
CHECKS += ["-fsanitize-undefined-trap-on-error", "-fno-strict-aliasing", "-ffp-contract=off"]
#: What `cuMemAlloc` aligns to, and the most that a kernel's arguments take.
ALIGNMENT, ARGUMENT_BYTES = 256, 4096
ADDRESSES = ("clamp", "repeat", "mirror")
ENCODINGS = ("float", "uint", "sint", "unorm", "snorm", "srgb")


@dataclass(frozen=True, eq=False, kw_only=True)
class Loaded(Pipeline):
    library: ctypes.CDLL
    specialize: dict
    added: dict


class Image:
    def __init__(self, texture):
        require_plain(texture)
        self.texture, self.data = texture, np.array(texture.data)


class Emulator:
    def __init__(self):
        self._folder = tempfile.TemporaryDirectory()
        self._memory, self._findings, self._libraries = {}, [], {}
        source = (FOLDER / "runtime.cpp").read_text()
        self._runtime = self._compile(source, ["-O1"], ctypes.RTLD_GLOBAL)
        self._runtime.launch.restype = ctypes.c_bool
        limits = Limits((2**31 - 1, 65535, 65535), (1024, 1024, 64), 1024, 48 << 10, 1 << 32)
        # It claims no compute capability that a kernel with inline PTX could ask for.
        self.info = DeviceInfo("CUDA on the host", "g++", tuple(FEATURES), limits, 0)

    def _compile(self, source, flags, mode=ctypes.RTLD_LOCAL):
        name = hashlib.sha256(source.encode()).hexdigest()
        if name not in self._libraries:
            path = f"{self._folder.name}/{name}.so"
            command = [*COMMAND, *flags, f"-I{FOLDER}", "-xc++", "-", "-o", path]
            done = subprocess.run(
                command, input=source, text=True, capture_output=True, check=False
            )
            if done.returncode:
                raise compile_error(f"g++: {done.stderr[:2000]}")
            self._libraries[name] = ctypes.CDLL(path, mode)
        return self._libraries[name]

    def _upload(self, data):
        space = np.zeros(len(data) + ALIGNMENT, np.uint8)
        start = -space.ctypes.data % ALIGNMENT
        view = space[start : start + len(data)]
        view[:] = np.frombuffer(data, np.uint8)
        self._memory[space.ctypes.data + start] = view
        return DeviceMemory(space.ctypes.data + start, len(data))

    def allocate(self, buffer):
        return self._upload(buffer.data)

    def allocate_texture(self, texture):
        return Image(texture)

    def address(self, allocation):
        return allocation.address

    def write(self, allocation, offset, data):
        self._memory[allocation.address][offset : offset + len(data)] = data

    def load(self, program, options):
        if b"SLANG_CUDA_PRELUDE_H" in program.code:
            raise unsupported("Slang's backend wrote this CUDA, and it needs a GPU")
        header = "images.h" if any(one.image for one in program.interface.bindings) else "cuda.h"
        form = CudaForm(program.code.decode(), {})
        if options.by_value:
            form = by_value(form.text, program.interface)
        source = (
            f'#include "{header}"\n{form.text}\n'
            f'extern "C" void emulator_entry(void** given)'
            f"{{ emulator_call({program.interface.entry}, given); }}"
        )
        library = self._compile(source, ["-O0", "-Wl,-Bsymbolic", *CHECKS])
        return Loaded(
            program=program, library=library, specialize=options.specialize, added=form.arguments
        )

    def dispatch(self, dispatch):
        pipeline, before = dispatch.pipeline, set(self._memory)
        interface = pipeline.program.interface
        bindings = with_objects(dispatch, self._view)
        layout = ParameterLayout(interface, pipeline.specialize, pipeline.added)
        layout.fill(bindings, dispatch.constants, self._upload)
        if layout.constant:
            target = ctypes.c_char.in_dll(pipeline.library, GLOBALS)
            ctypes.memmove(ctypes.addressof(target), bytes(layout.constant), len(layout.constant))
        resources = (*interface.bindings, *interface.constants)
        positions = [one.argument for one in resources if one.argument is not None]
        count = max((*positions, *pipeline.added.values()), default=-1) + 1
        blocks = (layout.argument(at, ARGUMENT_BYTES) for at in range(count))
        arguments = (ctypes.c_void_p * count)(*(self._upload(block).address for block in blocks))
        shape = [(ctypes.c_uint * 3)(*one) for one in (dispatch.groups, interface.workgroup_size)]
        if not self._runtime.launch(pipeline.library.emulator_entry, arguments, *shape):
            self._findings.append(Finding("crash", "a warp waits for a lane that never comes"))
        for address in self._memory.keys() - before:
            del self._memory[address]

    def _view(self, image, binding, sampling):
        """The `EmulatedImage` of `images.h`."""
        texture, format = image.texture, image.texture.format
        if binding.image.dimension == "cube":
            raise unsupported(f"'{texture.name}' is a cube, which the emulator lacks")
        values = np.zeros((len(image.data) // format.texel_bytes, 4), dtypes.to_numpy(format.dtype))
        values[:, 3] = 1
        values[:, : format.channels] = texels.decode(format, image.data).reshape(len(values), -1)
        pointers = image.data.ctypes.data, self._upload(values.tobytes()).address
        shape = *texture.size, texture.layers, texture.mips, format.channels, format.bits[0]
        state = sampling.filter == "linear", ADDRESSES.index(sampling.address)
        fields = struct.pack("<2Q10i", *pointers, *shape, ENCODINGS.index(format.encoding), *state)
        return self._upload(fields).address

    def draw(self, draw):
        raise cannot_draw()

    def wait(self, timeout):
        found, self._findings = self._findings, []
        return found

    def read(self, allocation):
        is_image = isinstance(allocation, Image)
        return (allocation.data if is_image else self._memory[allocation.address]).copy()

    def free(self, allocation):
        if not isinstance(allocation, Image):
            del self._memory[allocation.address]

    def unload(self, pipeline):
        pass
