"""Under xdist: a link to each worker, and one worker for each conversation."""

import pickle
from dataclasses import replace
from functools import cache
from typing import Any

import pytest

from .._run.engine import Engine
from .._workers.link import Link
from .._workers.messages import WorkerConfig
from .._workers.threads import wait_for
from .private_apis import grouping_scheduler


class Distribution:
    def __init__(self, engine: Engine, worker_config: WorkerConfig) -> None:
        self._engine = engine
        self._worker_config = worker_config

    def pytest_configure_node(self, node: Any) -> None:
        shares_folder = bool(node.gateway.spec.popen and not node.gateway.spec.via)
        directory = self._worker_config.directory if shares_folder else None
        own = replace(self._worker_config, name=node.gateway.id, directory=directory)
        link = Link(channel := node.gateway.newchannel())
        self._engine.add_worker(own.name, link.other_side, shares_folder=shares_folder)
        link.serve(self._engine)
        node.workerinput["locomo"] = {"channel": channel, "config": pickle.dumps(own)}

    @pytest.hookimpl(tryfirst=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> object:
        """Group tests by conversation, whatever --dist says, or one would be ingested twice."""
        # Asked for late, since the run only hears of the selection once a worker has collected.
        selected = cache(lambda: wait_for(self._engine.selection()))

        def share_of(nodeid: str) -> str | None:
            share = selected().shares.get(selected().tests.get(nodeid, ""))
            return None if share is None else f"locomo{share}"

        return grouping_scheduler(config, log, share_of)
