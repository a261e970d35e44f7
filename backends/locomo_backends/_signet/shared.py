"""The daemon at SIGNET_BASE_URL. The user starts it, and each conversation is a scope in it."""

import re
import secrets
from contextlib import nullcontext, suppress
from functools import partial
from threading import Lock
from typing import Any

import httpx2

from pytest_locomo import SetupError, Workspace

from .._common.base import setting
from .._common.errors import ReportedError
from .._common.service import JsonClient, Service, paged
from .client import SignetClient

_PAGE = 500
_MOST_FORGOTTEN = 200
_DEFAULT_TOP_K = 20
_REMEDY = "Give --locomo-option 'command=bun PATH/daemon.ts' to have throwaway daemons started."


class SharedDaemon(SignetClient):
    def __init__(self, workspace: Workspace, url: str, embeds: bool) -> None:
        service = Service(f"Signet at {url}", "SIGNET_API_KEY", workspace)
        super().__init__(workspace, JsonClient(url, setting("SIGNET_API_KEY")), service, embeds)
        self._url = url
        self._vetting = Lock()
        self._vetted = False

    def start(self) -> dict[str, str]:
        health = self._service.reach(partial(self._http.send, "GET", "/health"), _REMEDY)
        if health.get("status") != "healthy":
            raise SetupError(f"Signet at {self._url} is not healthy. {_REMEDY}")
        self._search_settings = self._read_search_settings()
        return {"address": self._url, "version": str(health.get("version"))}

    def writing(self, namespace: str) -> nullcontext[SignetClient]:
        # Before the first write, and not in start: cleaning up must work on any daemon.
        with self._vetting:
            if not self._vetted:
                self._require_no_other_memories()
                self._require_isolation()
                self._vetted = True
        return nullcontext(self)

    def reading(self, namespace: str, limit: int) -> nullcontext[SignetClient]:
        self._warn_of_search_settings(limit)
        return nullcontext(self)

    def forget(self, namespace: str) -> None:
        def send(**order: object) -> Any:
            own = {"who": namespace, "scope": namespace, "limit": _MOST_FORGOTTEN}
            return self._send("POST", "/api/memory/forget", own | order)

        while (preview := send(mode="preview"))["count"]:
            token = preview.get("confirmToken")
            if not send(mode="execute", reason="locomo", confirm_token=token)["deleted"]:
                raise RuntimeError(f"Signet would not forget {preview['count']} memories")

    def close(self) -> None:
        self._http.close()

    def _require_no_other_memories(self) -> None:
        def fetch(limit: int, offset: int) -> Any:
            return self._send("GET", f"/api/memories?limit={limit}&offset={offset}")["memories"]

        for page in paged(fetch, _PAGE):
            if any(not str(memory.get("who")).startswith("locomo-") for memory in page):
                raise SetupError(f"This Signet daemon holds other memories. {_REMEDY}")

    def _require_isolation(self) -> None:
        word = secrets.token_hex(6)
        inside, outside = f"locomo-probe-{word}-a", f"locomo-probe-{word}-b"
        try:
            probe = {"content": f"The isolation probe is {word}."}
            self.remember(inside, f"{inside}:probe", probe)
            found, leaked = (
                any(word in found.content for found in self.recall(scope, word, 10).results)
                for scope in (inside, outside)
            )
        finally:
            self.forget(inside)
        if leaked or not found:
            raise SetupError(f"This Signet daemon does not isolate scopes. {_REMEDY}")

    def _read_search_settings(self) -> dict[str, str]:
        """The ``search`` block of its agent.yaml. Signet's defaults hold for what is not shown."""
        with suppress(httpx2.HTTPError, ReportedError):  # The key may not be allowed to read it.
            for file in self._http.send("GET", "/api/config")["files"]:
                if file["name"].lower() == "agent.yaml":
                    block = re.findall(r"^search:.*((?:\s*\n[ #].*)*)", file["content"], re.M)
                    return dict(re.findall(r"^ +(\w+): *[\"']?([\w.]+)", "".join(block), re.M))
        return {}

    def _warn_of_search_settings(self, limit: int) -> None:
        settings = self._search_settings
        if settings.get("rehearsal_enabled") != "false":
            self._workspace.warn(
                "Signet ranks what it has recalled before higher, so this score depends on the "
                "order of the questions. Set search.rehearsal_enabled to false in its agent.yaml, "
                "or give the option command."
            )
        top_k = settings.get("top_k", "") if "alpha" in settings else ""
        if limit > (cap := int(top_k) if top_k.isdecimal() else _DEFAULT_TOP_K):
            self._workspace.warn(
                f"Signet's search.top_k caps its results at about {cap}, and the top k is {limit}. "
                "Raise it in its agent.yaml, where it is read only beside search.alpha, "
                "or give the option command."
            )
