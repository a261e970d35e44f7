"""Cognee's routes, as a user who is logged in."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import httpx2

from pytest_locomo import SetupError, Workspace

from .._common.base import required, setting
from .._common.documents import exposing_model_limits
from .._common.service import JsonClient, Service, ignoring, paged
from .passages import Document, Origin

_PAGE = 1000
_LOG_IN = "Put COGNEE_API_KEY, or your server's DEFAULT_USER_PASSWORD, in the environment or .env."


class SharedDatasets(SetupError):
    def __init__(self, url: str) -> None:
        super().__init__(
            f"Cognee at {url} does not keep datasets apart, so one conversation's searches "
            "would find another's memories. Start it with ENABLE_BACKEND_ACCESS_CONTROL=true."
        )


class CogneeClient:
    def __init__(self, workspace: Workspace) -> None:
        self.url = required("COGNEE_SERVICE_URL", "your server's address").rstrip("/")
        self._key = setting("COGNEE_API_KEY")
        self._password = "" if self._key else os.environ.get("DEFAULT_USER_PASSWORD", "")
        self._headers = {"X-Api-Key": self._key} if self._key else {}
        self.http = JsonClient(self.url, None)
        credential = "COGNEE_API_KEY" if self._key else "DEFAULT_USER_PASSWORD"
        self._service = Service(f"Cognee at {self.url}", credential, workspace)

    def connect(self) -> str:
        """Return the server's version."""
        reach = partial(self._service.reach, remedy="Start it, or check COGNEE_SERVICE_URL.")
        version = reach(lambda: str(self.http.send("GET", "/health")["version"]))
        # Access control gives each dataset a database of its own, and always demands a login.
        if reach(self._admits_anyone):
            raise SharedDatasets(self.url)
        if not (self._key or self._password):
            raise SetupError(f"Cognee at {self.url} needs a login. {_LOG_IN}")
        if self._password:
            reach(self._log_in)
        reach(partial(self._send, "GET", "/auth/me"))
        return version

    def remember(self, dataset: str, passages: Sequence[Document], wait: float) -> Any:
        """Return once the graph is built. Cognee skips a file that it has already processed."""
        files = [("data", (f"{p.name}.txt", p.text.encode(), "text/plain")) for p in passages]
        metadata = json.dumps([passage.origin.model_dump(mode="json") for passage in passages])
        form = {"datasetName": dataset, "external_metadata": metadata}
        timeout = httpx2.Timeout(60, read=wait)

        def send() -> Any:
            with suppress(httpx2.ReadTimeout):
                return self._send("POST", "/remember", data=form, files=files, timeout=timeout)
            return None

        if (reply := self._service.write(send)) is None:
            raise RuntimeError(
                f"Cognee's processing did not finish within {wait:g} s; raise the wait option"
            )
        return reply

    def search(self, dataset: str, query: str, kind: str, count: int) -> Any:
        body = {"query": query, "datasets": [dataset], "search_type": kind, "top_k": count}
        # Without these two, Cognee's own model would answer, or a whole prompt would come back.
        body |= {"only_context": True, "verbose": True}
        found = self.request("POST", "/search", body)
        # Only a server that keeps datasets apart says which one it searched.
        if [result.get("dataset_name") for result in found] != [dataset]:
            raise SharedDatasets(self.url)
        if error := found[0].get("error"):
            raise RuntimeError(f"Cognee could not search {dataset}: {error}")
        return found[0]

    def origins(self, dataset_id: str) -> dict[str, Origin]:
        """Each file's origin by its id, since a hybrid search returns passages without it."""
        route = f"/datasets/{dataset_id}/data"
        pages = paged(lambda **paging: self.request("GET", route, params=paging), _PAGE)
        files = (file for page in pages for file in page)
        return {file["id"]: Origin.model_validate(file["externalMetadata"]) for file in files}

    def request(self, method: str, path: str, body: object = None, **keywords: Any) -> Any:
        return self._service.read(self._send, method, path, body, **keywords)

    def _send(self, method: str, path: str, body: object = None, **keywords: Any) -> Any:
        send = partial(self.http.send, method, f"/api/v1{path}", body, **keywords)
        if self._password:
            with ignoring(401):
                return exposing_model_limits("Cognee", partial(send, headers=self._headers))
            self._log_in()  # A login lasts an hour, and a run can take longer.
        return exposing_model_limits("Cognee", partial(send, headers=self._headers))

    def _log_in(self) -> None:
        user = os.environ.get("DEFAULT_USER_EMAIL") or "default_user@example.com"
        form = {"username": user, "password": self._password}
        with ignoring(400):
            token = self.http.send("POST", "/api/v1/auth/login", data=form)["access_token"]
            self._headers = {"Authorization": f"Bearer {token}"}
            return
        raise SetupError(
            f"Cognee at {self.url} refused DEFAULT_USER_PASSWORD for {user}. "
            "Give the password that the server was first started with."
        )

    def _admits_anyone(self) -> bool:
        with ignoring(401, 403):
            self.http.send("GET", "/api/v1/datasets")
            return True
        return False
