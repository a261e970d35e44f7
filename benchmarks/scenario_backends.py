"""Small memory systems, to show what the scenarios measure."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

import numpy as np

from locomo_backends._bm25 import BM25
from pytest_locomo import Backend, Memory

VECTORS = {}
REWRITE = (
    "Rewrite the facts in the user's message as short notes in the third person. "
    "Keep names and numbers. Leave out questions, and do not answer them."
)
EXAMPLE = [
    {"role": "user", "content": "How do I boil an egg? Oh, and I got a kite from Tesmor today."},
    {"role": "assistant", "content": "The user got a kite from Tesmor today."},
]


@cache
def encoder():
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")


def embed(texts):
    if new := [text for text in dict.fromkeys(texts) if text not in VECTORS]:
        VECTORS.update(zip(new, encoder().encode(new, normalize_embeddings=True), strict=True))
    return np.array([VECTORS[text] for text in texts])


class Embeddings(Backend):
    """Single turns, by the cosine of all-MiniLM-L6-v2's vectors."""

    incremental = True

    def __init__(self):
        self.stores = defaultdict(list)

    def ingest(self, namespace, conversation):
        for session in conversation.sessions:
            self.stores[namespace] += (Memory(str(t), session.time, [t.id]) for t in session.turns)
        embed([memory.text for memory in self.stores[namespace]])

    def search(self, namespace, query, limit):
        memories = self.stores[namespace]
        cosines = embed([memory.text for memory in memories]) @ embed([query])[0]
        return [memories[place] for place in np.argsort(-cosines, kind="stable")[:limit]]


class Hybrid(Backend):
    """bm25 and the embeddings, by reciprocal rank fusion of the first 50 of each."""

    incremental = True

    def __init__(self):
        self.parts = BM25(), Embeddings()

    def ingest(self, namespace, conversation):
        for part in self.parts:
            part.ingest(namespace, conversation)

    def search(self, namespace, query, limit):
        scores = Counter()
        for part in self.parts:
            for rank, memory in enumerate(part.search(namespace, query, 50), 1):
                scores[memory] += 1 / (60 + rank)
        return [memory for memory, _ in scores.most_common(limit)]


class Rewriting(BM25):
    """bm25 over a model's notes. To spare a slow model, it rewrites only ana's first sessions."""

    def __init__(self, sessions: int = 5):
        super().__init__()
        self.rewrites = {f"session_{number}" for number in range(1, sessions + 1)}

    def ingest(self, namespace, conversation):
        sessions = [
            replace(each, turns=[self.rewritten(t) for t in each.turns if t.role == "user"])
            if conversation.id == "ana" and each.id in self.rewrites
            else each
            for each in conversation.sessions
        ]
        super().ingest(namespace, replace(conversation, sessions=sessions))

    def rewritten(self, turn):
        asked = {"role": "user", "content": turn.text}
        reply = self.workspace.openai().chat.completions.create(
            model=self.workspace.model,
            messages=[{"role": "system", "content": REWRITE}, *EXAMPLE, asked],
            temperature=0,
            max_tokens=80,
        )
        return replace(turn, text=reply.choices[0].message.content)
