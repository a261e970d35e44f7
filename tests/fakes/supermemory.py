"""Supermemory's v5 API, after its client's source and its manual. Each turn becomes a memory."""

import json
import re
from datetime import datetime

from .server import Server, best, new_id, require, route

STAMPS = {"createdAt": "2026-01-01T00:00:00Z", "updatedAt": "2026-01-01T00:00:00Z"}
NAME = re.compile(r"[\w:-]{1,100}", re.ASCII)
# A document is searchable by its chunks before it has any memories.
STATES = (("queued", "dreaming"), ("done", "dreaming"), ("done", "done"))


class Supermemory(Server):
    def __init__(self):
        super().__init__()
        self.namespaces = {}
        self.extracts = lambda turn: True
        self.fails = lambda metadata: False
        self.slow = False

    def stored(self):
        documents = (d for namespace in self.namespaces.values() for d in namespace.values())
        return [text for document in documents for text in self._memories(document)]

    def adds(self):
        return [c for c in self.calls if c.method == "POST" and c.path.endswith("/document")]

    @route("GET", "/ns")
    def listing(self, call):
        return {
            "namespaces": [],
            "pagination": {"currentPage": 1, "totalItems": 0, "totalPages": 0},
        }

    @route("GET", "/ns/([^/]+)")
    def namespace(self, call, name):
        require(name in self.namespaces, 404, "Namespace not found")
        return {"namespace": name, "supportingContext": None, "system": STAMPS}

    @route("DELETE", "/ns/([^/]+)")
    def delete(self, call, name):
        require(self.namespaces.pop(name, None) is not None, 404)
        return {"status": "deleted", "namespace": name}

    @route("POST", "/ns/([^/]+)/document")
    def add(self, call, name):
        key = call.body["id"]
        require(NAME.fullmatch(name) and NAME.fullmatch(key))
        require(datetime.fromisoformat(call.body["date"]).tzinfo)
        new = {"id": new_id(), "metadata": call.body["metadata"], "turns": [], "polls": 0}
        document = self.namespaces.setdefault(name, {}).setdefault(key, new)
        document["turns"] += json.loads(call.body["content"].partition("\n")[2])
        document["instant"] = call.body.get("dreaming") == "instant"
        document["failed"] = self.fails(document["metadata"])
        return {"id": document["id"], "status": "queued"}

    @route("DELETE", "/ns/([^/]+)/document")
    def delete_documents(self, call, name):
        documents = self.namespaces[name].items()
        self.namespaces[name] = {k: d for k, d in documents if d["id"] not in call.body["ids"]}
        return {"count": len(call.body["ids"]), "errors": []}

    @route("GET", "/ns/([^/]+)/document/(.+)")
    def document(self, call, name, key):
        require(document := self.namespaces.get(name, {}).get(key), 404, "Document not found")
        document["polls"] += document["instant"] and not self.slow
        status, dreaming = self._state(document)
        reply = {
            "id": document["id"],
            "type": "text",
            "metadata": document["metadata"],
            "system": STAMPS | {"status": status, "dreamingStatus": dreaming},
        }
        if "memories" in call.query.get("include", ""):
            reply["memories"] = [{"id": new_id(), "memory": m} for m in self._memories(document)]
        return reply

    @route("POST", "/ns/([^/]+)/search")
    def search(self, call, name):
        documents = self.namespaces.get(name, {}).values()
        memories = [(text, document) for document in documents for text in self._memories(document)]
        results = []
        for text, document in best(
            memories, call.body["query"], lambda m: m[0], call.body["limit"]
        ):
            result = {"id": new_id(), "memory": text, "metadata": {}, "system": STAMPS}
            if call.body.get("include", {}).get("documents"):
                source = {"id": document["id"], "metadata": document["metadata"], "system": STAMPS}
                result["included"] = {"document": source}
            results.append(result | {"similarity": 0.5, "isLatest": True, "isInference": False})
        return {"results": results, "searchTime": 1}

    def _state(self, document):
        if document["failed"] and document["polls"]:
            return "failed", "done"
        return STATES[min(document["polls"], len(STATES) - 1)]

    def _memories(self, document):
        turns = document["turns"] if self._state(document) == STATES[-1] else ()
        return [" ".join(turn.values()) for turn in turns if self.extracts(turn)]
