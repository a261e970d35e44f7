"""A backend's exception reads like any other test's."""

import xml.etree.ElementTree as ET

import pytest

FAULTY = """
 def {method}(self, *arguments):
  shelf = 'third ' + 'shelf'
  __import__('logging').getLogger('mine').warning('looking on the %s', shelf)
  self.look()
 def look(self):
  drawer = 6 * 7
  raise LookupError('no such drawer')"""


def faulty(project, method="search", prefix=""):
    return project.backend(FAULTY.format(method=method).replace(" def", f" {prefix}def", 1))


@pytest.mark.parametrize(
    ("method", "prefix", "flags"),
    [("search", "", []), ("search", "", ["-n2"]), ("ingest", "async ", []), ("start", "", [])],
)
def test_the_traceback_and_the_logs_are_shown_once(project, method, prefix, flags):
    result = project.offline("-k", "temporal", *flags, backend=faulty(project, method, prefix))
    assert result.ret != 0
    for text in ("raise LookupError('no such drawer')", "looking on the third shelf"):
        assert result.stdout.str().count(text) == 1
    assert "host.py" not in result.stdout.str()


@pytest.mark.parametrize(
    ("flag", "shown", "hidden"),
    [
        ("--tb=no", "LookupError", "self.look()"),
        ("--tb=short", "in look", "drawer = 6 * 7"),
        ("--tb=native", "most recent call last", "drawer = 6 * 7"),
        ("--tb=long", "drawer = 6 * 7", "= 42"),
        ("--showlocals", "= 42", "host.py"),
    ],
)
def test_the_traceback_follows_pytests_flags(project, flag, shown, hidden):
    output = project.offline("-k", "q000", flag, backend=faulty(project)).stdout.str()
    assert shown in output
    assert hidden not in output


@pytest.mark.parametrize("method", ["search", "ingest", "__init__"])
def test_pdb_stops_in_the_backends_frame(project, method):
    project.write(
        "debugger.py",
        "import pdb\nclass Looker(pdb.Pdb):\n"
        " def interaction(self, frame, traceback):\n"
        "  traceback = getattr(traceback, '__traceback__', traceback)\n"
        "  while traceback.tb_next: traceback = traceback.tb_next\n"
        "  print('drawer is', traceback.tb_frame.f_locals['drawer'])",
    )
    project.pytester.syspathinsert()
    flags = ("-k", "sample-1 and q000", "--pdb", "--pdbcls=debugger:Looker")
    project.offline(*flags, backend=faulty(project, method)).stdout.fnmatch_lines(["*drawer is 42"])


def test_each_failing_test_gets_the_logs_of_its_own_search(project):
    backend = project.backend(
        "\n def search(self, ns, q, n):"
        "\n  __import__('logging').getLogger('mine').info('asked: %s', q); return []"
    )
    project.write(
        "printer.py",
        "def pytest_runtest_logreport(report):\n"
        "    if report.failed: print('\\n', report.nodeid, dict(report.sections))",
    )
    project.pytester.syspathinsert()
    flags = ("-k", "sample-1 and temporal", "--log-level=INFO", "-p", "printer")
    result = project.offline(*flags, backend=backend)
    result.stdout.fnmatch_lines(["*temporal-q000*Captured log backend*asked: When did Ines sign*"])


def test_junit_has_the_traceback(project):
    project.offline("-k", "q000", "--junitxml=junit.xml", backend=faulty(project))
    assert "self.look()" in ET.parse(project.path / "junit.xml").find(".//error").text
