"""For systems that take a conversation as documents, and extract from each with their own model."""

import json
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from pytest_locomo import Conversation, Session, SetupError, Turn

from . import errors
from .base import BuiltIn, one_at_a_time

_NAMED_IN_WARNINGS = 10
# Only exception names and codes match: plain words might come from a quoted conversation.
_LIMIT = re.compile(r"Error code: 4(02|29)|(RateLimit|QuotaExceeded|PaymentRequired)\w*Error")


def spoken_sessions(conversation: Conversation, earlier: int = 0) -> dict[int, Session]:
    """The sessions in which something is said, numbered on from the ``earlier`` ones."""
    return {
        number: session
        for number, session in enumerate(conversation.sessions, earlier + 1)
        if any(turn.text.strip() or turn.caption for turn in session.turns)
    }


def as_json(turns: Sequence[Turn]) -> str:
    fields = (
        {"speaker": turn.speaker, "role": turn.role, "text": turn.text, "image": turn.caption}
        for turn in turns
    )
    messages = [
        {name: value for name, value in turn.items() if value is not None} for turn in fields
    ]
    # Escaped letters would reach the system's model and keyword index as codes, not as words.
    return json.dumps(messages, ensure_ascii=False)


def model_was_limited(system: str, said: str) -> bool:
    """Whether a server's error quotes its own model's rate limit. A used-up quota stops the run."""
    if not _LIMIT.search(said):
        return False
    paying = re.search(r"code: 402|PaymentRequired", said)
    if errors.is_used_up(errors.ReportedError(402 if paying else 429, said)):
        raise SetupError(
            f"{system} says that the quota of its own model is used up ({said[:300]}). "
            "Raise it or wait for it to renew, then resume the run."
        )
    return True


def exposing_model_limits(system: str, request: Callable[[], Any]) -> Any:
    """Make the request. A server error that quotes its model's rate limit is raised as a 429."""
    try:
        return request()
    except Exception as error:
        said = errors.reason(error)
        if not _LIMIT.search(said):
            raise
    # Raised outside the except block, so that the server's 500 is not chained to it as a cause.
    model_was_limited(system, said)
    raise errors.ReportedError(429, said)


class ExtractionFailed(RuntimeError):
    """The system has finished with a conversation, and its memory of it is unusable."""


class DocumentBackend(BuiltIn):
    persistent = True
    _continues_ingestion = True
    _system: ClassVar[str]
    _warnings = 0

    @one_at_a_time
    def ingest(self, namespace: str, conversation: Conversation) -> None:
        try:
            self._ingest(namespace, conversation)
        except ExtractionFailed:
            # A resume continues in the same namespace, where it would meet this failure forever.
            self.forget(namespace)
            raise

    @abstractmethod
    def _ingest(self, namespace: str, conversation: Conversation) -> None: ...

    def _check_extraction(
        self, name: str, sessions: Mapping[int, Session], extracted: Mapping[int, int], later: bool
    ) -> None:
        """``extracted`` counts each session's memories. A first ingestion must leave some."""
        empty = [session.id for number, session in sessions.items() if not extracted.get(number)]
        if not empty:
            return
        if len(empty) == len(sessions) and not later:
            raise ExtractionFailed(f"{self._system} extracted nothing from {name}. Check its model")
        # Only a warning, since a model may rightly find nothing worth keeping in small talk.
        self._warnings += 1
        if self._warnings > _NAMED_IN_WARNINGS:
            where = "some sessions of further conversations"
        else:
            which = "later sessions" if later else "sessions"
            where = f"{len(empty)} of the {len(sessions)} {which} of {name}"
            where += f", such as {empty[0]}"
        self.workspace.warn(
            f"{self._system} extracted nothing from {where}. If that is more than small talk, "
            "check its model."
        )
