"""Many small tests of a few kernels, compiled once and run in this process."""

from slangkit.core.findings import UsageError, errors
from slangkit.devices import catalog
from slangkit.registry.project import Project
from slangkit.verify.cases.subjects import survey
from slangkit.verify.running.execute import execute
from slangkit.verify.running.runner import Options, Runner, conclude
from support import write


class TrialRig:
    """`tests` has, by name, each test's keys as one line of YAML."""

    def __init__(self, folder, files, tests):
        rows = "".join(f"  - {{{' '.join(keys.split())}}}\n" for keys in tests.values())
        manifest = "version: 1\nsources: [.]\ntargets: [spirv, wgsl]\ntests:\n" + rows
        write(folder, {**files, "m.yaml": manifest})
        self.folder, self._lines = folder, dict(zip(tests, range(5, 5 + len(tests)), strict=True))
        self.project = Project([str(folder / "m.yaml")], jobs=1).scan()
        assert not self.project.problems, self.project.problems
        self._subjects, self._refusals = survey(self.project)
        self.runner = Runner(self.project, Options(jobs=1))

    def close(self):
        self.runner.close()
        self.project.close()

    def subject(self, name):
        for refusal in self._refusals:
            if refusal.test.location.line == self._lines[name]:
                raise UsageError(*refusal.findings)
        return next(one for one in self._subjects if one.test.location.line == self._lines[name])

    def prepare(self, name, device="sim", **values):
        subject = self.subject(name)
        self.runner.devices = {device: catalog.open_device(device).info}
        self.runner.build([subject])
        return self.runner.prepare(subject, device, {**subject.test.cases[0], **values})

    def run(self, name, device="sim", **values):
        prepared = self.prepare(name, device, **values)
        if prepared.trial is None:
            return prepared.result
        return conclude(prepared.result, execute(prepared.trial))

    def faults(self, name, device="sim", **values):
        """The kind and the message of each error, a refusal of the test included."""
        try:
            findings = errors(self.run(name, device, **values).findings)
        except UsageError as error:
            findings = error.findings
        assert all(finding.location for finding in findings), findings
        return [f"{finding.kind}: {finding.message}" for finding in findings]
