"""Specialization constants as Vulkan takes them, and the module and workgroup that result."""

from __future__ import annotations

import struct
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from slangkit.core import dtypes
from slangkit.core.findings import suggest, usage_error
from slangkit.devices.protocol import Program
from slangkit.interface.model import Interface
from slangkit.interface.wgsl.reflect import overridden_workgroup
from slangkit.spirv.module import Module
from slangkit.spirv.names import LOCAL_SIZE_ID
from slangkit.spirv.summary import summarize
from slangkit.spirv.types import integer_value, read_types


def with_workgroup(program: Program, target: str, values: Mapping[str, int | float]) -> Program:
    """The program with the workgroup size that these values give it. CUDA's never changes."""
    code, interface = program.code, program.interface
    if not values or interface.stage != "compute" or target not in ("spirv", "wgsl"):
        return program
    if target == "wgsl":
        size = overridden_workgroup(code.decode(), interface, values)
    elif any(mode.args[1] == LOCAL_SIZE_ID for mode in Module(code).execution_modes):
        size = summarize(specialized(code, encode(interface, values))).workgroup_size
    else:
        return program
    return replace(program, interface=replace(interface, workgroup_size=size))


def encode(interface: Interface, values: Mapping[str, int | float]) -> dict[int, bytes]:
    """Each value's bytes, by the constant's id. A bool takes four, as a VkBool32."""
    constants = {constant.name: constant for constant in interface.specialization}
    encoded = {}
    for name, value in values.items():
        constant = constants.get(name)
        if constant is None or constant.id is None:
            hint = suggest(name, constants)
            raise usage_error(f"there is no specialization constant '{name}'", hint=hint)
        if constant.boolean:
            encoded[constant.id] = struct.pack("<I", bool(value))
        else:
            encoded[constant.id] = np.array(value, dtypes.to_numpy(constant.dtype)).tobytes()
    return encoded


def specialized(code: bytes, encoded: Mapping[int, bytes]) -> Module:
    """The decoded module with these values as its defaults. No driver is given it."""
    module = Module(code)
    for result, instruction in module.globals.items():
        (number,) = module.decorations.get(result, {}).get("SpecId", (-1,))
        if number not in encoded:
            continue
        if instruction.op == "SpecConstant":
            count = len(instruction.args)
            words = struct.unpack(f"<{count}I", encoded[number].ljust(4 * count, b"\0"))
            module.globals[result] = instruction._replace(args=words)
        else:
            op = "SpecConstantTrue" if any(encoded[number]) else "SpecConstantFalse"
            module.globals[result] = instruction._replace(op=op)
    _check_sizes(module)
    return module


def _check_sizes(module: Module) -> None:
    types = read_types(module)
    sizes = [("an array's length", of.args[1]) for of in types.values() if of.kind == "Array"]
    for mode in module.execution_modes:
        if mode.args[1] == LOCAL_SIZE_ID:
            sizes += [("a workgroup's size", part) for part in mode.args[2:]]
    for what, constant in sizes:
        size = integer_value(module, types, constant)
        if size is not None and size < 1:
            raise usage_error(f"the specialization constants make {what} {size}, which is below 1")
