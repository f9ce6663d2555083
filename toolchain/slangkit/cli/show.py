"""`slangkit show`."""

from __future__ import annotations

import click

from slangkit.build.artifacts import build
from slangkit.cli.options import Request, reads_sources
from slangkit.core.findings import errors
from slangkit.core.targets import TARGETS
from slangkit.registry import query
from slangkit.report import kernels


@click.command("show")
@click.argument("kernel")
@reads_sources
@click.option(
    "--format",
    "form",
    type=click.Choice(kernels.FORMATS[:3]),
    default="table",
    help="Default: table.",
)
@click.option(
    "-t", "--target", type=click.Choice(TARGETS), help="Show the interface as it is on this target."
)
def command(request: Request, kernel: str, form: str, target: str | None) -> int:
    """Show a kernel's attributes, bindings and constants. KERNEL is a name, an id or a glob.

    \b
    Examples:
      slangkit show top_k
      slangkit show 'ml.bmm.*.f32' -t wgsl
    """
    console = request.console
    with request.open() as project:
        chosen = request.select(project.scan())
        failed = bool(project.problems_among(request.selection))
        if failed and not query.matching(kernel, chosen):
            return 1
        chosen = query.require(kernel, chosen)
        interfaces = {one: one.interface for one in chosen}
        if target:
            artifacts = build(project, chosen, [target])
            console.report(f for artifact in artifacts for f in errors(artifact.findings))
            console.note(
                *(f"{k.id} has no {target}: {why}" for k in chosen if (why := k.why_not(target)))
            )
            interfaces = {a.kernel: a.interface for a in artifacts if a.exists}
    if form == "table":
        for number, (one, interface) in enumerate(interfaces.items()):
            console.say(*[""][:number], *kernels.details(one, interface, console.style))
    else:
        console.say(
            kernels.document([kernels.kernel_data(*item) for item in interfaces.items()], form)
        )
    if failed or len(interfaces) < len(chosen):
        return 1
    request.remember()
    return 0
