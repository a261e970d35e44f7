"""What is sent to Signet for a session: its turns, or what a model extracts from them."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from pydantic import BaseModel

from pytest_locomo import Session, Workspace

from .._common.extraction import insist, json_object
from .._common.turns import TURN_BYTES, dated, day, has_date, short_turns, split_text

_TRANSCRIPT_BYTES = 40_000  # From a longer one, the facts may not fit in a model's reply.
_PROMPT = """\
Write down what is worth remembering from this session of a conversation. Keep names, numbers and
places, say whose each fact is, and turn relative times into dates. Reply in JSON with:
- "content": the facts, one sentence a line;
- "entities": a list of {{"source", "relationship", "target"}};
- "aspects": a list of {{"entityName", "aspect", "attributes": a list of {{"content"}}}};
- "hints": a list of questions that the facts answer.

<session>
{transcript}
</session>"""


class _Relation(BaseModel):
    source: str
    relationship: str
    target: str
    confidence: float = 1.0


class _Attribute(BaseModel):
    content: str


class _Aspect(BaseModel):
    entityName: str
    aspect: str
    attributes: list[_Attribute]


class Extraction(BaseModel):
    content: str | list[str]
    entities: list[_Relation] = []
    aspects: list[_Aspect] = []
    hints: list[str] = []


class Draft(NamedTuple):
    """A memory to be stored, and the id of the turn or session that it comes from."""

    source: str
    content: str
    structure: dict[str, Any]


def make_drafts(session: Session, workspace: Workspace, model: str | None) -> Iterator[Draft]:
    turns = [Draft(turn.id, dated(session, turn), {}) for turn in short_turns(session)]
    if not model:
        yield from turns
        return
    whole = "\n".join(turn.content for turn in turns)
    for transcript in split_text(whole, _TRANSCRIPT_BYTES):
        found = insist(partial(_extract, workspace, model, transcript))
        facts = found.content if isinstance(found.content, str) else "\n".join(found.content)
        structure = {
            "structured": found.model_dump(exclude={"content"}),
            "hints": found.hints,
            "transcript": transcript,
        }
        date = f"({day(session.time)}) " if has_date(session.time) else ""
        for number, part in enumerate(split_text(facts.strip(), TURN_BYTES)):
            yield Draft(session.id, date + part, {} if number else structure)


def _extract(workspace: Workspace, model: str, transcript: str, cached: bool) -> Extraction:
    reply = workspace.openai(cached=cached).chat.completions.create(
        model=model,
        messages=[{"role": "user", "content": _PROMPT.format(transcript=transcript)}],
        response_format={"type": "json_object"},
        temperature=0,
    )
    return Extraction.model_validate(json_object(reply.choices[0].message.content, Extraction))
