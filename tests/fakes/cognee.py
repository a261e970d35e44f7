"""Cognee's server, as version 1.6.6 behaved. Each speaker becomes an entity."""

import email.policy
import io
import json
import re
import uuid
from urllib.parse import parse_qsl

from .server import KEY, Reply, Server, _Handler, best, new_id, require, route

PASSWORD = "a-password-for-loopback"
SAID = re.compile(r"^(\w+): .+$", re.M)


class Cognee(Server):
    def __init__(self):
        super().__init__()
        self._http.RequestHandlerClass = _FormHandler
        self.datasets = {}
        self.names = {}
        self.tokens = set()
        self.isolates = self.needs_login = True
        self.extracts = self.processes = lambda text: True
        self.failed_reviews = 0
        self.model = lambda: None  # Or what it returns is the error that ends the processing.

    def stored(self):
        files = (file for dataset in self.datasets.values() for file in dataset.values())
        return [said[0] for file in files for said in SAID.finditer(file["text"])]

    def authorise(self, call):
        if self.needs_login and call.path not in ("/health", "/api/v1/auth/login"):
            token = (call.headers["Authorization"] or "").removeprefix("Bearer ")
            known = token in self.tokens or call.headers["X-Api-Key"] == KEY
            require(known, 401, "Authentication required")

    @route("GET", "/health")
    def health(self, call):
        return {"status": "ready", "health": "healthy", "version": "1.6.6"}

    @route("POST", "/api/v1/auth/login")
    def login(self, call):
        user = {"username": "default_user@example.com", "password": PASSWORD}
        require(call.body == user, 400, "LOGIN_BAD_CREDENTIALS")
        self.tokens.add(token := new_id())
        return {"access_token": token, "token_type": "bearer"}

    @route("GET", "/api/v1/auth/me")
    def me(self, call):
        return {"email": "default_user@example.com"}

    @route("GET", "/api/v1/datasets")
    def listing(self, call):
        return [{"id": _id(name), "name": name} for name in self.datasets]

    @route("POST", "/api/v1/remember")
    def remember(self, call):
        name, texts = call.body["datasetName"], call.body["data"]
        require(len(texts) <= 1000, 400, "Too many files")
        known = self.names[name] = self.names[name] if name in self.datasets else {}
        for file, text in zip(call.body["names"], texts, strict=True):
            require(known.setdefault(file, text) == text, 409, "add() does not update documents")
        for text, metadata in zip(texts, json.loads(call.body["external_metadata"]), strict=True):
            key = _id(name + text)  # The same text is the same file.
            file = {"id": key, "text": text, "externalMetadata": metadata}
            self.datasets.setdefault(name, {})[key] = file
        if error := self.model():
            raise Reply(409, {"error": f"An error occurred during remember: {error}"})
        counts = {"entities_failed": self.failed_reviews}
        review = {"stage": "review_conflicts", "status": "completed", "counts": counts}
        return {"status": "completed", "dataset_id": _id(name), "improve": {"stages": [review]}}

    @route("GET", "/api/v1/datasets/(.+)/data")
    def data(self, call, key):
        start, size = int(call.query.get("offset", 0)), int(call.query.get("limit", 100))
        require(size <= 1000)
        return self._files(key)[start : start + size]

    @route("GET", "/api/v1/datasets/(.+)/processing-status")
    def progress(self, call, key):
        done = [self.processes(file["text"]) for file in self._files(key)]
        return {"total": len(done), "completed": sum(done), "pending": len(done) - sum(done)}

    @route("GET", "/api/v1/datasets/(.+)/graph")
    def graph(self, call, key):
        edges = []
        for file in self._files(key):
            links = [(file["id"], "is_part_of")] + [(n, "contains") for n in self._names(file)]
            edges += ({"source": _id(file["id"]), "target": t, "label": k} for t, k in links)
        return {"nodes": [], "edges": edges}

    @route("POST", "/api/v1/search")
    def search(self, call):
        [name], count = call.body["datasets"], call.body["top_k"]
        require(name in self.datasets, 404, f"Dataset(s) not found: '{name}'")
        require(call.body["only_context"] and call.body["verbose"])
        searched = [self.datasets[name]] if self.isolates else self.datasets.values()
        files = [file for dataset in searched for file in dataset.values()]
        hybrid = call.body["search_type"] == "HYBRID_COMPLETION"
        count = min(count, 10) if hybrid else count
        files = best(files, call.body["query"], lambda file: file["text"], count)
        found = [{"payload": {"text": f["text"], "document_id": f["id"]}} for f in files]
        if hybrid:
            names = sorted({name for file in files for name in self._names(file)})[:count]
            entities = [
                {"name": n, "type": "person", "edges": [{"text": f"{n} is a person."}]}
                for n in names
            ]
            facts = [{"text": f"{n} talks."} for n in names]
            found = {"chunks": found, "entities": entities, "facts": facts}
        about = {"dataset_id": _id(name), "dataset_name": name} if self.isolates else {}
        return [about | {"objects_result": found}]

    @route("POST", "/api/v1/forget")
    def forget(self, call):
        require(self.datasets.pop(call.body["dataset"], None), 404, "Dataset not found")
        return {"status": "success"}

    def _files(self, key):
        [files] = (files for name, files in self.datasets.items() if _id(name) == key)
        return list(files.values())

    def _names(self, file):
        return SAID.findall(file["text"]) if self.extracts(file["text"]) else []


def _id(text):
    return str(uuid.uuid5(uuid.NAMESPACE_OID, text))


class _FormHandler(_Handler):
    """Gives the routes a form as they would get JSON, with the uploads' texts in a list."""

    def do_POST(self):
        kind, connection = self.headers.get("Content-Type", ""), self.rfile
        if "form" in kind:
            data = connection.read(int(self.headers["Content-Length"]))
            body = json.dumps(_form(kind, data)).encode()
            self.headers.replace_header("Content-Length", str(len(body)))
            self.rfile = io.BytesIO(body)
        try:
            super().do_POST()
        finally:
            self.rfile = connection


def _form(kind, data):
    if not kind.startswith("multipart/"):
        return dict(parse_qsl(data.decode()))
    source = f"Content-Type: {kind}\r\n\r\n".encode() + data
    form = {}
    for part in email.message_from_bytes(source, policy=email.policy.HTTP).iter_parts():
        name = part.get_param("name", header="Content-Disposition")
        text = part.get_payload(decode=True).decode()
        form[name] = [*form.get(name, ()), text] if part.get_filename() else text
        if part.get_filename():
            form.setdefault("names", []).append(part.get_filename())
    return form
