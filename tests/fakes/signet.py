"""A Signet daemon, as 0.58.1 behaves, with the scopes of later versions. It searches by words."""

import re

from .server import Server, best, new_id, require, route


class Signet(Server):
    """With ``isolates`` off it ignores scopes, as 0.58.1 does. ``config`` is its agent.yaml."""

    def __init__(self):
        super().__init__()
        self.memories = {}
        self.isolates = True
        self.config = ""
        self.embeds = True
        self.has_vector_index = True

    def stored(self):
        return [memory["content"] for memory in self.memories.values()]

    def setting(self, name, default=None):
        found = re.search(rf"^ *{name}: (.+)", self.config, re.M)
        return found[1].strip("'\r") if found else default

    def embed(self, text):
        return self.embeds

    def authorise(self, call):
        pass

    @route("GET", "/health")
    def health(self, call):
        return {"status": "healthy", "version": "0.0.0"}

    @route("GET", "/api/config")
    def files(self, call):
        return {"files": [{"name": "agent.yaml", "content": self.config}]}

    @route("GET", "/api/memories")
    def listing(self, call):
        start = int(call.query["offset"])
        return {"memories": list(self.memories.values())[start : start + int(call.query["limit"])]}

    @route("POST", "/api/memory/remember")
    def remember(self, call):
        body = call.body
        require(content := " ".join(body["content"].split()))
        for key, memory in self._in_scope(body).items():
            if content == memory["content"] or body["sourceId"] == memory["sourceId"]:
                return {"id": key, "deduped": True, "embedded": True}
        size = len(content) if "structured" in body else int(self.setting("maxContentChars", 500))
        ids = []
        for chunk in re.findall(rf"(\S.{{0,{size - 1}}})(?: |$)", content):
            ids.append(key := new_id())
            embedded = self.embed(chunk)
            model = "fake" if embedded else None
            self.memories[key] = body | {"id": key, "content": chunk, "embedding_model": model}
        return {"ids": ids, "chunked": True} if len(ids) > 1 else {"id": key, "embedded": embedded}

    @route("GET", "/api/memory/([^/]+)")
    def one(self, call, key):
        require(key in self.memories, 404, "not found")
        return self.memories[key]

    @route("POST", "/api/memory/recall")
    def recall(self, call):
        query = call.body["query"]
        seen = list(self._in_scope(call.body).values())
        by_vector = self.embed(query) and self.has_vector_index
        if not by_vector:  # Its keyword search wants every word of the query.
            seen = [m for m in seen if all(word in m["content"] for word in query.split())]
        if self.setting("rehearsal_enabled") != "false":
            seen.sort(key=lambda memory: -memory.get("recalled", 0))
        top_k = int(self.setting("top_k", 20)) if self.setting("alpha") else 20
        found = best(seen, query, lambda m: m["content"], min(call.body["limit"], top_k))
        for memory in found:
            memory["recalled"] = memory.get("recalled", 0) + 1
        most = int(self.setting("recallTruncateChars", 500))
        results = [
            {"id": m["id"], "content": m["content"][:most], "truncated": len(m["content"]) > most}
            for m in found
        ]
        return {"results": results, "method": "hybrid" if by_vector or not found else "keyword"}

    @route("POST", "/api/memory/forget")
    def forget(self, call):
        body = call.body
        require(body["who"] and body["limit"] <= 200)
        ids = [key for key, m in self.memories.items() if m["who"] == body["who"]][: body["limit"]]
        if body["mode"] == "preview":
            return {"count": len(ids), "confirmToken": str(hash(tuple(ids)))}
        require(
            body["reason"] and (len(ids) <= 25 or body["confirm_token"] == str(hash(tuple(ids))))
        )
        return {"deleted": len([self.memories.pop(key) for key in ids])}

    def _in_scope(self, body):
        return {
            key: memory
            for key, memory in self.memories.items()
            if not self.isolates or memory.get("scope") == body["scope"]
        }
