"""Adds the packaged tests to the session, and works out which questions were selected."""

from collections.abc import Callable, Generator, Iterator, Sequence
from pathlib import Path
from types import ModuleType

import pytest

from .._analysis.statistics import stratified_sample
from .._model import Question, marking
from .._run.selection import Selection, group_up, share_out
from .._workers.messages import WorkerConfig
from . import suite
from .outcomes import parameter
from .private_apis import will_be_skipped

NAME = "locomo"


def search_folders(config: pytest.Config) -> list[Path]:
    return list(dict.fromkeys([config.invocation_params.dir, config.rootpath]))


def given_paths(config: pytest.Config) -> list[Path]:
    """The files and folders on the command line, without the names of tests in them."""
    given = config.args if config.args_source is config.ArgsSource.ARGS else []
    return [Path(argument.partition("::")[0]) for argument in given]


class _Root(pytest.Directory):
    """A collector at the rootdir, so that the root conftest.py's fixtures apply."""

    module: ModuleType

    def collect(self) -> Iterator[pytest.Module]:
        path = Path(str(self.module.__file__))
        node = pytest.Module.from_parent(self, path=path, name=NAME, nodeid=NAME)
        node.obj = self.module
        yield node


class PackagedTests:
    """With no paths, collects a packaged module alone. With paths, leaves them to pytest."""

    def __init__(self, config: pytest.Config, module: ModuleType, always: bool = False) -> None:
        """With ``always``, the module is collected beside any paths too."""
        self._module, self._always = module, always
        given = config.args if config.args_source is config.ArgsSource.ARGS else []
        self._ids = [arg for arg in given if arg.startswith(f"{NAME}::")]
        self._paths = [arg for arg in given if arg not in self._ids]

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        given, session.config.args = session.config.args, self._paths
        try:
            return (yield)
        finally:
            session.config.args = given

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session) and (self._always or self._ids or not self._paths):
            root = _Root.from_parent(collector, path=collector.config.rootpath)
            root.module = self._module
            report.result.append(root)
        elif collector.nodeid == NAME and self._ids:
            report.result[:] = self._pasted(report.result)
        return report

    def _pasted(
        self, nodes: Sequence[pytest.Item | pytest.Collector]
    ) -> list[pytest.Item | pytest.Collector]:
        names = {node.nodeid: {node.nodeid, node.nodeid.partition("[")[0]} for node in nodes}
        if strangers := set(self._ids).difference(*names.values()):
            raise pytest.UsageError(
                f"not found: {min(strangers)}. --collect-only -q lists this dataset's tests."
            )
        return [node for node in nodes if not names[node.nodeid].isdisjoint(self._ids)]


class Collection(PackagedTests):
    def __init__(
        self,
        config: pytest.Config,
        worker_config: WorkerConfig,
        select: Callable[[Selection], None],
    ) -> None:
        super().__init__(config, suite)
        self._worker_config = worker_config
        self._select = select
        self._ingestions: dict[str, pytest.Item] = {}
        self._to_ingest: list[Question] = []
        self._sampled = False
        self._unavailable = 0
        for name, meaning in worker_config.markers.items():
            config.addinivalue_line("markers", f"{name}: {meaning}")

    @pytest.hookimpl(tryfirst=True)
    def pytest_pycollect_makeitem(self, obj: object) -> list[pytest.Item] | None:
        return [] if obj is suite.test_ingest and not self._worker_config.ingest_only else None

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        questions = self._worker_config.questions
        if metafunc.function is suite.test_ingest:
            conversations = dict.fromkeys(question.conversation for question in questions.values())
            metafunc.parametrize("conversation", list(conversations))
        chosen_by_user = any(
            "locomo_question" in (mark.args[0] if mark.args else mark.kwargs["argnames"])
            for mark in metafunc.definition.iter_markers("parametrize")
        )
        if "locomo_question" in metafunc.fixturenames and not chosen_by_user:
            metafunc.parametrize("locomo_question", list(questions), indirect=True)

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if question := self._question(item):
            item.add_marker(question.category)
            item.add_marker(self._worker_config.halves[question.conversation])
            # pytest escapes what is not ASCII in a test's id, so -k would miss a Chinese name.
            ids = (question.id, marking(question).source_id)
            item.extra_keyword_matches.update(filter(None, ids))
            item.extra_keyword_matches.update(question.category.replace("_", s) for s in ("-", ""))
        elif getattr(item, "function", None) is suite.test_ingest:
            self._ingestions[parameter(item, "conversation")] = item

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        """After -k and -m, so that a sample is drawn from what they select."""
        own = self._worker_config
        questions = self._questions(items)
        if own.available is not None:
            self._unavailable = sum(q.id not in own.available for q in questions)
            questions = [q for q in questions if q.id in own.available]
        keep = {question.id for question in questions}
        if own.limit and own.limit < len(questions):
            self._sampled = True
            keep = stratified_sample(questions, own.limit, own.seed)
        dropped = {item for item in items if (q := self._question(item)) and q.id not in keep}
        if dropped:
            config.hook.pytest_deselected(items=[item for item in items if item in dropped])
            items[:] = [item for item in items if item not in dropped]
        if own.ingest_only:
            self._to_ingest = self._questions([i for i in items if not will_be_skipped(i)])
            conversations = {question.conversation for question in self._to_ingest}
            items[:] = [item for key, item in self._ingestions.items() if key in conversations]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        config = session.config
        graded = [i for i in session.items if "locomo_result" in getattr(i, "fixturenames", ())]
        running = [item for item in graded if not will_be_skipped(item)]
        questions = self._to_ingest or self._questions(running)
        tests = {item.nodeid: q.conversation for item in running if (q := self._question(item))}
        reruns = config.getoption("lf", False) or config.getoption("stepwise", False)
        workers = getattr(config, "workerinput", {}).get("workercount", 1)
        groups = group_up(questions, self._worker_config.partners, self._worker_config.owners)
        selection = Selection(
            questions=questions,
            tests=tests | {item.nodeid: key for key, item in self._ingestions.items()},
            groups=groups,
            shares=share_out(questions, groups, workers),
            sampled=self._sampled,
            last_failed=bool(reruns) and len(questions) < len(self._worker_config.questions),
            skipped=len(self._questions(graded)) - len(self._questions(running)),
            unavailable=self._unavailable,
            tests_use_backend=any(map(_may_use_backend, running)),
        )
        self._select(selection)

    def _question(self, item: pytest.Item) -> Question | None:
        key = parameter(item, "locomo_question")
        if key and key not in self._worker_config.questions:
            raise pytest.UsageError(f"{item.nodeid}: the dataset has no question {key!r}.")
        return self._worker_config.questions.get(key)

    def _questions(self, items: Sequence[pytest.Item]) -> list[Question]:
        return list({q.id: q for item in items if (q := self._question(item))}.values())


def _may_use_backend(item: pytest.Item) -> bool:
    is_packaged = getattr(item, "function", None) is suite.test_locomo
    return not is_packaged or "locomo_backend" in getattr(item, "fixturenames", ())
