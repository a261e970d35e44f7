"""The fingerprint of a backend's code."""

import ast
import gc
import importlib
import sys
from importlib.metadata import version

import pytest

from pytest_locomo._workers import code
from pytest_locomo._workers.code import CodeWatcher
from pytest_locomo._workers.messages import Code

FILES = {
    "shop/__init__.py": "",
    "shop/memory.py": "import json\nfrom . import shelf\nclass Memory:\n def search(self):\n"
    "  import numpy\n  from .late.deep import thing\n  import not_installed",
    "shop/shelf.py": "from pytest_locomo import Backend\nfrom shop import memory",
    "shop/late/deep.py": "thing = 1 / 0",
    "shop/unused.py": "",
}


@pytest.fixture
def watcher(tmp_path, monkeypatch):
    for name, source in FILES.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    yield lambda: CodeWatcher(importlib.import_module("shop.memory").Memory)
    for name in [name for name in sys.modules if name.partition(".")[0] == "shop"]:
        del sys.modules[name]


def test_it_follows_imports_without_running_them(watcher):
    code = watcher().fingerprint()
    assert code.modules.keys() == {"shop", "shop.memory", "shop.shelf", "shop.late.deep"}
    assert code.packages == {"numpy": version("numpy")}


def test_a_stored_package_is_looked_up_even_if_this_process_did_not_see_it_load(watcher):
    code = watcher().fingerprint(Code(packages={"pydantic": "0.1", "uninstalled": "1"}))
    assert code.packages == {name: version(name) for name in ("numpy", "pydantic")}


def test_line_ends_are_no_change(watcher, tmp_path):
    before = watcher().fingerprint()
    (tmp_path / "shop/shelf.py").write_text(FILES["shop/shelf.py"], newline="\r\n")
    assert watcher().fingerprint() == before
    (tmp_path / "shop/late/deep.py").write_text("thing = 2")
    assert watcher().fingerprint() != before


def test_a_module_loaded_by_a_computed_name_is_noticed_once(watcher):
    own = watcher()
    own.fingerprint()
    importlib.import_module("shop.unused")
    assert "shop.unused" in own.new_code().modules
    assert own.new_code() is None


def test_imports_are_read_while_a_finaliser_parses_too(monkeypatch):
    """As asyncio's does, when it logs the traceback of a forgotten future."""

    class Cycle:
        def __init__(self):
            self.me = self

        def __del__(self):
            parse("1 + 1")

    def parse_with_garbage_about(source):
        monkeypatch.undo()
        gc.collect(0)
        Cycle()
        return parse(b"x\n" * 5000 + source)  # A collection starts among these lines.

    parse = ast.parse
    monkeypatch.setattr(ast, "parse", parse_with_garbage_about)
    assert "gc" in set(code._imports(__name__))
