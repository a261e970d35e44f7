"""Mem0's options, and the adds that they make of a conversation."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from more_itertools import sliced
from pydantic import Field

from pytest_locomo import Conversation, Session

from .._common.models import EmbeddingModel, ExtractingModel
from .._common.service import Wait
from .._common.sides import SIDES, as_messages, role
from .._common.turns import is_chat, short_turns


@dataclass
class Options:
    mode: Annotated[Literal["platform", "oss"] | None, Field(description="Pins which")] = None
    infer: Annotated[bool, Field(description="False stores each turn as it is")] = True
    batch_size: Annotated[int, Field(gt=0, description="Messages in one add")] = 2
    threshold: Annotated[
        float | None, Field(ge=0, le=1, description="The least similarity. Default: Mem0's")
    ] = None
    instructions: Annotated[
        str | None,
        Field(description="For extraction, or none. Default: ours, after the published ones"),
    ] = None
    model: ExtractingModel = None
    embedding_model: EmbeddingModel = None
    config: Annotated[Path | None, Field(description="Your mem0 configuration, JSON or YAML")] = (
        None
    )
    wait: Wait = 600


class Additions:
    """What one call of ``ingest`` adds to one store."""

    def __init__(self, conversation: Conversation, side: str, options: Options) -> None:
        turns = (turn for session in conversation.sessions for turn in session.turns)
        own = (turn.speaker for turn in turns if role(conversation, turn, side) == "user")
        # Someone who speaks only in later sessions already has their store.
        listed = iter(conversation.speakers[SIDES.index(side) :])
        self.speaker = next(own, None) or next(listed, "user")
        self.chat = is_chat(conversation)
        self.adds: list[tuple[Session, dict[str, Any]]] = []
        """The arguments of each add that the platform and the library have in common."""
        for session in conversation.sessions:
            # Verbatim turns go one by one, so that each is its own source.
            for batch in sliced(short_turns(session), options.batch_size if options.infer else 1):
                messages = as_messages(conversation, session, batch, side)
                sources = json.dumps(list(dict.fromkeys(turn.id for turn in batch)))
                metadata = {"session_time": session.time.isoformat(), "sources": sources}
                add = {"messages": messages, "metadata": metadata, "infer": options.infer}
                self.adds.append((session, add))


def choose_mode(pinned: str | None) -> str:
    return pinned or ("platform" if os.environ.get("MEM0_API_KEY") else "oss")
