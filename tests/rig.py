"""A run without a pytest session: the real plan, engine and store, and a backend."""

from contextlib import suppress

import pytest

from pytest_locomo import Backend, Memory
from pytest_locomo._errors import RunStopped, StepFailed
from pytest_locomo._run.conclusion import conclude
from pytest_locomo._run.engine import Engine
from pytest_locomo._run.plan import Invocation, Plan
from pytest_locomo._run.selection import Selection, group_up, share_out
from pytest_locomo._run.settings import Settings
from pytest_locomo._workers.host import BackendHost
from pytest_locomo._workers.workspace import RunWorkspace


class Verbatim(Backend):
    """Returns every turn, in order, and notes its calls."""

    top_k = 500
    selective = False

    def __init__(self, stores=None):
        self.stores = {} if stores is None else stores
        self.ingested, self.searched, self.forgotten = [], [], []

    def ingest(self, namespace, conversation):
        self.ingested.append((namespace, conversation.id, [s.id for s in conversation.sessions]))
        for session in conversation.sessions:
            self.store(namespace, session)

    def store(self, namespace, session):
        memories = (Memory(str(turn), session.time, [turn.id]) for turn in session.turns)
        self.stores.setdefault(namespace, []).extend(memories)

    def search(self, namespace, query, limit):
        self.searched.append(query)
        return self.stores.get(namespace, [])[:limit]

    def forget(self, namespace):
        self.forgotten.append(namespace)
        self.stores.pop(namespace, None)


class Rig:
    def __init__(self, folder):
        self.folder = folder
        self.outcome = None

    def plan(self, expressions="", **flags):
        defaults = {"backend": "mine", "run": "r", "report_dir": self.folder, "dataset": "sample"}
        invocation = Invocation(
            arguments=[],
            ini_overrides=[],
            folders=[self.folder],
            overridden=True,
            own_tests=False,
            only_lists=False,
            expressions=expressions,
        )
        return Plan(Settings.parse(defaults | flags), invocation)

    def offline(self, backend, only="", **flags):
        return self.run(backend, only, offline=True, **flags)

    def run(self, backend, only="", /, **flags):
        """The report on the questions with ``only`` in their id. A usage error is raised."""
        plan = self.plan(**flags)
        questions = [q for q in plan.dataset.questions.values() if only in q.id]
        owners = plan.dataset.conversations if plan.dataset.private else ()
        groups = group_up(questions, plan.dataset.partners, owners)
        shares = share_out(questions, groups, 1)
        selection = Selection(questions=questions, groups=groups, shares=shares)
        engine = Engine(plan, None, lambda outcome: None)
        workspace = RunWorkspace(
            plan.folder / "backend",
            lambda: engine.model().result(),
            engine.relay,
        )
        host = BackendHost(workspace)
        engine.add_worker("main", host, shares_folder=True)
        try:
            with suppress(RunStopped):
                engine.select(selection).result(60)
                if backend:
                    host.adopt(backend)
                    engine.attach("main").result(60)
                for question in questions:
                    if plan.settings.ingest_only:
                        with suppress(StepFailed):
                            engine.ingest("main", question.conversation).result(60)
                    else:
                        engine.results("main", question.id).result(60)
                engine.detach("main").result(60)
        finally:
            self.outcome = outcome = engine.finish(interrupted=False)
            host.close()
        if outcome.problem and not (outcome.began and outcome.has_stored_work):
            raise outcome.problem
        return conclude(plan, outcome)


@pytest.fixture
def rig(project, monkeypatch):
    # Finding the packages behind a backend reads every installed one, which takes half a second.
    monkeypatch.setattr("importlib.metadata.packages_distributions", dict)
    return Rig(project.path / "reports")
