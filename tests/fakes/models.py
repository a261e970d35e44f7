"""An OpenAI-compatible server that answers, judges, embeds and extracts by rule.

It refuses what OpenAI refuses, counts the prompts that it reads, and can have a rate limit.
"""

import ast
import base64
import json
import re
import sys
import zlib
from array import array
from dataclasses import replace

from pytest_locomo._benchmarks.registry import load_dataset

from .provider_rules import check_chat, check_embedding, error, join_parts, texts
from .server import KEY, Reply, Server, route, words

SAMPLE = load_dataset("sample", [])
GOLD = {q.text: q.gold or "The conversation does not say." for q in SAMPLE.questions.values()}
TURN = re.compile(r"\(\d+ \w+ \d{4}, \d\d:\d\d\) [^\n]*")


def prompt(call):
    return "\n".join(str(message.get("content")) for message in call.body.get("messages", ()))


def kind(call):
    text = prompt(call)
    if call.path.endswith("/embeddings"):
        return "embed"
    marks = {"<generated_answer>": "judge", '"relevant"': "relevance", "\nQuestion: ": "answer"}
    marks |= {"the one word OK": "check"}
    return next(
        (name for mark, name in marks.items() if mark in text), "extract" if text else "list"
    )


def tag(text, name):
    return re.search(rf"<{name}>(.*?)</{name}>", text, re.S)[1]


def completion(content, finish="stop", tools=()):
    message = {"role": "assistant", "content": content}
    if tools:
        message["tool_calls"] = [
            {"id": f"call_{n}", "type": "function", "function": {"name": name, "arguments": text}}
            for n, (name, text) in enumerate(tools)
        ]
    return {
        "id": "chat",
        "object": "chat.completion",
        "choices": [{"index": 0, "finish_reason": finish, "message": message}],
        "usage": {"prompt_tokens": None, "completion_tokens": 10},  # Models.respond counts it.
    }


def says(content, finish="stop", tools=()):
    return Reply(200, completion(content, finish, tools))


