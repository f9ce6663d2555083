"""The functions of Slang's reflection API that slangkit calls."""

from __future__ import annotations

from ctypes import POINTER, c_char_p, c_int32, c_size_t, c_uint32, c_void_p
from typing import Any

#: Each function's name after `spReflection`, then its result's type and its arguments' types.
REFLECTION_CALLS: dict[str, tuple[Any, ...]] = {
    "_GetParameterCount": (c_uint32, c_void_p),
    "_GetParameterByIndex": (c_void_p, c_void_p, c_uint32),
    "_getEntryPointCount": (c_size_t, c_void_p),
    "_getEntryPointByIndex": (c_void_p, c_void_p, c_size_t),
    "_getGlobalConstantBufferBinding": (c_size_t, c_void_p),
    "EntryPoint_getName": (c_char_p, c_void_p),
    "EntryPoint_getStage": (c_uint32, c_void_p),
    "EntryPoint_getComputeThreadGroupSize": (None, c_void_p, c_size_t, POINTER(c_size_t)),
    "EntryPoint_getComputeWaveSize": (None, c_void_p, POINTER(c_size_t)),
    "EntryPoint_getParameterCount": (c_uint32, c_void_p),
    "EntryPoint_getParameterByIndex": (c_void_p, c_void_p, c_uint32),
    "EntryPoint_getFunction": (c_void_p, c_void_p),
    "Function_GetUserAttributeCount": (c_uint32, c_void_p),
    "Function_GetUserAttribute": (c_void_p, c_void_p, c_uint32),
    "UserAttribute_GetName": (c_char_p, c_void_p),
    "UserAttribute_GetArgumentCount": (c_uint32, c_void_p),
    "UserAttribute_GetArgumentValueInt": (c_int32, c_void_p, c_uint32, c_void_p),
    "UserAttribute_GetArgumentValueFloat": (c_int32, c_void_p, c_uint32, c_void_p),
    "UserAttribute_GetArgumentValueString": (c_void_p, c_void_p, c_uint32, c_void_p),
    "Variable_GetName": (c_char_p, c_void_p),
    "VariableLayout_GetVariable": (c_void_p, c_void_p),
    "VariableLayout_GetTypeLayout": (c_void_p, c_void_p),
    "VariableLayout_GetOffset": (c_size_t, c_void_p, c_uint32),
    "VariableLayout_GetSpace": (c_size_t, c_void_p, c_uint32),
    "TypeLayout_GetType": (c_void_p, c_void_p),
    "TypeLayout_getKind": (c_uint32, c_void_p),
    "TypeLayout_GetSize": (c_size_t, c_void_p, c_uint32),
    "TypeLayout_GetStride": (c_size_t, c_void_p, c_uint32),
    "TypeLayout_getAlignment": (c_int32, c_void_p, c_uint32),
    "TypeLayout_GetFieldCount": (c_uint32, c_void_p),
    "TypeLayout_GetFieldByIndex": (c_void_p, c_void_p, c_uint32),
    "TypeLayout_GetElementStride": (c_size_t, c_void_p, c_uint32),
    "TypeLayout_GetElementTypeLayout": (c_void_p, c_void_p),
    "TypeLayout_GetMatrixLayoutMode": (c_uint32, c_void_p),
    "Type_GetElementCount": (c_size_t, c_void_p),
    "Type_GetRowCount": (c_uint32, c_void_p),
    "Type_GetColumnCount": (c_uint32, c_void_p),
    "Type_GetScalarType": (c_uint32, c_void_p),
    "Type_GetResourceShape": (c_uint32, c_void_p),
    "Type_GetResourceAccess": (c_uint32, c_void_p),
}
