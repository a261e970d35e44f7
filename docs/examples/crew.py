"""CrewAI's memory with an embedder and no language model: --locomo-backend=crew:Crew."""

import os
from datetime import datetime

from pytest_locomo import Backend, Memory


class Crew(Backend):
    persistent = incremental = True

    def start(self):
        os.environ.update(CREWAI_DISABLE_TELEMETRY="true", CREWAI_DISABLE_VERSION_CHECK="true")
        os.environ["CREWAI_TRACING_ENABLED"] = "false"  # Or each write waits 5 s for a trace.
        import crewai

        self.model = os.environ.get("EMBEDDING_MODEL", "text-embedding-3-small")
        self.memory = crewai.Memory(
            storage=str(self.workspace.directory / "crewai"),
            embedder=self.embed,
            consolidation_threshold=1.0,
            llm=object(),  # It would ask one to merge a text that is said twice.
        )
        return {"embedding_model": self.model}

    def embed(self, texts):
        reply = self.workspace.openai().embeddings.create(model=self.model, input=texts)
        return [item.embedding for item in reply.data]

    def ingest(self, namespace, conversation):
        for session in conversation.sessions:
            for turn in session.turns:
                about = {"time": session.time.isoformat(), "turn": turn.id}
                self.memory.remember(str(turn), f"/{namespace}", [], about, importance=0.5)

    def search(self, namespace, query, limit):
        matches = self.memory.recall(query, f"/{namespace}", limit=limit, depth="shallow")
        return [
            Memory(r.content, datetime.fromisoformat(r.metadata["time"]), [r.metadata["turn"]])
            for r in (match.record for match in matches)
        ]

    def forget(self, namespace):
        self.memory.forget(f"/{namespace}")

    def close(self):
        self.memory.close()
