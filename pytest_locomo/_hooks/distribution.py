"""Under xdist: a line to each worker, and one worker for each conversation."""

import pickle
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pytest
from xdist.scheduler import LoadGroupScheduling

from .._run.engine import Engine
from .._workers.config import WorkerConfig
from .._workers.link import Link


class _ByConversation(LoadGroupScheduling):  # type: ignore[misc]
    def __init__(self, config: pytest.Config, log: Any, run: Engine) -> None:
        super().__init__(config, log)
        self._run = run

    def add_node_collection(
        self, node: Any, collection: Sequence[str], group_names: Sequence[str | None] | None = None
    ) -> None:
        conversations, shares = self._run.selection.tests, self._run.shares
        groups = [
            f"locomo{shares[conversations[test]]}" if test in conversations else group
            for test, group in zip(collection, group_names or [None] * len(collection), strict=True)
        ]
        super().add_node_collection(node, collection, groups)


class Distribution:
    def __init__(self, run: Engine, briefing: WorkerConfig) -> None:
        self._run = run
        self._briefing = briefing

    def pytest_configure_node(self, node: Any) -> None:
        shares_folder = bool(node.gateway.spec.popen and not node.gateway.spec.via)
        briefing = self._briefing if shares_folder else replace(self._briefing, directory=None)
        link = Link(channel := node.gateway.newchannel())
        link.serve(self._run.desk(link, shares_folder=shares_folder))
        node.workerinput["locomo"] = {"channel": channel, "briefing": pickle.dumps(briefing)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> _ByConversation:
        """Whatever --dist says: any other split would ingest a conversation twice."""
        return _ByConversation(config, log, self._run)
