import pytest

from pytest_locomo._notes import Note, labels_of

NOTES = [
    Note.remark("It is so."),
    Note.warning("gaps", "2 gaps."),
    Note.flaw("refused", "3 calls."),
]


def test_notes_are_stored_as_the_text_that_users_read():
    assert list(map(str, NOTES)) == ["It is so.", "Warning: 2 gaps.", "Warning: 3 calls."]


@pytest.mark.parametrize("note", NOTES)
def test_a_stored_note_comes_back_whole(note):
    assert Note.decode(str(note), labels_of(NOTES)) == note


def test_a_warning_from_a_file_without_labels_is_still_a_warning():
    assert Note.decode("Warning: 2 gaps.") == Note.warning("warning", "2 gaps.")
