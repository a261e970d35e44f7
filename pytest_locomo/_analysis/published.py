"""A report from someone else's result file."""

from collections.abc import Collection

from .._grading import overlap
from .._inputs.answers import AnswerFile
from .._inputs.dataset import Dataset
from .._model import Question, Record
from .report import Report, Rows
from .ruler import dataset_ruler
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

    ruler = dataset_ruler(dataset) | {"answerer": "file", "answers": file.name, "judge": "file"}
    report = summarise(file.name, dataset, list(map(record, file.expected)), ruler, disputed)
    report.rows = Rows.of(file)
    if not report.graded:
        report.notes.append(
            "The file has no verdicts. Name their field with --verdict-field, "
            "or judge the answers with pytest --locomo-answers."
        )
    return report
