"""docs/improving.md on the real LoCoMo, where its figures come from."""

import re
import shlex

import pytest

from harness import ROOT

PAGE = (ROOT / "docs/improving.md").read_text("utf-8")


@pytest.mark.slow
def test_the_tutorial_gives_the_figures_that_it_shows(project, real):
    results = []
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", PAGE, re.M | re.S):
        if named := re.match(r"# (\S+)\n", code):
            project.write(named[1], code)
        elif language == "sh":
            for program, *arguments in map(shlex.split, code.splitlines()):
                run = project.cli if program == "locomo" else project.pytester.runpytest_inprocess
                results.append(run(*arguments))
                assert results[-1].ret == 0, arguments

    said = " ".join(map(project.said, results))
    for quoted in re.findall(r"^```text\n(.*?)^```", PAGE, re.M | re.S):
        assert " ".join(quoted.split()) in said
    rows = re.findall(r"^\| `(\w+)` \| \w+ \| (.*) \|$", PAGE, re.M)
    assert len(rows) == 6
    for run, figures in rows:
        report = project.report(run)
        overall, size = report["overall"], report["measures"]["context_characters"]["mean"]
        assert figures == f"{overall['recall']:.1%} | {overall['coverage']:.1%} | {size:,.0f}"
