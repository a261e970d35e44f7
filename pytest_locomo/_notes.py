"""What a report says beside its figures."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, PlainSerializer

Kind = Literal["remark", "warning", "flaw"]
Labels = dict[str, tuple[Kind, str]]
"""Files store a note as its text. This goes beside the texts, with each one's kind and label."""

_PREFIX = "Warning: "


@dataclass(frozen=True, slots=True)
class Note:
    kind: Kind
    label: str
    """A word or two, for a table's row. A remark has none."""
    sentence: str

    @classmethod
    def remark(cls, sentence: str) -> Self:
        """Something that explains the figures, and casts no doubt on them."""
        return cls("remark", "", sentence)

    @classmethod
    def warning(cls, label: str, sentence: str) -> Self:
        return cls("warning", label, sentence)

    @classmethod
    def flaw(cls, label: str, sentence: str) -> Self:
        """A warning that gates repeat, as does every baseline that is made from the run."""
        return cls("flaw", label, sentence)

    @classmethod
    def decode(cls, text: str, labels: Mapping[str, tuple[Kind, str]] | None = None) -> Self:
        """The inverse of ``str``. A warning that ``labels`` lacks gets a general label."""
        if not text.startswith(_PREFIX):
            return cls.remark(text)
        kind, label = (labels or {}).get(text, ("warning", "warning"))
        return cls(kind, label, text.removeprefix(_PREFIX))

    @property
    def warns(self) -> bool:
        return self.kind != "remark"

    @property
    def clause(self) -> str:
        """The sentence without its full stop, to stand among others in one line."""
        return self.sentence.removesuffix(".")

    def __str__(self) -> str:
        return f"{_PREFIX}{self.sentence}" if self.warns else self.sentence


StoredNote = Annotated[
    Note,
    BeforeValidator(lambda value: Note.decode(value) if isinstance(value, str) else value),
    PlainSerializer(str),
]
"""The type of a pydantic field that holds a note, and is written as its text."""


def labels_of(notes: Iterable[Note]) -> Labels:
    return {str(note): (note.kind, note.label) for note in notes if note.warns}
