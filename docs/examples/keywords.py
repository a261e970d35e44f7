from pytest_locomo import Backend, Memory


class Keywords(Backend):
    def __init__(self):
        self.stores = {}

    def ingest(self, namespace, conversation):
        self.stores[namespace] = [
            Memory(str(turn), session.time, sources=[turn.id])
            for session in conversation.sessions
            for turn in session.turns
        ]

    def search(self, namespace, query, limit):
        asked = set(query.lower().split())
        return sorted(self.stores[namespace], key=lambda m: -len(asked & set(m.text.lower().split())))[:limit]
