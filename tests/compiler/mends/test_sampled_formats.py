"""A sampled image of integers declares no format, so that it takes any that reads as its type."""

import pytest

from slangkit.compiler import mends
from snippets import kernel
from support import program, write

#: The mend makes the two types of image equal, and with them those of the two functions.
SOURCE = kernel(
    """
    Texture2D<uint> one; Texture2D<uint4> four[2]; Sampler2D<uint> a; Sampler2D<uint2> b;
    Buffer<uint> texels; RWTexture2D<uint> stored;
    [noinline] uint first(Texture2D<uint> t) { return t.Load(0); }
    [noinline] uint last(Texture2D<uint4> t) { return t.Load(0).w; }
    """,
    "stored[uint2(0)] = first(one) + last(four[1]) + texels[0]"
    "+ a.SampleLevel(0, 0) + b.SampleLevel(0, 0).y;",
    threads=1,
)


def formats(folder, flags=()):
    """`program` also has the module validated."""
    built = program(write(folder, {"k.slang": SOURCE}) / "k.slang", flags=flags)
    return {one.name: one.image.format for one in built.interface.bindings if one.image.format}


@pytest.mark.parametrize("flags", [(), ("-O0", "-g")])
def test_only_texel_buffers_and_storage_images_keep_a_format(tmp_path, flags):
    assert formats(tmp_path, flags) == {"texels": "r32uint", "stored": "r32uint"}


def test_slang_still_needs_this_mend(tmp_path, monkeypatch):
    monkeypatch.setattr(mends, "mend", lambda code, provenance: code)
    assert formats(tmp_path)["four"] == "rgba32uint"
