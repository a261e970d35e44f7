"""From a sweep's flags to its cells."""

import os
import re
import signal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_locomo import Backend, SetupError
from pytest_locomo._sweep import child
from pytest_locomo._sweep.grid import Cell, Grid

CHUNKED, PLAIN, OPEN = (f"{__name__}:{name}" for name in ("Chunked", "Plain", "Open"))


class Plain(Backend):
    def ingest(self, namespace, conversation): ...

    def search(self, namespace, query, limit): ...


class Chunked(Plain):
    def __init__(self, chunk_size=1, api_key=""): ...


class Open(Plain):
    def __init__(self, **options): ...


def grid(flags, name="s"):
    return Grid.parse(name, flags.replace("@", "--locomo-").split(), 1, Path("reports"))


def test_an_option_is_an_axis_only_for_the_backends_that_have_it():
    made = grid(
        f"@backend {CHUNKED} -k temporal @backend={PLAIN} @top-k=5 @top-k 9 @top-k=5 @model=m -n 2 "
        "@option chunk-size=1 @option=chunk_size=2 @fail-under=0.1 @fail-under=f1=0.1 --repeats 2"
    )
    systems = [f"{CHUNKED} chunk_size={size} k={k}" for size in (1, 2) for k in (5, 9)]
    assert [cell.system for cell in made.cells] == [*systems, f"{PLAIN} k=5", f"{PLAIN} k=9"] * 2
    assert len({cell.run_name("s") for cell in made.cells}) == 12
    assert made.cells[-1].flags == [
        f"--locomo-backend={PLAIN}",
        "--locomo-model=m",
        "--locomo-top-k=9",
    ]
    assert made.shared_flags[:4] == ["-k", "temporal", "-n", "2"]


def test_an_option_that_none_names_goes_to_those_that_take_any():
    made = grid(f"@backend={CHUNKED} @backend={OPEN} @option=chunk_size=1 @option=other=2")
    assert [cell.options for cell in made.cells] == [{"chunk_size": "1"}, {"other": "2"}]


def test_a_cell_keeps_its_run_when_the_grid_grows_or_a_key_changes():
    small = grid(f"@backend={CHUNKED} @top-k=5 @option=api_key=first-secret-value")
    large = grid(f"@backend={CHUNKED} @top-k=5 @top-k=9 @option=api_key=other --repeats=3")
    assert small.cells[0].run_name("s") == large.cells[0].run_name("s")


def test_repeats_share_no_cache_whatever_the_flags_say():
    made = grid(f"@backend={PLAIN} --repeats=2 -o cache_dir=mine")
    first, second = (made.arguments(cell)[-1] for cell in made.cells)
    assert (first[-7:], second[-7:]) == ("cache-1", "cache-2")
    without = grid(f"@backend={PLAIN} --repeats=2 -p no:cacheprovider")
    assert "cache_dir" not in " ".join(without.arguments(without.cells[1]))


@given(st.sets(st.text("aA.-/ é", min_size=1, max_size=120), min_size=2, max_size=2))
def test_different_settings_get_different_folders(values):
    names = [Cell("b", dict.fromkeys("wxyz", v), None, None, 12).run_name("s" * 40) for v in values]
    assert len({name.lower() for name in names}) == 2
    assert all(re.fullmatch(r"\w[\w.+-]{0,99}", name) for name in names)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("@option=chunk_sise=1", "Did you mean 'chunk_size'"),
        ("@option=api_key=a @option=api_key=b", "differ only in a secret"),
        ("@judge=strict @judge lenient", "only the last would count"),
        ("@run=x", "Leave out --locomo-run"),
        ("@top-k=5,10", "Repeat the flag"),
        ("--repeats=0", "Give 1 or more"),
        ("--repeats=many", "invalid int"),
        ("--repeats=1000000000", "at most 500 runs"),
        ("@top-k", "expected one argument"),
    ],
)
def test_what_cannot_be_meant_is_refused(flags, message):
    with pytest.raises(SetupError, match=message):
        grid(f"@backend={CHUNKED} {flags}")


def test_a_sweep_needs_a_backend_and_a_name_that_fits_a_folder():
    with pytest.raises(SetupError, match="needs --locomo-backend"):
        grid("@top-k=5")
    with pytest.raises(SetupError, match="becomes a folder's"):
        grid(f"@backend={PLAIN}", name="../up")


def test_the_context_is_an_axis():
    cells = grid(f"@backend={PLAIN} @max-context=500 @max-context=0").cells
    assert [cell.flags[-1] for cell in cells] == [f"--locomo-max-context={n}" for n in (500, 0)]
    assert len({(cell.system, cell.run_name("s")) for cell in cells}) == 2


def test_on_windows_a_child_is_interrupted_and_not_killed(monkeypatch):
    handled, (reading, writing) = [], os.pipe()
    os.close(writing)
    before = signal.signal(signal.SIGTERM, lambda *_: handled.append(True))
    with monkeypatch.context() as windows:
        windows.setattr("sys.platform", "win32")
        windows.delattr("os.kill")
        try:
            child.end_with_the_sweep(reading)
        finally:
            signal.signal(signal.SIGTERM, before)
            os.close(reading)
    assert handled
