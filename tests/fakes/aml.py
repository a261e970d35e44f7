"""An entrant of the Agent Memory Leaderboard that refuses whatever the contract lets it."""

from datetime import UTC, datetime

from .server import KEY, Server, best, new_id, require, route

IDS = ("request_id", "user_id", "session_id")


class Entrant(Server):
    """It takes the key in one way only, and gives more results than it is asked for."""

    def __init__(self):
        super().__init__()
        self.requests = {}
        self.key = ("Authorization", f"Bearer {KEY}")

    def messages(self, user=None):
        parts = (part for part in self.requests.values() if user in (None, part["user_id"]))
        return [message for part in parts for message in part["messages"]]

    def stored(self):
        return [message["content"] for message in self.messages()]

    def authorise(self, call):
        sent = [(n, call.headers[n]) for n in ("Authorization", "X-Api-Key") if call.headers[n]]
        require(call.method == "GET" or sent == [self.key], 401, f"bad key: {sent}")

    @route("GET", "(?:/v2)?/health")
    def health(self, call):
        return "Alive, and not in JSON."

    @route("POST", "(?:/v2)?/add")
    def add(self, call):
        part = call.body
        require(part.keys() == {*IDS, "messages"} and 1 <= len(part["messages"]) <= 20, 422)
        require(sum(len(m["content"].split()) for m in part["messages"]) <= 2000, 413)
        for message in part["messages"]:
            require(message.keys() == {"role", "content", "timestamp"}, 422)
            require(message["role"] in ("user", "assistant") and message["content"].strip(), 422)
            require(isinstance(message["timestamp"], int) and message["timestamp"] > 1e11, 422)
        # The ids are unique over all users, and not within each.
        require(self.requests.setdefault(part["request_id"], part) == part, 409, "id reused")
        return {"success": True} | {name: part[name] for name in IDS}

    @route("POST", "(?:/v2)?/search")
    def search(self, call):
        asked = call.body
        require(asked.keys() == {"query", "user_id", "top_k"} and asked["top_k"] <= 100, 422)
        own = self.messages(asked["user_id"])
        found = best(own, asked["query"], lambda m: m["content"], asked["top_k"] + 1)
        return {"data": [_result(message) for message in found]}


def _result(message):
    time = datetime.fromtimestamp(message["timestamp"] / 1000, UTC)
    return {"id": new_id(), "content": message["content"], "created_at": time.isoformat()}
