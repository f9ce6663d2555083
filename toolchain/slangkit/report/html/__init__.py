"""One self-contained page: a run's records as JSON, and the script that draws them.

Users' text reaches the page only inside that JSON, and the script only makes text nodes of it.
The page's content policy forbids all requests and any other script, in case either slips.
"""

from __future__ import annotations

import base64
import hashlib
import json
from importlib.resources import files

from slangkit.report.html.benchmarks import Timed, read_saved
from slangkit.report.html.data import Run, page_data

__all__ = ["Run", "Timed", "page", "read_saved"]

_SCRIPTS = ("dom.js", "charts.js", "pictures.js", "findings.js", "listings.js", "page.js")


def page(run: Run) -> str:
    def read(name: str) -> str:
        return files(__name__).joinpath(name).read_text(encoding="utf-8")

    style, script = read("page.css"), '"use strict";\n' + "\n".join(map(read, _SCRIPTS))
    data = json.dumps(page_data(run), separators=(",", ":"), allow_nan=False)
    policy = f"default-src 'none'; style-src {_allow(style)}; script-src {_allow(script)}"
    return read("page.html").format(
        policy=policy, style=style, script=script, data=data.replace("<", "\\u003c")
    )


def _allow(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
