"""The README's and the manual's examples load, run, parse and lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import unquote

import click
import pytest

from slangkit.cli.main import slangkit as commands
from slangkit.manifest import limits
from slangkit.manifest.paths import TEMPLATE
from slangkit.manifest.read import read_manifest
from slangkit.verify.judging.compare import DEFAULTS
from support import slangkit

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SHELLS = ("sh", "bash", "shell", "console", "yaml", "make", "makefile")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, *languages):
    found = FENCE.findall(page.read_text("utf-8"))
    return [textwrap.dedent(code) for language, code in found if language in languages]


def prose(page):
    return FENCE.sub("", page.read_text("utf-8"))


@each_page
def test_complete_manifests_load(page):
    for code in blocks(page, "yaml"):
        keys = re.findall(r"^(\w+):", code, re.MULTILINE)
        if "version" in keys and "compiler" not in keys:  # a lock file has both
            assert read_manifest(str(page), code.encode())


def test_the_first_manifest_passes(tmp_path):
    project = shutil.copytree(TEMPLATE, tmp_path / "project")
    (project / "manifests/kernels.yaml").write_text(blocks(ROOT / "docs/manifest.md", "yaml")[0])
    assert "3 passed" in slangkit("test", "-d", "sim", cwd=project).stdout


@pytest.mark.parametrize("page", ["python.md", "runtime.md"])
def test_the_python_examples_run(tmp_path, page):
    project = shutil.copytree(TEMPLATE, tmp_path / "project")
    script = "\n".join(blocks(ROOT / "docs" / page, "python"))
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=project, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert (project / "build/registry.json").exists()


def test_the_stated_limits_and_tolerances_are_the_real_ones():
    text = prose(ROOT / "docs/manifest.md")
    for dtype, tolerance in DEFAULTS.items():
        assert f"| `{dtype}` | {tolerance.rtol:g} | {tolerance.atol:g} |" in text
    stated = re.findall(r"\| ([\d,]+)(?: (MiB|GiB))? \|", text.partition("## Limits")[2])
    numbers = [int(n.replace(",", "")) << {"": 0, "MiB": 20, "GiB": 30}[unit] for n, unit in stated]
    assert numbers == [value for name, value in vars(limits).items() if name.isupper()]


def command_lines(page):
    """Each with whether it is whole. One in running text may stop at an option's name."""
    for code in blocks(page, *SHELLS):
        start = r"(?:^[ \t]*|\$ |\$\(|run: |; |&& )"
        joined = re.sub(r"\s*\\\n\s*", " ", code)
        for line in re.findall(start + r"(slangkit [^\n]*?)(?=$|;|&&|\))", joined, re.MULTILINE):
            yield line, True
    for line in re.findall(r"`(slangkit [^`]+)`", prose(page)):
        yield line, False


def complaint(line, is_whole=True):
    """What click has against a line. Words in capitals or with `$` stand for any value."""
    line = re.split(r"\s(?:#|\d?>|\\?\|)|  ", line)[0]
    _, name, *words = shlex.split(re.sub(r"\[(?=-|[A-Z])|(?<=[A-Z.])\]\.*", "", line))
    context = click.Context(commands, **commands.context_settings)
    if name.isupper():
        return None
    command = commands if name.startswith("-") else commands.get_command(context, name)
    if command is None:
        return f"no command {name}"
    words = [name] * (command is commands) + words
    while words and command is not commands and isinstance(command, click.Group):
        if words[0].startswith("-"):
            break
        if (command := command.get_command(context, words.pop(0))) is None:
            return "no such subcommand"
    try:
        given, extra, _ = command.make_parser(context).parse_args(words)
        for parameter in command.params:
            values = given.get(parameter.name)
            for value in values if isinstance(values, (list, tuple)) else [values]:
                if isinstance(value, str) and not (value.isupper() or "$" in value):
                    parameter.type.convert(value, parameter, context)
    except click.UsageError as error:
        is_excused = isinstance(error, click.BadOptionUsage) and not is_whole
        return None if is_excused else error.format_message()
    return f"too many arguments: {extra}" if extra else None


@each_page
def test_command_lines_parse(page):
    found = {line: complaint(line, is_whole) for line, is_whole in command_lines(page)}
    assert {line: why for line, why in found.items() if why} == {}


@pytest.mark.parametrize(
    "arguments",
    ["tset", "test --htlm x", "test -d gpu", "test --seed x", "test --json", "schema x"],
)
def test_a_wrong_command_line_would_show(arguments):
    assert complaint(f"slangkit {arguments}")


def spellings(name, command):
    """How the manual writes this command and its flags, and those of its subcommands."""
    yield from (flag for option in command.params for flag in option.opts if flag.startswith("-"))
    if not isinstance(command, click.Group):
        yield name
        return
    context = click.Context(command)
    for inner in command.list_commands(context):
        yield from spellings(f"{name} {inner}".strip(), command.get_command(context, inner))


def test_every_command_flag_and_variable_is_listed():
    code = "".join(path.read_text("utf-8") for path in ROOT.glob("toolchain/**/*.py"))
    variables = re.findall(r'(?:environ\.get\(|VARIABLE = )"(SLANGKIT_\w+)"', code)
    assert "SLANGKIT_REMOTE_CACHE_WRITE" in variables
    text = prose(ROOT / "docs/commands.md")
    words = {*spellings("", commands), *variables}
    assert {word for word in words if not re.search(rf"[` ]{word}[` ]", text)} == set()


def anchors(page):
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_relative_links_resolve(page):
    broken = []
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        path, _, anchor = unquote(link).partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []
