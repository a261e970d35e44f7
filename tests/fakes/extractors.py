"""The stand-in model, with replies for Graphiti."""

import json
import math
import re

from .models import Models, completion, kind, prompt
from .server import route, words


def between(text, name):
    return re.search(rf"<{name}>\s*(.*?)\s*</{name}>", text, re.S)[1]


def schema(call):
    return call.body.get("response_format", {}).get("json_schema", {}).get("name")


class Extractors(Models):
    """For Graphiti, each message is one fact that links its speaker to its longest word."""

    gives_logprobs = True

    @route("POST", "/v1/chat/completions")
    def chat(self, call):
        if (name := schema(call)) and kind(call) == "extract":
            return completion(json.dumps(self._fill(name, prompt(call))))
        if '"True"' in prompt(call):
            return self._rank(call)
        return super().chat(call)

    def _fill(self, name, text):
        match name:
            case "ExtractedEntities":
                names = self._ends(text)
                return {"extracted_entities": [{"name": n, "entity_type_id": 0} for n in names]}
            case "ExtractedEdges":
                source, target = self._ends(text)
                ends = {"source_entity_name": source, "target_entity_name": target}
                fact = between(text, "CURRENT.MESSAGE")
                return {"edges": [ends | {"relation_type": "SAID", "fact": fact}]}
        return {
            "NodeResolutions": {"entity_resolutions": []},
            "EdgeDuplicate": {"duplicate_facts": [], "contradicted_facts": []},
            "EdgeTimestamps": {"valid_at": None, "invalid_at": None},
            "SummarizedEntities": {"summaries": []},
        }[name]

    def _ends(self, text):
        speaker, _, said = between(text, "CURRENT.MESSAGE").partition(": ")
        return speaker, max(sorted(words(said) - words(speaker)), key=len, default="nothing")[:40]

    def _rank(self, call):
        text, reply = prompt(call), completion("True")
        if self.gives_logprobs and call.body.get("logprobs"):
            asked = "<QUERY>" in text
            shared = (
                words(between(text, "QUERY")) & words(between(text, "PASSAGE")) if asked else ()
            )
            token = {"token": "True", "logprob": math.log(1 - 1 / (2 + len(shared)))}
            reply["choices"][0]["logprobs"] = {"content": [token | {"top_logprobs": [token]}]}
        return reply
