"""Hosted memory systems, after their SDKs' source and API references. They search by words."""

import json
import uuid
from collections import defaultdict
from datetime import datetime

from .server import KEY, Server, best, require, route


def new_id():
    return str(uuid.uuid4())


class Mem0Platform(Server):
    """An add is stored only once its event has been polled, as a queue would have it."""

    def __init__(self):
        super().__init__()
        self.users = defaultdict(list)
        self.queued = {}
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
        self.users.pop(call.query["user_id"], None)
        return {"message": "deleted"}

    def _store(self, body):
        for message in body["messages"]:
            if message["role"] == "user" or body.get("infer") is False:
                memory = {
                    "id": new_id(),
                    "memory": message["content"],
                    "metadata": body["metadata"],
                }
                self.users[body["user_id"]].append(memory)


class Zep(Server):
    def __init__(self):
        super().__init__()
        self.graphs = {}
        self.batches = {}
        self.outcome = "succeeded"
        self._replies = {}

    def stored(self):
        return [e["content"] for graph in self.graphs.values() for e in graph["episodes"]]

    def authorise(self, call):
        require(call.headers["Authorization"] == f"Api-Key {KEY}", 401, "unauthorized")

    def _dispatch(self, call):
        key = (call.path, call.headers["Idempotency-Key"] or new_id())
        if key not in self._replies:
            self._replies[key] = super()._dispatch(call)
        return self._replies[key]

    @route("POST", "/graphs")
    def create(self, call):
        key = new_id()
        self.graphs[key] = {"uuid": key, "name": call.body["name"], "episodes": []}
        return {"uuid": key}

    @route("POST", "/graphs/list")
    def listing(self, call):
        search = call.body.get("search") or ""
        named = [g for g in self.graphs.values() if search in g["name"]]
        return self._page(call, [{"uuid": g["uuid"], "name": g["name"]} for g in named])

    @route("DELETE", "/graphs/([^/]+)")
    def delete(self, call, graph):
        require(self.graphs.pop(graph, None), 404)
        return {"task": {"uuid": new_id(), "status": "pending"}}

    @route("POST", "/batches")
    def new_batch(self, call):
        key = new_id()
        self.batches[key] = {"uuid": key, "status": "draft", "items": []}
        return {"uuid": key, "status": "draft"}

    @route("POST", "/batches/(.+)/items")
    def add_items(self, call, batch):
        items = call.body["items"]
        require(len(items) <= 350 and self.batches[batch]["status"] == "draft")
        for item in items:
            require(item["type"] == "graph_episode" and len(item["data"]) <= 10_000)
            require(datetime.fromisoformat(item["reference_time"]).tzinfo)
        self.batches[batch]["items"] += items
        return {"items": [{"uuid": new_id()} for _ in items]}

    @route("POST", "/batches/(.+)/process")
    def process(self, call, batch):
        self.batches[batch]["status"] = "queued"
        return {"batch": {"uuid": batch, "status": "queued"}}

    @route("GET", "/batches/([^/]+)")
    def batch(self, call, key):
        batch = self.batches[key]
        if batch["status"] == "processing":
            batch["status"] = self.outcome
            for item in batch["items"]:
                episode = {"uuid": new_id(), "content": item["data"], **item}
                self.graphs[item["graph_uuid"]]["episodes"].append(episode)
        elif batch["status"] == "queued":
            batch["status"] = "processing"
        return {"uuid": key, "status": batch["status"]}

    @route("POST", "/graphs/(.+)/episodes/list")
    def episodes(self, call, graph):
        return self._page(call, self.graphs[graph]["episodes"])

    @route("POST", "/graphs/(.+)/search/(edges|nodes)")
    def search(self, call, graph, scope):
        require(graph in self.graphs, 404)
        require(call.body["reranker"] in ("rrf", "cross_encoder", "episode_mentions"))
        if scope == "nodes":
            node = {"name": "Talk", "summary": "Two friends.", "episode_uuids_truncated": False}
            return self._page(call, [node | {"episode_uuids": []}])
        found = best(
            self.graphs[graph]["episodes"], call.body["query"], lambda e: e["content"], 100
        )
        edges = [
            {"fact": e["content"], "valid_at": e["reference_time"], "episode_uuids": [e["uuid"]]}
            for e in found
        ]
        return self._page(call, edges)

    def _page(self, call, items):
        start, size = int(call.query.get("cursor", 0)), int(call.query.get("page_size", 20))
        require(size <= 50)
        more = start + size < len(items)
        return {
            "items": items[start : start + size],
            "next_cursor": str(start + size) if more else None,
        }


class Memobase(Server):
    def __init__(self):
        super().__init__()
        self.users = {}
        self.profile = None
        self.failed = []

    def stored(self):
        return [line for user in self.users.values() for line in user["events"]]

    def _reply(self, data=None, user=None):
        if user is not None and user not in self.users:
            return {"data": None, "errno": 404, "errmsg": f"User {user} not found"}
        return {"data": data() if data else None, "errno": 0, "errmsg": ""}

    @route("POST", "/api/v1/project/profile_config")
    def configure(self, call):
        self.profile = call.body["profile_config"]
        return self._reply()

    @route("POST", "/api/v1/users")
    def add_user(self, call):
        require(uuid.UUID(key := call.body["id"]).version in (4, 5) and key not in self.users, 422)
        self.users[key] = {"buffer": [], "events": []}
        return self._reply(lambda: {"id": key})

    @route("GET", "/api/v1/users/([^/]+)")
    def get_user(self, call, user):
        return self._reply(dict, user)

    @route("DELETE", "/api/v1/users/([^/]+)")
    def delete_user(self, call, user):
        return self._reply(lambda: self.users.pop(user), user)

    @route("POST", "/api/v1/blobs/insert/(.+)")
    def insert(self, call, user):
        require(call.body["blob_type"] == "chat" and call.query["wait_process"] == "True")
        for message in call.body["blob_data"]["messages"]:
            require(message["alias"])
            if message["role"] == "user":
                self.users[user]["buffer"].append(f"{message['created_at']} {message['content']}")
        return self._reply(lambda: {"id": new_id()})

    @route("POST", "/api/v1/users/buffer/([^/]+)/chat")
    def flush(self, call, user):
        self.users[user]["events"] += self.users[user]["buffer"]
        self.users[user]["buffer"] = []
        return self._reply()

    @route("GET", "/api/v1/users/buffer/capacity/([^/]+)/chat")
    def buffers(self, call, user):
        return self._reply(lambda: {"ids": self.failed if call.query["status"] == "failed" else []})

    @route("GET", "/api/v1/users/context/(.+)")
    def context(self, call, user):
        question = json.loads(call.query["chats_str"])[0]["content"]
        return self._reply(
            lambda: {"context": "\n".join(best(self.users[user]["events"], question, str, 2))}, user
        )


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
