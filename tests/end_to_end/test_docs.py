"""The manual's examples. Each page's ``sh`` blocks run in order, in an empty folder.

A block whose first line is a comment with a file's name is saved as that file. A command that ends
in ``# fails`` must. ``shell`` blocks need a network or a server, and are not run.
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from pytest_locomo import _plugin, _registry

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
TEXT = {name: path.read_text("utf-8") for name, path in PAGES.items()}
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.M | re.S)


@pytest.mark.parametrize("page", [name for name, text in TEXT.items() if "```sh\n" in text])
def test_examples_run(project, models, example_server, page):
    if page != "improving.md":  # It starts from the README's backend.
        (project.path / "keywords.py").unlink()
    for language, code in BLOCK.findall(TEXT[page]):
        if named := re.match(r"# ([\w.]+\.\w+)\n", code):
            project.write(named[1], code)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                run = {"pytest": project.pytester.runpytest_inprocess, "locomo": project.cli}
                assert run[program](*arguments).ret == (1 if "# fails" in line else 0), line


def anchors(text):
    headings = re.findall(r"^#+ (.+)", text, re.M)
    return {
        "",
        *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings),
    }


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", TEXT[page]):
        target = PAGES[page].parent / (file or page)
        assert target.exists(), file
        assert anchor in anchors(TEXT.get(target.name, "")), file


def test_the_readme_leads_to_every_page():
    index = TEXT["README.md"] + TEXT["backends.md"]
    assert [page for page in PAGES if f"/{page}" not in index] == ["README.md"]


def test_every_flag_and_option_is_documented():
    for name, _, _ in _plugin.STARTING + _plugin.TWINNED:
        assert f"--locomo-{name}" in TEXT["options.md"]
    for backend in _registry.installed():
        [page] = re.findall(rf"\[`{backend}`\]\((?:backends/)?([^)#]+)", TEXT["backends.md"])
        for option in _registry.parameters(_registry.find(backend)):
            assert f"`{option}`" in TEXT[page]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint on PATH")
def test_the_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", ROOT / "docs/examples/locomo.yml"]).returncode == 0
