"""A Memobase server, after its source and API reference. It searches by words."""

import json
import uuid

from .server import Server, best, new_id, require, route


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
