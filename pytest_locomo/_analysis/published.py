"""A report from someone else's result file."""

from collections.abc import Collection

from .._benchmarks.base import Dataset
from .._grading import overlap
from .._inputs.answers import AnswerFile
from .._model import Question, Record
from .._provenance import Provenance
from .report import Report, Rows
from .summary import summarise


def score_file(file: AnswerFile, dataset: Dataset, disputed: Collection[str] | None) -> Report:
    def record(question: Question) -> Record:
        if (given := file.answers.get(question.id)) is None:
            return Record(question=question)
        return Record(
            question=question,
            answer=given.text,
            correct=given.correct,
            votes=given.votes,
            **overlap.scores(question, given.text),
        )

    provenance = dataset.provenance | Provenance(answerer="file", answers=file.name, judge="file")
    report = summarise(file.name, dataset, list(map(record, file.expected)), provenance, disputed)
    report.rows = Rows.of(file)
    if not report.graded:
        report.notes.append(
            "The file has no verdicts. Name their field with --verdict-field, "
            "or judge the answers with pytest --locomo-answers."
        )
    return report
