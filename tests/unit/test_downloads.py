"""The pinned downloads, from a server on loopback."""

import hashlib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from fakes.server import DROP, Reply, Server
from pytest_locomo import SetupError
from pytest_locomo._benchmarks import registry
from pytest_locomo._benchmarks.registry import read_dataset

SAMPLES = Path(__file__).parents[1] / "samples"
LONGMEMEVAL = (SAMPLES / "longmemeval.json").read_bytes().decode()


def serve(call):
    if call.path.startswith("/datasets/"):  # Hugging Face sends each file on to another host.
        return Reply(302, "", {"Location": "/storage"})
    if call.path == "/storage":
        return Reply(200, LONGMEMEVAL)
    return Reply(200, (SAMPLES / call.path.lstrip("/")).read_bytes().decode())


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=(seconds := []).append))
    return seconds


@pytest.fixture
def host(monkeypatch, tmp_path, pauses):
    with Server() as server:
        server.fault = serve
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setattr("pooch.os_cache", lambda _: tmp_path / "cache")
        real = registry.SOURCES
        small = {
            "longmemeval-s": replace(
                real["longmemeval-s"], sha256=hashlib.sha256(LONGMEMEVAL.encode()).hexdigest()
            ),
            "beam-100k": replace(
                real["beam-100k"],
                url=f"{server.url}/beam",
                sha256=read_dataset(SAMPLES / "beam").sha256,
                members=real["beam-100k"].members[:4],
            ),
        }
        monkeypatch.setattr(registry, "SOURCES", small)
        yield server


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


BOTH = pytest.mark.parametrize(
    ("name", "sample"), [("longmemeval-s", "longmemeval.json"), ("beam-100k", "beam")]
)


@BOTH
def test_a_dataset_is_fetched_once(host, name, sample, capsys):
    dataset = registry.load_dataset(name.upper(), [])
    assert f"whose licence is {dataset.benchmark.licence}." in capsys.readouterr().err
    assert (dataset.name, dataset.fingerprint) == (name, read_dataset(SAMPLES / sample).fingerprint)
    host.calls.clear()
    assert (registry.load_dataset(name, []).sha256, host.calls) == (dataset.sha256, [])


@BOTH
def test_a_changed_copy_in_the_cache_is_fetched_again(host, tmp_path, name, sample):
    registry.load_dataset(name, [])
    path = min(cached(tmp_path))
    path.write_bytes(path.read_bytes().replace(b'"user"', b'"assistant"', 1))
    assert registry.load_dataset(name, []).sha256 == read_dataset(SAMPLES / sample).sha256


@pytest.mark.parametrize("name", ["longmemeval-s", "beam-100k"])
@pytest.mark.parametrize("reply", [Reply(200, "<html>Log in</html>"), Reply(404, ""), DROP])
def test_a_failed_download_leaves_nothing_and_names_another_way(host, tmp_path, name, reply):
    host.fault = lambda call: reply
    with pytest.raises(SetupError, match=r"Cannot download .* save it as dataset/"):
        registry.load_dataset(name, [])
    assert cached(tmp_path) == []


@BOTH
def test_a_passing_fault_is_tried_again(host, pauses, name, sample):
    faults = iter([Reply(429, "", {"Retry-After": "7"}), DROP])
    host.fault = lambda call: next(faults, None) or serve(call)
    assert registry.load_dataset(name, []).sha256 == read_dataset(SAMPLES / sample).sha256
    assert pauses == [7, 2]


@pytest.mark.parametrize(("status", "tries"), [(404, 1), (503, 4)])
def test_an_error_gives_the_status_and_the_file(host, status, tries):
    host.fault = lambda call: Reply(status, "")
    with pytest.raises(SetupError, match=rf"\(1/chat.json: HTTP {status}\)"):
        registry.load_dataset("beam-100k", [])
    assert len(host.calls) == tries


def test_a_broken_off_folder_is_continued(host):
    host.fault = lambda call: DROP if "/2/" in call.path else serve(call)
    with pytest.raises(SetupError):
        registry.load_dataset("beam-100k", [])
    host.fault = serve
    host.calls.clear()
    assert list(registry.load_dataset("beam-100k", []).conversations) == ["chat-1", "chat-2"]
    assert not any("/1/" in call.path for call in host.calls)


def test_a_local_copy_comes_first_and_is_not_passed_off_as_the_published_one(host, tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/longmemeval_s_cleaned.json").write_text(LONGMEMEVAL + "\n")
    dataset = registry.load_dataset("longmemeval-s", [tmp_path])
    assert "differs from the published" in str(dataset.notes[-1])
    assert host.calls == []


def test_beams_pins_are_those_of_the_published_tiers(data):
    lines = (data / "beam/github_pins.tsv").read_text().splitlines()
    hashes = dict(line.split("\t")[::2] for line in lines)
    files = ("chat.json", "probing_questions/probing_questions.json")
    joined = "".join(hashes[f"chats/500K/{n}/{file}"] for n in range(1, 36) for file in files)
    assert hashlib.sha256(joined.encode()).hexdigest() == registry.SOURCES["beam-500k"].sha256
    tier = read_dataset(data / "beam/100K.tar.gz")
    assert (tier.sha256, len(tier.questions)) == (registry.SOURCES["beam-100k"].sha256, 400)


@pytest.mark.parametrize(
    ("name", "meant"), [("longmemeval", "longmemeval-s"), ("beam", "beam-100k")]
)
def test_half_a_name_gets_the_whole_names(tmp_path, name, meant):
    with pytest.raises(SetupError, match=f"Unknown dataset '{name}'.*{meant}"):
        registry.load_dataset(str(tmp_path / name), [tmp_path])
