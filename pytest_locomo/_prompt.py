"""A prompt's template, and filling it in."""

import re
from dataclasses import dataclass
from pathlib import Path

from ._errors import SetupError
from ._files import MEGABYTE, read_text
from ._text import digest

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{(\w+)\}")
ANSWER_PLACEHOLDERS = ("question", "context")
JUDGE_PLACEHOLDERS = ("question", "gold_answer", "generated_answer")


@dataclass(frozen=True)
class Prompt:
    template: str

    @classmethod
    def read(cls, path: Path, placeholders: tuple[str, ...]) -> "Prompt":
        template = "\n".join(map(str.rstrip, read_text(path, MEGABYTE).strip().splitlines()))
        found = {match[1] for match in _PLACEHOLDER.finditer(template) if match[1]}
        problems = [f"has the unknown {{{name}}}" for name in sorted(found - {*placeholders})]
        problems += [f"lacks {{{name}}}" for name in placeholders if name not in found]
        if problems:
            wanted = " ".join(f"{{{name}}}" for name in placeholders)
            raise SetupError(f"The prompt {path} {' and '.join(problems)}. Use exactly: {wanted}")
        return cls(template)

    @property
    def hash(self) -> str:
        return digest(self.template)[:16]

    def fill(self, **values: str) -> str:
        """One pass, so that braces in a value stay text. JSON in a template needs no escaping."""
        return _PLACEHOLDER.sub(lambda m: values[m[1]] if m[1] else m[0][0], self.template)
