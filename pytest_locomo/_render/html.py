"""A template, its style and its scripts, as one file that needs no network."""

import base64
import hashlib
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from .figures import interval, percent
from .page_data import PageData, as_written
from .terms import MEANINGS

_ASSETS = files(__package__) / "assets"
_SHARED_SCRIPTS = ("text", "question", "search", "list")
_DATA = "<the questions>"  # No escaped text can hold this.


def render(name: str, data: PageData | None = None, **content: Any) -> bytes:
    """``name`` is that of the page's template and, if it has questions in ``data``, its script."""
    template = _TEMPLATES.get_template(f"{name}.html")
    if not data:
        return template.render(content, script=None).encode(errors="replace")
    script = "\n".join(['"use strict";', *(_asset(f"{s}.js") for s in (*_SHARED_SCRIPTS, name))])
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = template.render(content, data=_DATA, script=script, script_hash=script_hash)
    # The questions stay bytes: one emoji would make a str of them four times as large.
    return page.encode(errors="replace").replace(_DATA.encode(), data.to_json())


def _breakable(name: str) -> str:
    """A browser breaks a line after a hyphen, but not after an underscore."""
    return Markup("_<wbr>").join(as_written(name).split("_"))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


_TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(_asset),
    autoescape=True,
    optimized=False,  # Optimising takes longer than it saves on a page or two.
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters.update(as_written=as_written, breakable=_breakable)
_TEMPLATES.filters.update(percent=percent, interval=interval)
_TEMPLATES.globals["meaning_of"] = MEANINGS.get
