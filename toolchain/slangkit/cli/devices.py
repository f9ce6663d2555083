"""`slangkit devices`."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any

import click

from slangkit.cli.options import devices_option
from slangkit.core.findings import Finding, errors
from slangkit.core.records import to_data
from slangkit.core.targets import DEVICES
from slangkit.devices.protocol import DeviceInfo
from slangkit.manifest.paths import TEMPLATE
from slangkit.registry.project import Project
from slangkit.report.console import Console
from slangkit.verify.cases.subjects import find_subjects
from slangkit.verify.running.runner import Options, Runner

_VERSION = 1


@click.command("devices")
@devices_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["table", "json"]),
    default="table",
    help="Default: table.",
)
@click.pass_obj
def command(console: Console, devices: Sequence[str], form: str) -> int:
    """Run a small kernel on each device, and say what each one is or why it is missing.

    \b
    Examples:
      slangkit devices
      slangkit devices -d vulkan    exit 1 unless Vulkan works
    """
    with Project([TEMPLATE]) as project, Runner(project, Options(jobs=1)) as runner:
        runner.open(devices, required=False)
        (subject,) = find_subjects(project.scan())
        results = runner.run([(subject, name, subject.test.cases[-1]) for name in runner.devices])
        faults = {r.device: errors(r.findings)[0] for r in results if r.verdict != "pass"}
    records = [
        _record(name, runner.devices.get(name), runner.missing.get(name) or faults.get(name))
        for name in dict.fromkeys(devices or DEVICES)
    ]
    if form == "json":
        console.data(json.dumps({"version": _VERSION, "devices": records}, indent=1))
    else:
        console.say(*(line for record in records for line in _lines(record, console)))
    working = [record["state"] == "ok" for record in records]
    return 0 if (all(working) if devices else any(working)) else 1


def _record(name: str, info: DeviceInfo | None, fault: Finding | None) -> dict[str, Any]:
    state = "missing" if info is None else "broken" if fault else "ok"
    why = {"reason": fault.message, "hint": fault.hint} if fault else {}
    return {"name": name, "state": state, **(to_data(info) or {}), **why}


def _lines(record: dict[str, Any], console: Console) -> Iterator[str]:
    colour = {"ok": "green", "missing": "yellow", "broken": "red"}[record["state"]]
    head = f"{record['name']:<7} {console.style(colour, format(record['state'], '<8'))}"
    facts = [record[key] for key in ("reason", "hint") if record.get(key)]
    if limits := record.get("limits"):
        groups, size = ("x".join(map(str, limits[key])) for key in ("groups", "workgroup_size"))
        facts += [
            f"{record['adapter']}; driver {record['driver']}",
            f"features: {' '.join(record['features']) or 'none'}",
            f"a workgroup: {limits['workgroup_threads']:,} threads within {size}, "
            f"{limits['shared_bytes']:,} bytes shared",
            f"a dispatch: {groups} workgroups, {limits['buffer_bytes']:,} bytes a buffer",
        ]
    for number, fact in enumerate(facts):
        yield f"{' ' * 16 if number else head} {fact}"