class Models(Server):
    def __init__(self):
        super().__init__()
        self.answer = GOLD.get
        self.verdict = lambda question, gold, answer: gold == answer
        self.served = None
        """The names of its chat models. Unless set, any name is taken."""
        self.reports = None
        """The name that its replies give their model, if not the one that was asked for."""
        self.own_fields = ()
        """What it takes in a request, beyond OpenAI's fields."""
        self.context = None
        """The tokens to which it cuts a prompt without a word, as Ollama does."""
        self.limits = {}
        """A TokenBucket for each model that has a rate limit."""
        self.prompt_cache = None

    def count(self, text):
        return -(-len(text.encode(errors="replace")) // 4)

    def read(self, call):
        """The tokens of its prompt."""
        return sum(map(self.count, texts(call.body)))

    def made(self, name):
        return [call for call in list(self.calls) if kind(call) == name]

    def when(self, name, reply, about=""):
        """Meet such calls with ``reply``, which may be a function of the call."""
        earlier = self.fault

        def fault(call):
            if kind(call) == name and about in prompt(call):
                return reply(call) if callable(reply) else reply
            return earlier(call)

        self.fault = fault

    def authorise(self, call):
        if (given := call.headers["Authorization"]) != f"Bearer {KEY}":
            raise error(401, f"Incorrect API key provided: {given}", "invalid_api_key")

    def respond(self, call):
        parts = join_parts(call.body)
        reply = super().respond(call)
        match reply:
            case Reply(body={"usage": {"prompt_tokens": None} as usage}):
                read = min(self.read(call), self.context or sys.maxsize)
                total = read + usage.get("completion_tokens", 0)
                counted = usage | {"prompt_tokens": read, "total_tokens": total}
                if self.prompt_cache and parts:
                    with self.lock:
                        details = self.prompt_cache.details(call.body, parts)
                    counted["prompt_tokens_details"] = details
                name = self.reports or call.body.get("model")
                return replace(reply, body=reply.body | {"usage": counted, "model": name})
        return reply

    def _dispatch(self, call):
        self.authorise(call)
        model = call.body.get("model")
        if kind(call) == "embed":
            call.body["input"] = texts(call.body)
            check_embedding(list(map(self.count, call.body["input"])))
        elif call.path.endswith("/chat/completions"):
            if self.served is not None and model not in self.served:
                raise error(404, f"The model `{model}` does not exist.", "model_not_found")
            check_chat(call.body, self.read(call), self.own_fields)
        with self.lock:
            headers = self.limits[model].take(self.read(call)) if model in self.limits else {}
        reply = super()._dispatch(call)
        if reply.status == 200 and call.body.get("encoding_format") == "base64":
            for item in reply.body["data"]:
                item["embedding"] = base64.b64encode(array("f", item["embedding"])).decode()
        return replace(reply, headers=headers)

    @route("GET", "/v1/models")
    def listing(self, call):
        served = self.served or ["gpt-4o-mini", "gpt-6-luna"]
        return {"object": "list", "data": [{"id": name} for name in served]}

    @route("POST", "/v1/embeddings")
    def embeddings(self, call):
        data = []
        for index, text in enumerate(call.body["input"]):
            vector = [0.02] * 256
            for word in words(text):
                vector[zlib.crc32(word.encode()) % 256] += 1
            data.append({"object": "embedding", "index": index, "embedding": vector})
        return {"object": "list", "data": data, "usage": {"prompt_tokens": None}}

    @route("POST", "/v1/chat/completions")
    def chat(self, call):
        text = prompt(call)
        match kind(call):
            case "check":
                return completion("OK")
            case "answer":
                return completion(self.answer(text.rpartition("\nQuestion: ")[2]) or "No idea")
            case "judge":
                case = (tag(text, name) for name in ("question", "gold_answer", "generated_answer"))
                label = "CORRECT" if self.verdict(*case) else "WRONG"
                return completion(json.dumps({"reason": "As compared.", "label": label}))
            case "relevance":
                gold, lines = (
                    words(tag(text, "gold_answer")),
                    tag(text, "memories").strip().split("\n"),
                )
                numbers = [n for n, line in enumerate(lines, 1) if gold & words(line)]
                return completion(json.dumps({"relevant": numbers}))
        return self._tool_call(call) if call.body.get("tools") else self._extraction(text)

    def _extraction(self, text):
        if "<session>" in text:
            found = {"content": "\n".join(TURN.findall(text)), "hints": ["What happened?"]}
        elif "## New Messages" in text:
            new = text.rpartition("## New Messages")[2]
            found = {"memory": [{"text": turn} for turn in TURN.findall(new)]}
        elif "Input:\n" in text:
            found = {"facts": TURN.findall(text.rpartition("Input:\n")[2])}
        else:  # mem0ai 1.x asks what to do with the facts, which it lists last.
            facts = ast.literal_eval(re.findall(r"```\s*(\[.*?\])\s*```", text, re.S)[-1])
            found = {"memory": [{"id": "0", "text": fact, "event": "ADD"} for fact in facts]}
        return completion(json.dumps(found))

    def _tool_call(self, call):
        offered = {tool["function"]["name"] for tool in call.body["tools"]}
        said = str(call.body["messages"][-1]["content"])
        if "Memory" in offered:
            calls = [("Memory", {"content": turn}) for turn in TURN.findall(said)]
        elif "extract_entities" in offered:
            names = sorted(set(re.findall(r"\b(?:Odile|Bram|Ines|Tobias)\b", said)))
            calls = [
                (
                    "extract_entities",
                    {"entities": [{"entity": n, "entity_type": "person"} for n in names]},
                )
            ]
        elif "establish_relationships" in offered:
            speakers = re.findall(r"\d\) (\w+):", said)
            links = [
                {"source": s, "relationship": "talks_about", "destination": "life"}
                for s in speakers
            ]
            calls = [("establish_relationships", {"entities": links})]
        else:
            calls = []
        return completion(
            None, "tool_calls", [(n, json.dumps(arguments)) for n, arguments in calls]
        )
