"""`--help` and `--version`."""

from __future__ import annotations

from slangkit.cli.slangkitc.arguments import FlagRefusal
from slangkit.core.version import __version__

HELP = """\
slangkitc: compile Slang and HLSL, with glslc's command line or slangc's

Usage: slangkitc [options] file...

A file of - is standard input. @FILE stands for the arguments in FILE.

What to make:
  -c                    One output for each input, in this folder. Otherwise: a.spv.
  -S                    SPIR-V assembly.
  -E                    The preprocessed source, on standard output.
  -o FILE               The output. - is standard output.
  --target=TARGET       spirv (the default), wgsl, cuda, ptx, metal, hlsl or glsl.
  -mfmt=FORMAT          SPIR-V as bin (the default), num (hex words) or c (an initializer).
  --reflect[=FILE]      Also write the interface as JSON. Default: OUTPUT.json.

Dependencies:
  -M, -MM               Print a Make rule, and compile nothing.
  -MD, -MMD             Compile, and write the rule to OUTPUT.d.
  -MF FILE              Write the rule here.
  -MT TARGET            The rule's target.
  -MP                   Add an empty rule for each included or imported file.

For the inputs that follow:
  -fshader-stage=STAGE  vert, frag, comp, tesc, tese, geom, mesh, task, rgen, ...
  -fentry-point=NAME    Default: the entry points that the source marks, else main.
  -x LANGUAGE           slang or hlsl. Default: hlsl for .hlsl, else slang.

Compiling:
  -I DIR                Look for imports and includes here too.
  -DNAME[=VALUE]        Define a macro; with no value it is empty.
  -O, -Os, -O0          Optimize for speed, for size, or not at all.
  -g                    Keep names, and embed the source.
  --target-env=ENV      vulkan1.0 to vulkan1.4. Default: vulkan1.2.
  --target-spv=VERSION  spv1.0 to spv1.6; overrides the environment's version.
  -w, -Werror           Hide warnings; make them errors.
  -Xslang ARGUMENT      Pass one argument on to Slang.
  --skip-validator=NAME Do without tint, naga, glslang, dxc, metal or the PATH's spirv-val.
  --timeout=SECONDS     For one input. Default: 300.

slangc's flags:
  -target, -entry, -stage, -profile, -capability, -depfile, -reflection-json and the rest
  mean what they mean to slangc. So do -O and -g, where -target is given.

  -h, --help, --version

Examples:
  slangkitc -O -MD -o blur.spv blur.slang
  slangkitc --target=wgsl -o - blur.slang
  slangkitc -c -fshader-stage=frag -fentry-point=shade sky.hlsl
  slangkitc sky.slang -target spirv -entry shade -stage fragment -o sky.frag.spv
"""


def version() -> str:
    from slangkit.compiler.library import library
    from slangkit.core.findings import SlangkitError

    try:
        return f"slangkitc {__version__}\nSlang {library().version}\n\nTarget: SPIR-V 1.5\n"
    except (SlangkitError, OSError) as error:
        raise FlagRefusal(error) from None
