"""The one way into the compiler: a request in, and a `Compiled` out that depends on it alone."""

from __future__ import annotations

from dataclasses import replace

from slangkit.compiler import backends, diagnostics
from slangkit.compiler.library import library
from slangkit.compiler.products import Compiled
from slangkit.compiler.request import CompileRequest
from slangkit.compiler.standalone import modes
from slangkit.compiler.translate import CUDA_TARGETS, Translation
from slangkit.core.findings import Location, SlangkitError, UsageError


def run(request: CompileRequest) -> Compiled:
    """Every failure is a finding, but for a file that cannot be read, which is not to be cached."""
    if not request.targets or not set(request.targets) <= set(CUDA_TARGETS):
        return _run(Translation(request))
    # CUDA is written from SPIR-V, but a kernel need not have any.
    if request.spirv is None or request.spirv.sha256:
        compiled = _run(Translation(request))
        if compiled.entries:
            return compiled
    return _run(Translation(request, has_spirv=False))


def _run(translation: Translation) -> Compiled:
    request, sources = translation.request, translation.sources
    compiled, place = Compiled(sources.inputs), Location(sources.main)
    try:
        if sources.unit.is_wgsl and not request.standalone:
            return backends.wgsl_source(sources)
        compiled.compiler = library().version
        if request.standalone:
            compiled.entries = [modes.make(translation, request.standalone)]
        elif sources.unit.function:
            compiled.entries = [translation.signature()]
        elif request.targets:
            compiled.entries = translation.build()
        else:
            compiled.entries = translation.describe()
    except UsageError:
        raise
    except SlangkitError as error:
        translation.findings += (replace(f, location=f.location or place) for f in error.findings)
    except Exception as error:
        translation.findings.append(diagnostics.own_fault(error, "reading this file", place))
    compiled.findings = (*translation.findings, *sources.warnings)
    return compiled
