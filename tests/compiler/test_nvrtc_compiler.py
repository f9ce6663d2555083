import pytest

from slangkit.compiler import nvrtc
from slangkit.core.findings import Location, SlangkitError
from support import kernel_source, program, slangkit, write


def cuda_of(folder, body, element="float"):
    source = f"""
        RWStructuredBuffer<{element}> data;
        void foreign() {{ __target_switch {{
            case cuda: __intrinsic_asm "{body}"; default: return; }} }}
        [shader("compute")] [numthreads(1, 1, 1)]
        void run() {{ data[0] += data[1];
            foreign(); }}
    """
    return program(write(folder, {"k.slang": source}) / "k.slang", "cuda").code.decode()


@pytest.mark.parametrize(
    ("requires", "architecture"),
    [
        ("", "compute_75"),
        ("sm_70", "compute_75"),
        ("nvrtc, sm_80, k % 32 == 0", "compute_80"),
        ("sm_80, sm_90a", "compute_90a"),
        ("sm_90 > 1", "compute_75"),
    ],
)
def test_the_architecture_follows_requires(requires, architecture):
    assert nvrtc.architecture_for({"requires": requires}) == architecture


def test_half_brings_its_header_and_float_does_not(tmp_path, need):
    need("nvrtc-compiler")
    assert "#define SLANG_CUDA_ENABLE_HALF" not in cuda_of(tmp_path, "0")
    assert b"add.f16" in nvrtc.compile_cuda(cuda_of(tmp_path, "0", "half"))


def test_a_real_architecture_gives_machine_code(tmp_path, need):
    need("nvrtc-compiler")
    assert nvrtc.compile_cuda(cuda_of(tmp_path, "0"), "sm_90a").startswith(b"\x7fELF")


def test_an_error_names_the_slang_line(tmp_path, need):
    need("nvrtc-compiler")
    with pytest.raises(SlangkitError) as raised:
        nvrtc.compile_cuda(cuda_of(tmp_path, "no_such_function()"))
    (finding,) = raised.value.findings
    assert (finding.kind, finding.location) == ("compile", Location("k.slang", 6))
    assert "no_such_function" in finding.message


def test_an_instruction_too_new_says_what_to_require(tmp_path, need):
    need("nvrtc-compiler")
    source = cuda_of(tmp_path, r"asm volatile(\"cp.async.commit_group;\")")
    with pytest.raises(SlangkitError) as raised:
        nvrtc.compile_cuda(source, "sm_75")
    assert "requires" in raised.value.findings[0].hint
    assert nvrtc.compile_cuda(source, "sm_80")


def test_a_row_names_the_architecture_of_its_ptx(tmp_path, need):
    need("nvrtc-compiler")
    rows = "version: 1\ntargets: [ptx]\nkernels: [{source: k.slang, requires: [sm_90a]}]"
    write(tmp_path, {"k.slang": kernel_source(), "m.yaml": rows})
    assert slangkit("build", "m.yaml", "-o", "out", "-j1", cwd=tmp_path).returncode == 0
    assert ".target sm_90a" in (tmp_path / "out/ptx/default.k.generic.f32.ptx").read_text()
