"""Questions whose gold answer is disputed."""

from pathlib import Path

from .._benchmarks.base import Dataset
from .._errors import SetupError
from .._inputs.nodes import require_short
from .._inputs.rows import field_name, read_rows
from .._text import counted
from .grades import as_text
from .joining import ID_FIELDS, QuestionIndex, first_free


def read_errata(path: Path, dataset: Dataset) -> frozenset[str]:
    rows = read_rows(path, ["question", *ID_FIELDS], "Name a field 'question' or 'question_id'.")
    asked = [require_short(as_text(row.fields.get("question")), row.where) for row in rows]
    matches = QuestionIndex(dataset).join(rows, asked)
    disputed: set[str] = set()
    unmatched = []
    for row, match in zip(rows, matches, strict=True):
        candidates = match.candidates
        if not candidates:
            unmatched.append(row.place)
        # A wrong citation leaves the gold answer standing.
        elif field_name(str(row.fields.get("error_type"))) != "wrong_citation":
            disputed.add((first_free(candidates, disputed) or candidates[0]).id)
    if unmatched:
        raise SetupError(
            f"{path} has {counted(len(unmatched), 'question')} that the dataset {dataset.name!r} "
            f"lacks, first at {unmatched[0]}. Use the errata made for this dataset."
        )
    return frozenset(disputed)
