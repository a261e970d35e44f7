"""A Signet daemon, after its source and API reference. It searches by words."""

from .server import Server, best, new_id, require, route


class Signet(Server):
    """With ``isolates`` off it ignores scopes, as 0.58.1 does."""

    def __init__(self):
        super().__init__()
        self.memories = {}
        self.isolates = True

    def stored(self):
        return [memory["content"] for memory in self.memories.values()]

    def authorise(self, call):
        pass

    @route("GET", "/health")
    def health(self, call):
        return {"status": "healthy", "version": "0.0.0"}

    @route("GET", "/api/memories")
    def listing(self, call):
        start = int(call.query["offset"])
        return {"memories": list(self.memories.values())[start : start + int(call.query["limit"])]}

    @route("POST", "/api/memory/remember")
    def remember(self, call):
        body = call.body
        require(content := body.get("content"))
        twins = [
            k for k, m in self.memories.items() if m.get("idempotencyKey") == body["idempotencyKey"]
        ]
        if twins:
            return {"id": twins[0], "deduped": True, "embedded": False}
        size = len(content) if "structured" in body else 500
        ids = []
        for start in range(0, len(content), size):
            ids.append(key := new_id())
            self.memories[key] = body | {"id": key, "content": content[start : start + size]}
        return {"ids": ids, "chunked": True} if len(ids) > 1 else {"id": ids[0], "embedded": False}

    @route("GET", "/api/memory/([^/]+)")
    def one(self, call, key):
        return self.memories[key] | {"embedding_model": "fake"}

    @route("POST", "/api/memory/recall")
    def recall(self, call):
        body = call.body
        seen = [
            m
            for m in self.memories.values()
            if not self.isolates or m.get("scope") == body["scope"]
        ]
        found = best(seen, body["query"], lambda m: m["content"], min(body["limit"], 50))
        return {"results": [{"id": m["id"], "content": m["content"]} for m in found]}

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
