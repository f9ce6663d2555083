import pytest

from slangkit.core.findings import UsageError


@pytest.fixture
def refusal():
    """`refusal(function, *arguments)`: the whole message, as `LINE: message (hint)`."""

    def message_of(function, *arguments):
        with pytest.raises(UsageError) as raised:
            function(*arguments)
        (finding,) = raised.value.findings
        line = f"{finding.location.line}: " if finding.location else ""
        return line + finding.message + (f" ({finding.hint})" if finding.hint else "")

    return message_of
