"""Each private name of another package that we rely on. A failure here says which one moved."""

import inspect
import subprocess
import sys
from types import ModuleType

import execnet
import pytest
from xdist.scheduler import LoadGroupScheduling

from pytest_locomo._hooks import private_apis


def test_pytest_evaluates_skip_marks(pytester):
    source = "import pytest\n@pytest.mark.skipif('1', reason='')\ndef test_a(): ...\n"
    source += "@pytest.mark.xfail(run=False)\ndef test_b(): ...\n"
    source += "@pytest.mark.xfail\ndef test_c(): ...\n"
    items = pytester.getitems(source)
    assert list(map(private_apis.will_be_skipped, items)) == [True, True, False]


def test_pytest_marks_fixtures():
    module = ModuleType("conftest")
    module.plain, module.other = len, pytest.fixture(name="renamed")(lambda: None)
    found = [private_apis.defines_fixture(module, name) for name in ("plain", "other", "renamed")]
    assert found == [False, False, True]


def test_json_report_and_junit_take_our_additions(project):
    project.write(
        "conftest.py",
        "from pytest_locomo._hooks.private_apis import *\n"
        "def pytest_runtest_logreport(report): assert json_report_stages(report)\n"
        "def pytest_sessionstart(session): add_junit_property(session.config, 'ours', 1)",
    )
    project.write("test_one.py", "def test_one(): pass")
    assert project.pytester.runpytest("--json-report", "--junitxml=junit.xml").ret == 0
    assert 'name="ours"' in (project.path / "junit.xml").read_text()


def test_xdist_groups_by_scope():
    assert "self._split_scope(" in inspect.getsource(LoadGroupScheduling.schedule)


def test_execnet_sends_through_its_gateway():
    assert "self.gateway._send(" in inspect.getsource(execnet.Channel.send)


def test_python_calls_back_before_it_joins_an_executor():
    script = (
        "import os, time, concurrent.futures as futures\n"
        "futures.ThreadPoolExecutor().submit(time.sleep, 99)\n"
        "from pytest_locomo._private_apis import before_threads_are_joined\n"
        "before_threads_are_joined(lambda: os._exit(7))"
    )
    assert subprocess.run([sys.executable, "-c", script], timeout=30).returncode == 7
