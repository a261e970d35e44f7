"""For systems whose published runs keep one store for each speaker, called a side."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from typing import TypeVar

from pytest_locomo import Conversation, Memory, Session, Turn

from .base import BuiltIn, in_background, interleave, one_at_a_time, share
from .turns import dated, is_chat

T = TypeVar("T")
SIDES = ("a", "b")


class StorePerSpeaker(BuiltIn):
    """A store is named after its namespace and its side. A chat with an assistant has only one."""

    persistent = True

    def forget(self, namespace: str) -> None:
        for side in SIDES:
            self._forget_store(f"{namespace}-{side}")
        self._path(namespace, "chat").unlink(missing_ok=True)

    @abstractmethod
    def _forget_store(self, name: str) -> None: ...

    @one_at_a_time
    def _ingest_stores(
        self, namespace: str, conversation: Conversation, add: Callable[[Conversation, str, str], T]
    ) -> list[T]:
        if is_chat(conversation):
            self._path(namespace, "chat").touch()  # For searches in another process or run.
        return self._each_store(namespace, partial(add, conversation))

    def _search_stores(
        self, namespace: str, limit: int, search: Callable[[str, int], list[Memory]]
    ) -> list[Memory]:
        """``search`` takes a store's name, and its part of the top k."""
        count = share(limit, len(self._sides(namespace)))
        return interleave(self._each_store(namespace, lambda name, _: search(name, count)), limit)

    def _each_store(self, namespace: str, work: Callable[[str, str], T]) -> list[T]:
        """Give ``work`` each store's name and side at once, and wait for all even if one fails."""
        first, *rest = (partial(work, f"{namespace}-{s}", s) for s in self._sides(namespace))
        others = list(map(in_background, rest))
        try:
            return [first(), *(other.result() for other in others)]
        finally:
            wait(others)

    def _sides(self, namespace: str) -> Sequence[str]:
        return SIDES[:1] if self._path(namespace, "chat").exists() else SIDES


def role(conversation: Conversation, turn: Turn, side: str) -> str:
    """A chat keeps its roles. Between people, each side is the user in its own store."""
    if turn.role:
        return turn.role
    # Any third speaker joins the second.
    own_side = SIDES[turn.speaker != conversation.speakers[0]]
    return "user" if own_side == side else "assistant"


def as_messages(
    conversation: Conversation, session: Session, turns: Sequence[Turn], side: str
) -> list[dict[str, str]]:
    return [{"role": role(conversation, t, side), "content": dated(session, t)} for t in turns]
