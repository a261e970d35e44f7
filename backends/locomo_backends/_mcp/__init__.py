"""Any MCP server, as a mapping describes it. The order of a search's results is the server's."""

import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from hashlib import sha256
from pathlib import Path
from threading import Semaphore
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from pytest_locomo import Agent, Answer, Conversation, Memory, Session, SetupError

from .._common.base import BuiltIn, sdk
from .._common.extraction import require_some
from .._common.service import ByNamespace, Wait, wait_until
from .._common.stores import OpenStores
from .._common.turns import dated
from . import home
from .agent import Assistant
from .mapping import ToolStep, check_tools, fill, fingerprint, load
from .origins import Origins
from .replies import ToolReply, found_texts

if TYPE_CHECKING:
    from .server import Server

_EVERYONE = "locomo-check"  # Stands for all namespaces, and for the server that is only checked.


@dataclass
class Mcp(BuiltIn, Agent):
    """Any MCP server. Needs the option server: a shipped mapping's name, or a TOML file."""

    server: Annotated[str, Field(description="A shipped mapping's name, or a TOML file")]
    processes: Annotated[int, Field(ge=2, description="The most servers that live at once")] = 16
    wait: Wait = 120

    persistent = True
    ingest_options = ("server",)
    _answers_itself = False

    @classmethod
    def headline(cls, options: Mapping[str, str]) -> str:
        return options.get("server", "")

    def start(self) -> dict[str, str]:
        sdk("mcp.client.client", "mcp")
        mapping = self._mapping = load(self.server)
        home.refuse_real_memories(mapping)
        self.concurrency = mapping.concurrency
        self._answers_itself = not mapping.search
        self._has_own_folders = not (mapping.names_user_in_calls or mapping.url)
        can = {"search": mapping.search, "forget": mapping.forget or self._has_own_folders}
        self._lacks = [method for method in can if not can[method]]
        self._adapter_keeps = ("users", "erasing", "times") if self._has_own_folders else ("times",)
        self._origins = ByNamespace(self.workspace, lambda name: Origins(self._folder(name)))
        self._open_pool()
        with self._using(_EVERYONE) as server:
            description = server.describe()
        if not mapping.names_user_in_calls:
            self._servers.close(_EVERYONE)
        check_tools(mapping, {tool["name"]: tool["input_schema"] for tool in description["tools"]})
        if self._answers_itself:
            self._assistant = Assistant(self.workspace, mapping, description)
        details = {key: description[key] for key in ("system", "version")}
        details["mapping"] = fingerprint(mapping)
        details["users"] = "a process each" if self._has_own_folders else "kept apart by the server"
        return details | ({"address": mapping.url} if mapping.url else {})

    def ingest(self, namespace: str, conversation: Conversation) -> None:
        with self._using(namespace) as server:
            origins = self._origins[namespace]
            with origins.opening() as is_new:
                if is_new and self._mapping.open:
                    self._run(server, self._mapping.open, namespace)
            if self._answers_itself:
                call = partial(self._call_for_model, server, namespace)
                with self._storing_at_home(server):
                    calls = sum(self._assistant.hear(call, each) for each in conversation.sessions)
                    require_some(calls or not is_new, "The model, which called no tool,")
            else:
                for session in conversation.sessions:
                    origins.add(self._add(server, namespace, session))

    def search(self, namespace: str, query: str, limit: int) -> list[Memory]:
        if not (step := self._mapping.search):
            raise NotImplementedError("only the model searches, as the mapping has no [search]")
        if self._has_own_folders and not self._folder(namespace).exists():
            return []  # It would take seconds to start an empty server.
        with self._using(namespace) as server:
            reply = self._run(server, step, namespace, query=query, limit=limit)
        texts = found_texts(reply, self._mapping) if reply else []
        return [self._origins[namespace].memory(text) for text in texts[:limit]]

    def answer(self, namespace: str, query: str, time: datetime | None = None) -> Answer:
        with self._using(namespace) as server:
            return self._assistant.answer(
                partial(self._call_for_model, server, namespace), query, time
            )

    def forget(self, namespace: str) -> None:
        folder = self._folder(namespace)
        if self._has_own_folders:
            self._servers.close(namespace)
        elif self._mapping.forget:
            with self._using(namespace) as server:
                self._run(server, self._mapping.forget, namespace)
        elif self._mapping.url:
            raise SetupError(f"The mapping has no [forget]. Remove {namespace} on the server.")
        self._origins.pop(namespace, None)
        if folder.exists():
            shutil.rmtree(folder)

    def _open_pool(self) -> None:
        from anyio.from_thread import start_blocking_portal

        # Each worker has its share of the processes: some at work, and the others idle.
        workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
        share = max(self.processes // workers, 2)
        at_work = min(self._mapping.concurrency, share // 2)
        self._room = Semaphore(at_work if self._has_own_folders else self._mapping.concurrency)
        self._portal = self._opened.enter_context(start_blocking_portal())
        self._servers = OpenStores(self._new_server, lambda s: s.close(), idle=share - at_work)
        self._opened.callback(self._servers.close_all)

    def _new_server(self, namespace: str) -> "Server":
        from .connection import McpConnection
        from .server import Server

        folder = self._folder(namespace)
        folder.mkdir(exist_ok=True)
        connect = partial(McpConnection, self._portal, self._mapping, folder, namespace, self.wait)
        return Server(folder, connect, is_remote=bool(self._mapping.url))

    @contextmanager
    def _using(self, namespace: str) -> Iterator["Server"]:
        name = _EVERYONE if self._mapping.names_user_in_calls else namespace
        with ExitStack() as stack:
            # Waiting for room and starting a server are our doing, and no part of its latency.
            with self.workspace._untimed():
                stack.enter_context(self._room)
                server = stack.enter_context(self._servers.use(name))
                server.start()
            yield server

    def _folder(self, namespace: str) -> Path:
        """A hash, since some file systems ignore letter case, and Windows wants short paths."""
        return self.workspace.directory.absolute() / _short_hash(namespace)

    def _add(self, server: "Server", namespace: str, session: Session) -> list[Memory]:
        step = self._mapping.add
        assert step
        turns = [turn for turn in session.turns if turn.text.strip() or turn.caption]
        memories = [Memory(dated(session, turn), session.time, [turn.id]) for turn in turns]
        calls = [(turn.id, memory.text) for turn, memory in zip(turns, memories, strict=True)]
        if step.line and calls:
            lines = (fill(step.line, {"text": " ".join(text.split())}) for _, text in calls)
            calls = [(session.id, "\n".join(lines))]
        for source, text in calls:
            # Servers overwrite or skip an id that they know, so no two texts may share one.
            values = {"text": text, "id": _short_hash(namespace, source, text)}
            with self._storing_at_home(server):
                if self._run(server, step, namespace, **values):
                    is_ready = partial(self._is_ready, server, namespace, values)
                    wait_until(is_ready, self.wait, "The MCP server's indexing")
        return memories

    def _is_ready(self, server: "Server", namespace: str, values: dict[str, str]) -> bool:
        if not self._mapping.ready:
            return True
        reply = self._run(server, self._mapping.ready, namespace, **values)
        return bool(reply and found_texts(reply, self._mapping))

    def _run(
        self, server: "Server", step: ToolStep, namespace: str, **values: Any
    ) -> ToolReply | None:
        """None after an error that the mapping calls harmless."""
        values |= {"ns": namespace, "dir": str(server.home)}
        reply = server.call(step.tool, fill(step.args, values))
        if not reply.has_failed(self._mapping.error):
            return reply
        if step.ignore and step.ignore.search(reply.text):
            return None
        raise RuntimeError(f"the MCP tool {step.tool} failed: {reply.text}")

    def _call_for_model(
        self, server: "Server", namespace: str, tool: str, arguments: dict[str, Any]
    ) -> ToolReply:
        fixed = fill(self._mapping.agent.args, {"ns": namespace, "dir": str(server.home)})
        return server.call(tool, arguments | fixed)

    @contextmanager
    def _storing_at_home(self, server: "Server") -> Iterator[None]:
        """The run's first memory must change the server's folder. Starting may fill it anyway."""
        proof = self.workspace.directory / "stores-at-home"
        if self._mapping.url or proof.exists():
            yield
            return
        before = home.contents(server.home)
        yield
        if home.contents(server.home) == before and not proof.exists():
            self._mapping.file.refuse(
                "the server took a memory, and wrote nothing in the run's folder. Point its store "
                "at {dir}, in env or in the command.",
                "command",
            )
        proof.touch()


def _short_hash(*parts: str) -> str:
    return sha256(repr(parts).encode()).hexdigest()[:16]
