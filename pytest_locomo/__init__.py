"""The LoCoMo long-term memory benchmark as a pytest suite.

The names in ``__all__`` are the whole Python interface.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ._backend import Agent, Backend, Workspace
    from ._errors import SetupError
    from ._model import Answer, Conversation, Memory, Question, Result, Session, Turn
    from ._render.frame import load

__all__ = [
    "Agent",
    "Answer",
    "Backend",
    "Conversation",
    "Memory",
    "Question",
    "Result",
    "Session",
    "SetupError",
    "Turn",
    "Workspace",
    "load",
]


def __getattr__(name: str) -> object:
    # Lazy, because pytest imports this package in every project that has it installed.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    homes = dict.fromkeys(("Agent", "Backend", "Workspace"), "._backend")
    homes |= {"SetupError": "._errors", "load": "._render.frame"}
    return getattr(import_module(homes.get(name, "._model"), __name__), name)
