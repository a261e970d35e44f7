"""Writing a file that the user names, as with -o."""

import os

import pytest

from pytest_locomo._files import write_text

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs named pipes and links")


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_text(pipe, "é")
        assert reader.read() == "é".encode()
    assert pipe.is_fifo()


def test_a_link_keeps_pointing_at_the_file_that_is_written(tmp_path):
    (link := tmp_path / "link").symlink_to(target := tmp_path / "baseline.json")
    write_text(link, "new")
    assert (link.is_symlink(), target.read_text()) == (True, "new")
