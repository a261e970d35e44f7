"""Waiting for the extraction that Hindsight does in the background."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._documents import ExtractionFailed, model_was_limited
from .._service import wait_until


@dataclass
class Operation:
    request: Callable[..., Any]
    routes: Any
    bank: str
    id: str
    fault: str = ""
    """Why the server's last try failed. An operation stays pending while it tries again."""
    _polled: bool = False
    _completed: bool = False

    def is_complete(self) -> bool:
        if self._completed:
            return True
        state = self.request(self.routes.get_operation_status, self.bank, self.id)
        messages = (part.error_message for part in (*(state.child_operations or ()), state))
        self.fault = next(filter(None, messages), "").partition("\n")[0]  # A traceback follows.
        if state.status == "failed":
            # What had failed before the first poll is an earlier run's, whose cause may be mended.
            if self._polled and not model_was_limited("Hindsight", self.fault):
                raise RuntimeError("Hindsight's extraction failed")
            self.request(self.routes.retry_operation, self.bank, self.id)
        elif state.status == "completed":
            if failed := (state.result_metadata or {}).get("extraction_errors_count"):
                raise ExtractionFailed(f"Hindsight failed to extract from {failed} chunks")
            self._completed = True
        elif state.status not in ("pending", "processing"):
            raise ExtractionFailed(f"Hindsight's extraction ended as {state.status}")
        self._polled = True
        return self._completed


def await_operations(operations: Sequence[Operation], seconds: float) -> None:
    def finished() -> bool:
        return sum(operation.is_complete() for operation in operations) == len(operations)

    try:
        wait_until(finished, seconds, "Hindsight's extraction")
    except RuntimeError as error:
        if faults := [operation.fault for operation in operations if operation.fault]:
            error.args = (f"{error}. The server said: {faults[0]}",)
        raise
