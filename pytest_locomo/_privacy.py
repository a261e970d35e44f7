"""Keeps a team's real chats out of git, and the keys that their users pasted out of reports."""

import re
from pathlib import Path

from ._files import write_text
from ._text import HIDDEN

_KEY_SHAPES = {
    "OpenAI, Anthropic, OpenRouter": r"sk-[\w-]{16,}",
    "Stripe": r"(?:[sr]k_(?:live|test)|whsec)_\w{16,}",
    "AWS": r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    "Google": r"AIza[\w-]{30,}|ya29\.[\w-]{20,}",
    "GitHub, GitLab": r"(?:gh[opsur]_|github_pat_|glpat-)[\w-]{20,}",
    "Slack": r"x(?:ox[abeprs]|app)-[\w-]{10,}",
    "Hugging Face, Groq, npm, PyPI": r"(?:hf_|gsk_|npm_)[A-Za-z0-9]{30,}|pypi-[\w-]{50,}",
    "SendGrid": r"SG\.[\w-]{16,}\.[\w-]{16,}",
    "JSON Web Token": r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    "PEM": r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\[nr])*",
    "a password in a URL": r"(?<=://)[^\s/:@\\\"]*:[^\s/@\\\"]+(?=@)",
}
# In JSON a line break is written \n, and its letter must not count as part of the next word.
_WORD_START = r"(?:(?<![A-Za-z0-9\\])|(?<=\\[nrt\\]))"
_KEY = re.compile(f"{_WORD_START}(?:{'|'.join(_KEY_SHAPES.values())})", re.ASCII)


def mask_known_keys(text: str) -> str:
    """Replace each key of a well-known shape. Valid JSON stays valid."""
    return _KEY.sub(HIDDEN, text)


def ignore_in_git(folder: Path) -> None:
    """The CI recipe also takes this file as the sign to upload nothing."""
    write_text(folder / ".gitignore", "# This folder holds real chats.\n*\n")


def holds_real_chats(folder: Path) -> bool:
    return (folder / ".gitignore").is_file()
