"""Mem0's platform, after its source and API reference. It searches by words."""

from collections import defaultdict

from .server import KEY, Server, best, new_id, require, route


class Mem0Platform(Server):
    """Adds and deletions are queued, and happen only once their event has been polled."""

    def __init__(self):
        super().__init__()
        self.users = defaultdict(list)
        self.messages = defaultdict(list)
        self.queued = {}
        self.deletions = {}
        self.outcome = "SUCCEEDED"

    def stored(self):
        return [memory["memory"] for memories in self.users.values() for memory in memories]

    def authorise(self, call):
        require(call.headers["Authorization"] == f"Token {KEY}", 401, "Invalid API key")

    @route("GET", "/v1/ping/")
    def ping(self, call):
        return {"org_id": "org", "project_id": "project", "user_email": "user@example.test"}

    @route("POST", "/v3/memories/add/")
    def add(self, call):
        require(call.body.get("user_id") and isinstance(call.body["timestamp"], int))
        require(all(m["role"] in ("user", "assistant") for m in call.body["messages"]))
        if call.body.get("infer") is False:
            self._store(call.body)
            return {"results": []}
        self.queued[event := new_id()] = call.body
        return {"event_id": event, "status": "PENDING"}

    @route("GET", "/v1/event/(.+)/")
    def event(self, call, event):
        if event in self.deletions:
            table, user = self.deletions.pop(event)
            table.pop(user, None)
            return {"id": event, "status": "SUCCEEDED"}
        if self.outcome == "SUCCEEDED" and event in self.queued:
            self._store(self.queued.pop(event))
        return {"id": event, "status": self.outcome}

    @route("POST", "/v3/memories/search/")
    def search(self, call):
        body = call.body
        require("user_id" not in body and 1 <= body.get("top_k", 10) <= 1000)
        memories = self.users.get(body["filters"]["user_id"], [])
        return {
            "results": best(memories, body["query"], lambda m: m["memory"], body.get("top_k", 10))
        }

    @route("DELETE", "/v1/memories/")
    def delete(self, call):
        require("user_id" in call.query)
        self.deletions[event := new_id()] = self.users, call.query["user_id"]
        return {"message": "queued", "event_id": event}

    @route("DELETE", "/v2/entities/user/(.+)/")
    def delete_user(self, call, user):
        require(user in self.messages, 404)
        self.deletions[event := new_id()] = self.messages, user
        return {"message": "queued", "event_id": event}

    def _store(self, body):
        self.messages[body["user_id"]] += body["messages"]
        for message in body["messages"]:
            if message["role"] == "user" or body.get("infer") is False:
                memory = {
                    "id": new_id(),
                    "memory": message["content"],
                    "metadata": body["metadata"],
                }
                self.users[body["user_id"]].append(memory)
