"""Makes a report from another harness's result file, with that file's own verdicts."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from .._benchmarks.base import Dataset
from .._grading import overlap
from .._model import Question, Record
from .._notes import Note
from .._provenance import Provenance
from .._results.answers import AnswerFile
from .._text import brief, counted
from .report import Report, Rows
from .summary import summarise


def score_file(file: AnswerFile, dataset: Dataset, disputed: Collection[str] | None) -> Report:
    file = _without_unjudged_extras(file, dataset)

    def record(question: Question) -> Record:
        if (given := file.answers.get(question.id)) is None:
            return Record(question=question)
        return Record(
            question=question,
            answer=given.text if given.answered else None,
            correct=given.correct,
            score=given.score,
            votes=given.votes,
            **(overlap.scores(question, given.text) if given.answered else {}),
        )

    provenance = dataset.provenance | Provenance(answerer="file", answers=file.name, judge="file")
    report = summarise(file.name, dataset, list(map(record, file.expected)), provenance, disputed)
    report.rows = Rows.model_validate(file, from_attributes=True)
    # The benchmark's own notes say how a run is judged, and these verdicts are the file's.
    kept = [note for note in report.notes if note.sentence not in dataset.benchmark.notes]
    report.benchmark.notes = []
    report.notes = [*kept, *file.notes, *_notes(file)]
    return report


def _without_unjudged_extras(file: AnswerFile, dataset: Dataset) -> AnswerFile:
    """Many harnesses answer every question, and judge only those that count in overall."""
    counting = {q.id: q for q in file.expected if dataset.benchmark.counts(q)}
    judged = {key for key, given in file.answers.items() if given.score is not None}
    extras = file.answers.keys() - counting.keys()
    if not (extras and judged) or extras & judged:
        return file
    note = Note.remark(
        f"Left out {counted(len(extras), 'answer')} with no verdict and no part in overall."
    )
    return replace(
        file,
        answers={key: given for key, given in file.answers.items() if key in counting},
        expected=list(counting.values()),
        notes=[*file.notes, note],
    )


def _notes(file: AnswerFile) -> Iterator[Note]:
    scores = {key: given.score for key, given in file.answers.items() if given.score is not None}
    if not scores:
        yield Note.remark(
            "The file has no verdicts. Name their field with --verdict-field, "
            "or judge the answers with pytest --locomo-answers."
        )
    elif undecided := [key for key in file.answers if key not in scores]:
        yield Note.warning(
            "rows left out",
            f"left out of every count, with an empty or tied verdict: "
            f"{counted(len(undecided), 'row')} ({brief(', '.join(undecided))}).",
        )
    if not any(given.answered for given in file.answers.values()):
        yield Note.remark(
            "No answers were found, so there is no F1 or BLEU. Name them with --answer-field."
        )
    if any(0 < score < 1 for score in scores.values()):
        yield Note.remark("The file gives part marks. The judge column is their mean.")
