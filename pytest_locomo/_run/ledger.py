"""What a run keeps on record beside its results: the store, the bill and the provenance."""

import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from .._analysis.costs import Meter
from .._errors import SetupError
from .._llm.protocol import Call
from .._model import Question
from .._privacy import ignore_in_git
from .plan import Plan
from .provenance import ProvenanceKeeper, seed
from .store import Store


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._is_new = not plan.folder.exists()
        self.store = Store(plan.folder, create=True)
        try:
            if plan.has_real_chats:
                ignore_in_git(plan.folder)
            settings, planned = plan.settings, plan.provenance
            if settings.reuse and settings.start and not self.store.phases():
                with Store(settings.report_dir / settings.reuse) as source:
                    seed(self.store, source, settings.start, str(planned.reuses))
            self.provenance = ProvenanceKeeper(
                self.store, planned, plan.dataset.benchmark.max_context
            )
        except SetupError:
            self.close()
            raise
        self.meter = Meter(self.store.calls())

    def bill(self, call: Call) -> None:
        self.meter.add(call)
        self.store.add_call(call)

    def begin(self, questions: Sequence[Question], *, has_work: bool) -> None:
        plan, store = self._plan, self.store
        self._is_new = False
        self.provenance.begin()
        store.record(
            arguments=plan.arguments,
            selected=[question.id for question in questions],
            command=plan.commands.finish,
        )
        if has_work or not store.facts.date:
            now = datetime.now(UTC).replace(microsecond=0)
            store.record(date=now, commit=_commit(plan.invocation.folders[-1]))

    def close(self) -> None:
        """A run that never began leaves no folder."""
        self.store.close()
        if self._is_new:
            shutil.rmtree(self._plan.folder, ignore_errors=True)


def _commit(project: Path) -> str | None:
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        found = subprocess.run(command, cwd=project, capture_output=True, text=True, timeout=10)
        return found.stdout.strip() or None
    return None
