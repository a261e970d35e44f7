"""Zep Cloud, after its source and API reference. It searches by words."""

from datetime import datetime

from .server import KEY, Server, best, new_id, require, route


class Zep(Server):
    def __init__(self):
        super().__init__()
        self.graphs = {}
        self.batches = {}
        self.outcome = "succeeded"
        self.slow = False
        self.extracts = True
        self.billed = 0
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
        require(graph in self.graphs, 404)
        return {"task": {"uuid": graph, "status": "pending"}}

    @route("GET", "/tasks/([^/]+)")
    def task(self, call, graph):
        """A deletion is queued, and happens only once it is polled."""
        status = "processing" if self.graphs.pop(graph, None) else "succeeded"
        return {"uuid": graph, "status": status}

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
            require(item["data"].strip() and len(item.get("document_id", "")) <= 100)
            require(datetime.fromisoformat(item["reference_time"]).tzinfo)
        self.batches[batch]["items"] += items
        return {"items": [{"uuid": new_id()} for _ in items]}

    @route("POST", "/batches/(.+)/process")
    def process(self, call, batch):
        self.batches[batch]["status"] = "queued"
        self.billed += 1
        return {"batch": {"uuid": batch, "status": "queued"}}

    @route("DELETE", "/batches/([^/]+)")
    def delete_batch(self, call, key):
        require(self.batches.pop(key)["status"] == "draft")

    @route("GET", "/batches/([^/]+)")
    def batch(self, call, key):
        require(batch := self.batches.get(key), 404)
        if batch["status"] == "processing" and not self.slow:
            batch["status"] = self.outcome
            for item in batch["items"]:
                episode = {"uuid": new_id(), "content": item["data"], **item}
                self.graphs[item["graph_uuid"]]["episodes"].append(episode)
        elif batch["status"] == "queued":
            batch["status"] = "processing"
        return {"uuid": key, "status": batch["status"]}

    @route("POST", "/graphs/(.+)/episodes/list")
    def episodes(self, call, graph):
        step = -1 if call.query.get("order") == "desc" else 1
        return self._page(call, self.graphs[graph]["episodes"][::step])

    @route("POST", "/graphs/(.+)/search/(edges|nodes)")
    def search(self, call, graph, scope):
        require(graph in self.graphs, 404)
        require(len(call.body["query"]) <= 400)
        require(call.body["reranker"] in ("rrf", "cross_encoder", "episode_mentions"))
        if not self.extracts:
            return self._page(call, [])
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
