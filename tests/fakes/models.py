"""An OpenAI-compatible server that answers, judges, embeds and extracts by rule."""

import ast
import json
import re
import zlib

from pytest_locomo._inputs.locate import load_dataset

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
        "model": "fake",
        "choices": [{"index": 0, "finish_reason": finish, "message": message}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def says(content, finish="stop", tools=()):
    return Reply(200, completion(content, finish, tools))


def error(status, message, code=None, **headers):
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Reply(status, {"error": {"message": message, "code": code}}, named)


class Models(Server):
    def __init__(self):
        super().__init__()
        self.answer = GOLD.get
        self.verdict = lambda question, gold, answer: gold == answer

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

    @route("GET", "/v1/models")
    def listing(self, call):
        return {"object": "list", "data": []}

    @route("POST", "/v1/embeddings")
    def embeddings(self, call):
        data = []
        for index, text in enumerate(call.body["input"]):
            vector = [0.02] * 256
            for word in words(text):
                vector[zlib.crc32(word.encode()) % 256] += 1
            data.append({"object": "embedding", "index": index, "embedding": vector})
        return {"object": "list", "data": data, "usage": {"prompt_tokens": 5, "total_tokens": 5}}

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
