"""The model behind the real Hindsight and Cognee servers of .ci/servers. It extracts by rule.

``python -m fakes.stand_in`` prints its address and key, and serves until it is ended.
"""

import json
import re
import threading

from .models import Models, kind, says
from .server import KEY

SAID = re.compile(r"^(\w+): (.+)$", re.M)
# How the servers quote their model's refusals.
RATE_LIMIT = "RateLimitError: Rate limit reached on tokens per min (TPM). Please try again in 1s."
USED_UP = "RateLimitError: You exceeded your current quota, please check your plan and billing."
NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+")


class StandIn(Models):
    def __init__(self):
        super().__init__()
        self.fault = self._extract

    def _extract(self, call):
        if "messages" not in call.body:
            return None
        said = str(call.body["messages"][-1]["content"])
        schema = call.body.get("response_format", {}).get("json_schema", {}).get("name")
        if "\nEvent Date: " in said:
            found = _facts(json.loads(said.partition("\nContent:\n")[2]))
        elif "### Existing observations" in said:
            found = _observations(re.findall(r"^\[(F\d+)\] (.+) \(", said, re.M))
        elif schema == "KnowledgeGraph":
            found = _graph(SAID.findall(said))
        elif schema == "ReviewResponse":
            found = {"reviewed": re.findall(r"^Subject \[(\w+)\]", said, re.M), "conflicts": []}
        elif kind(call) == "extract":  # Each server first checks that the model replies.
            return says("OK")
        else:
            return None
        return says(json.dumps(found))


def _facts(turns):
    """For Hindsight, a fact for each turn."""
    blank = dict.fromkeys(("when", "where", "who", "why"), "N/A") | {"fact_type": "world"}
    return {
        "facts": [
            blank | {"what": f"{turn['speaker']}: {turn['text']}", "entities": [turn["speaker"]]}
            for turn in turns
        ]
    }


def _observations(facts):
    """For Hindsight's consolidation, an observation for each fact."""
    lasting = {"about": "a speaker", "kind": "lasting", "existing": [], "adds": "yes"}
    return {"facts": [lasting | {"fact_id": key, "new": [f"Noted: {text}"]} for key, text in facts]}


def _graph(lines):
    """For Cognee, an edge from each speaker to each name that they use."""
    pairs = sorted({(speaker, name) for speaker, text in lines for name in NAME.findall(text)})
    names = sorted({speaker for speaker, _ in lines} | {name for _, name in pairs})
    nodes = [{"id": n, "name": n, "type": "Name", "description": f"Called {n}"} for n in names]
    edges = [
        {"source_node_id": speaker, "target_node_id": name, "relationship_name": "mentions"}
        for speaker, name in pairs
    ]
    return {"nodes": nodes, "edges": edges}


if __name__ == "__main__":
    with StandIn() as server:
        print(f"{server.url}/v1", KEY, flush=True)
        threading.Event().wait()
