"""A Memobase server, as 0.0.42 behaves. It searches by words."""

import json
import re
import uuid
from itertools import chain

from .server import Reply, Server, best, new_id, require, route

TEMPLATES = {
    "en": "---\n# Memory\nMention these only when asked.\n## Profile:\n- \n\n## Events:\n{}\n---\n",
    "zh": "---\n# 记忆\n有需要才提.\n## 状态:\n- \n\n## 事件:\n{}\n---\n",
}


def failure(errno, message):
    return Reply(200, {"data": None, "errno": errno, "errmsg": message})


class ModelError(Exception):
    """As the OpenAI client inside the server words it."""

    def __init__(self, status, message):
        body = {"error": {"message": message}}
        super().__init__(f"Error code: {status} - {body}")


def success(data=None):
    return {"data": data, "errno": 0, "errmsg": ""}


def name(message):
    return f"{message['alias']}({message['role']})" if message["alias"] else message["role"]


def summarise(messages):
    return "\n".join(f"- {line}" for line in messages if re.search(r"user\)?: ", line))


class Memobase(Server):
    """``model`` summarises a flush's messages, or raises ModelError. ``embeds`` is its embedder."""

    def __init__(self):
        super().__init__()
        self.users = {}
        self.profile = None
        self.language = "en"
        self.model = summarise
        self.embeds = lambda facts: True
        self.searches_events = True
        self.buffer_characters = 4096

    def stored(self):
        return [fact for user in self.users.values() for fact in user["searchable"]]

    def _user(self, key):
        if key not in self.users:
            raise failure(404, f"User {key} not found")
        return self.users[key]

    @route("POST", "/api/v1/project/profile_config")
    def configure(self, call):
        self.profile = call.body["profile_config"]
        return success()

    @route("POST", "/api/v1/users")
    def add_user(self, call):
        require(uuid.UUID(key := call.body["id"]).version in (4, 5) and key not in self.users, 422)
        self.users[key] = {"idle": [], "failed": [], "events": [], "searchable": []}
        return success({"id": key})

    @route("GET", "/api/v1/users/([^/]+)")
    def get_user(self, call, key):
        self._user(key)
        return success({})

    @route("DELETE", "/api/v1/users/([^/]+)")
    def delete_user(self, call, key):
        self._user(key)
        del self.users[key]
        return success()

    @route("POST", "/api/v1/blobs/insert/(.+)")
    def insert(self, call, key):
        require(call.body["blob_type"] == "chat" and call.query["wait_process"] == "True")
        user = self._user(key)
        messages = [
            f"[{m['created_at']}] {name(m)}: {m['content']}"
            for m in call.body["blob_data"]["messages"]
        ]
        user["idle"].append(messages)
        if sum(map(len, chain(*user["idle"]))) > self.buffer_characters:
            self._process(user)
        return success({"id": new_id()})

    @route("POST", "/api/v1/users/buffer/([^/]+)/chat")
    def flush(self, call, key):
        if self._user(key)["idle"]:
            self._process(self.users[key])
        return success([])

    def _process(self, user):
        inserts, user["idle"] = user["idle"], []
        messages = list(chain(*inserts))
        while len("".join(messages).encode()) > 16_384:  # At worst, a token is a byte.
            del messages[0]
        try:
            summary = self.model(messages)
        except ModelError as error:
            user["failed"] += [new_id() for _ in inserts]
            raise failure(503, f"Error in llm_complete: {error}") from None
        if summary:
            user["events"].append({"id": new_id(), "event_data": {"event_tip": summary}})
            facts = [line for line in summary.split("\n") if line.startswith("-")]
            user["searchable"] += facts if self.embeds(facts) else []

    @route("GET", "/api/v1/users/buffer/capacity/([^/]+)/chat")
    def buffers(self, call, key):
        return success({"ids": self._user(key).get(call.query["status"], [])})

    @route("GET", "/api/v1/users/event/([^/]+)")
    def events(self, call, key):
        return success({"events": self._user(key)["events"][::-1][: int(call.query["topk"])]})

    @route("GET", "/api/v1/users/event_gist/search/(.+)")
    def gists(self, call, key):
        if not self.searches_events:
            raise failure(501, "Event embedding is not enabled")
        require(call.query["query"] and call.query["similarity_threshold"] == "-1")
        facts = self._user(key)["searchable"][: int(call.query["topk"])]
        return success({"gists": [{"gist_data": {"content": fact}} for fact in facts]})

    @route("GET", "/api/v1/users/context/(.+)")
    def context(self, call, key):
        question = json.loads(call.query["chats_str"])[0]["content"]
        facts = best(self.users.get(key, {}).get("searchable", ()), question, str, 2)
        return success({"context": TEMPLATES[self.language].format("\n".join(facts))})
