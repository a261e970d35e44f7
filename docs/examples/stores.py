"""The frameworks' local stores, for --locomo-option store=stores:NAME or service=stores:NAME."""


def langgraph_memory(folder, embed):
    from langgraph.store.memory import InMemoryStore

    return InMemoryStore(index={"embed": embed, "dims": len(embed(["probe"])[0])})


def langgraph_sqlite(folder, embed):
    """It needs langgraph-checkpoint-sqlite, and a Python that loads SQLite's extensions."""
    from langgraph.store.sqlite import SqliteStore

    index = {"embed": embed, "dims": len(embed(["probe"])[0])}
    return SqliteStore.from_conn_string(str(folder / "store.sqlite"), index=index)


def adk_memory(folder):
    from google.adk.memory import InMemoryMemoryService

    return InMemoryMemoryService()


def adk_sqlite(folder):
    from google.adk.memory import SqliteMemoryService

    return SqliteMemoryService(folder / "memory.sqlite")
