"""Hindsight's server, as version 1.2.0 behaved. Each turn becomes a fact, found by its words."""

import json
import uuid
from datetime import datetime

from .server import Server, best, new_id, require, route

BANK = "/v1/default/banks/([^/]+)"


class Hindsight(Server):
    def __init__(self):
        super().__init__()
        self.banks = {}
        self.extracts = lambda turn: True
        self.model = lambda: None  # Or what it returns is the error that ends an extraction.
        self.slow = False
        self.extractions = 0
        self.extraction_errors = 0
        self.failed_consolidation = 0

    def stored(self):
        return [fact["text"] for bank in self.banks.values() for fact in bank["facts"]]

    def recalls(self):
        return [call.body for call in self.calls if call.path.endswith("/recall")]

    def authorise(self, call):
        if call.path != "/version":
            super().authorise(call)

    @route("GET", "/version")
    def version(self, call):
        features = "observations mcp worker bank_config_api bank_llm_health file_upload_api"
        features += " document_export_api document_import_api audit_log llm_trace"
        features += " store_document_text"
        return {"api_version": "1.2.0", "features": dict.fromkeys(features.split(), True)}

    @route("GET", "/v1/default/banks")
    def listing(self, call):
        return {"banks": [], "total": len(self.banks), "limit": 1, "offset": 0}

    @route("PUT", BANK)
    def create(self, call, name):
        bank = {"facts": [], "documents": {}, "operations": {}, "unconsolidated": 2}
        self.banks.setdefault(name, bank)["observes"] = call.body.get("enable_observations", True)
        disposition = {"skepticism": 3, "literalism": 3, "empathy": 3}
        return {"bank_id": name, "name": name, "disposition": disposition, "mission": ""}

    @route("DELETE", BANK)
    def delete(self, call, name):
        self.banks.pop(name, None)
        return {"success": True}

    @route("POST", f"{BANK}/memories")
    def retain(self, call, name):
        items, key = call.body["items"], str(uuid.UUID(call.body.get("operation_id") or new_id()))
        require(len({item["document_id"] for item in items}) == len(items))
        require(all(datetime.fromisoformat(item["timestamp"]).tzinfo for item in items))
        self._bank(name)["operations"].setdefault(key, {"items": items, "status": "queued"})
        return {"success": True, "bank_id": name, "items_count": len(items), "async": True}

    @route("GET", f"{BANK}/operations/(.+)")
    def operation(self, call, name, key):
        bank = self._bank(name)
        operation = bank["operations"].get(key, {"status": "not_found"})
        if operation["status"] == "queued":
            operation["status"] = "pending"
        elif operation["status"] == "pending":
            self._work(bank, operation)
        child = {"operation_id": new_id(), "status": operation["status"]}
        child["error_message"] = operation.get("error")
        return {
            "operation_id": key,
            "status": operation["status"],
            "result_metadata": {"extraction_errors_count": self.extraction_errors},
            "child_operations": [child],
        }

    @route("POST", f"{BANK}/operations/(.+)/retry")
    def retry(self, call, name, key):
        operation = self._bank(name)["operations"][key]
        require(operation["status"] == "failed", 409, "cannot be retried")
        operation |= {"status": "queued", "error": None}
        return {"success": True, "message": "queued for retry", "operation_id": key}

    @route("GET", f"{BANK}/documents")
    def documents(self, call, name):
        documents = list(self._bank(name)["documents"].values())[::-1]
        start, size = int(call.query.get("offset", 0)), int(call.query.get("limit", 100))
        items = documents[start : start + size]
        return {"items": items, "total": len(documents), "limit": size, "offset": start}

    @route("GET", f"{BANK}/stats")
    def stats(self, call, name):
        bank = self._bank(name)
        if call.query.get("refresh") == "true" and bank["observes"]:  # Or they come from a cache.
            bank["unconsolidated"] = max(bank["unconsolidated"] - 1, 0)
        counts = "total_nodes total_links total_documents pending_operations failed_operations"
        tables = "nodes_by_fact_type links_by_link_type links_by_fact_type links_breakdown"
        return {
            **dict.fromkeys(counts.split(), 0),
            **{table: {} for table in tables.split()},
            "bank_id": name,
            "pending_consolidation": bank["unconsolidated"],
            "failed_consolidation": self.failed_consolidation,
        }

    @route("POST", f"{BANK}/memories/recall")
    def recall(self, call, name):
        bank = self._bank(name)
        facts = best(bank["facts"], call.body["query"], lambda fact: fact["text"], 300)
        chunks = {
            key: {"id": key, "text": bank["documents"][key]["text"], "chunk_index": 0}
            for key in {fact["chunk_id"] for fact in facts}
        }
        return {"results": facts, "chunks": chunks if call.body["include"].get("chunks") else None}

    def _bank(self, name):
        require(name in self.banks, 404, f"Bank '{name}' not found")
        return self.banks[name]

    def _work(self, bank, operation):
        if error := self.model():
            operation["error"] = f"RuntimeError: {error}\n\nTraceback:\n  File ..."
        if not self.slow:
            operation["status"] = "failed" if error else "completed"
            for item in () if error else operation["items"]:
                self._extract(bank, item)

    def _extract(self, bank, item):
        self.extractions += 1
        key = item["document_id"]
        origin = {"document_id": key, "chunk_id": key, "mentioned_at": item["timestamp"]}
        facts = [
            origin | {"id": new_id(), "text": text}
            for turn in filter(self.extracts, json.loads(item["content"]))
            for text in _pieces(turn)
        ]
        bank["facts"] = [fact for fact in bank["facts"] if fact["document_id"] != key] + facts
        bank["documents"][key] = {
            "id": key,
            "text": item["content"],
            "memory_unit_count": len(facts),
            "retain_params": {"event_date": item["timestamp"]},
        }


def _pieces(turn):
    """A turn that is too long as JSON is cut, and its second half has no speaker."""
    text = " ".join(turn.values())
    fits = len(json.dumps(turn, ensure_ascii=False)) <= 3000
    return [text] if fits else [text[: len(text) // 2], text[len(text) // 2 :]]
