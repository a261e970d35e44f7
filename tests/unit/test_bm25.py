from datetime import datetime

import bm25s
import pytest
from hypothesis import given
from hypothesis import strategies as st

from locomo_backends._bm25 import BM25
from pytest_locomo import Conversation, Session, SetupError, Turn


def search(sessions, query, **options):
    backend = BM25(**options)
    built = [
        Session(
            f"session_{s}",
            datetime(2024, 5, s),
            [Turn(f"D{s}:{t}", "A", text) for t, text in enumerate(texts, 1)],
        )
        for s, texts in enumerate(sessions, 1)
    ]
    backend.ingest("n", Conversation("c", ["A"], built))
    return backend.search("n", query, 1)


@pytest.mark.parametrize(
    ("window", "query", "sources"),
    [
        (0, "boats", ["D1:2"]),
        (1, "boats", ["D1:1", "D1:2", "D1:3"]),
        (1, "kite", ["D1:3", "D1:4"]),
        (9, "dog", ["D2:1"]),
    ],
)
def test_a_window_stays_within_its_session(window, query, sources):
    (found,) = search([["cat", "boat", "tree", "kite"], ["dog"]], query, window=window)
    assert list(found.sources) == sources
    assert len(found.text.splitlines()) == len(sources)


def test_a_negative_window_is_refused():
    with pytest.raises(SetupError, match="0 or more"):
        BM25(window=-1)


@pytest.mark.parametrize(
    ("texts", "query"),
    [
        (["今天天气很好。", "我的狗叫豆豆。"], "狗叫什么名字"),
        (["明日は雨です。", "週末に京都へ行きました。"], "京都にはいつ"),
        (["วันนี้ฝนตก", "แมวของฉันชื่อส้ม"], "แมวชื่ออะไร"),
        (["我买了电脑。", "我买了iPhone手机。"], "iPhone"),
    ],
)
def test_text_without_spaces_is_searched(texts, query):
    assert search([texts], query)[0].sources == ("D1:2",)


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_text_has_the_same_terms_as_any_other(text):
    backend = BM25()
    assert backend._terms(text) == backend._terms(f"{text} \N{EM DASH}")


WORDS = st.lists(st.sampled_from(["cat", "boat", "tree", "kite", "dog"]), min_size=1).map(" ".join)


@given(st.lists(WORDS, min_size=1, max_size=12), WORDS)
def test_an_index_that_grew_ranks_as_bm25s_does(texts, query):
    backend, reference = BM25(), bm25s.BM25()
    for place, text in enumerate(texts):
        session = Session(f"s{place}", datetime(2024, 5, 1), [Turn(str(place), "A", text)])
        backend.ingest("n", Conversation("c", ["A"], [session]))
    reference.index([backend._terms(f"{text} May 2024") for text in texts], show_progress=False)
    scores = reference.get_scores(backend._terms(query))
    found = [scores[int(memory.sources[0])] for memory in backend.search("n", query, 99)]
    assert found == pytest.approx(sorted(scores[scores > 0], reverse=True))
