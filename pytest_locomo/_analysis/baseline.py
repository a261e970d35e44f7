"""The verdicts of an earlier run, and the test for a drop from them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, ValidationError

from .._errors import SetupError
from .._files import check_format, read_json
from .._model import ADVERSARIAL, Question, question_id, question_number
from .._provenance import SCALE, Provenance
from .gate import ROUNDING
from .report import Check, Pairing, Report, damaged
from .statistics import SIGNIFICANCE, drop_p_value

FORMAT = 1
_FEWEST_PAIRS = 20
_Numbers = Annotated[str, Field(pattern=r"^(\d{1,9}( |$))*$")]


class _Group(BaseModel):
    correct: _Numbers = ""
    wrong: _Numbers = ""


class Baseline(BaseModel):
    """Question numbers only, so that it holds no licensed text and can be committed."""

    format: int = FORMAT
    kind: Literal["baseline"] = "baseline"
    run: str
    settings: Provenance
    conversations: dict[str, dict[str, _Group]]

    @classmethod
    def of(cls, report: Report) -> Self:
        if not report.complete:
            raise SetupError(
                f"The run {report.run} is incomplete. Finish it to use it as a baseline."
            )
        conversations: dict[str, dict[str, _Group]] = {}
        for entry in report.questions:
            categories = conversations.setdefault(entry.conversation, {})
            group = categories.setdefault(entry.category, _Group())
            numbers = f"{getattr(group, entry.outcome)} {question_number(entry.id)}"
            setattr(group, entry.outcome, numbers.lstrip())
        return cls(run=report.run, settings=report.settings, conversations=conversations)

    @classmethod
    def read(cls, path: Path) -> Self:
        """From a baseline file or a report."""
        match read_json(path):
            case {"kind": "baseline", "format": version} as document:
                check_format(version, FORMAT, path)
                try:
                    return cls.model_validate(document)
                except ValidationError as error:
                    raise damaged(path, error) from None
            case {"format": _, "questions": _} as document:
                return cls.of(Report.load(document, path))
        raise SetupError(f"{path} is no baseline. Make one: locomo export RUN --format baseline")

    def verdicts(self) -> dict[str, bool]:
        return {
            question_id(conversation, category, int(number)): verdict
            for conversation, categories in self.conversations.items()
            for category, group in categories.items()
            for verdict, numbers in ((True, group.correct), (False, group.wrong))
            for number in numbers.split()
        }

    def require_same_scale(self, provenance: Provenance) -> None:
        if found := self.settings.differences(provenance, SCALE):
            raise SetupError(
                f"The baseline {self.run} and this run differ in {'; '.join(found)}. "
                "Use the baseline's dataset and judge, or make a new baseline."
            )

    def require_overlap(self, selected: Sequence[Question]) -> None:
        verdicts = self.verdicts()
        counted = [question for question in selected if question.category != ADVERSARIAL]
        shared = sum(question.id in verdicts for question in counted)
        if len(counted) < _FEWEST_PAIRS:
            raise SetupError(
                f"Too little overlap: a baseline needs {_FEWEST_PAIRS} questions of ids 1 to 4, "
                f"and {len(counted)} are selected. Select more."
            )
        if shared < max(_FEWEST_PAIRS, len(counted) / 2):
            raise SetupError(
                f"Too little overlap: the baseline {self.run} has {shared} of the {len(counted)} "
                f"selected questions of ids 1 to 4, and needs half of them and {_FEWEST_PAIRS} at "
                "least. Select the baseline's questions, or run the baseline again on all of these."
            )

    def check(self, pairing: Pairing | None, max_drop: float | None) -> Check:
        gate = f"no drop from {self.run}"
        if pairing is None:
            return Check(gate=gate, passed=False, detail="no question could be paired")
        p_value = drop_p_value(pairing.wins, pairing.losses)
        too_far = max_drop is not None and -pairing.difference > max_drop + ROUNDING
        detail = (
            f"{pairing.difference:+.4f} on {pairing.count:,} pairs, {pairing.wins} won, "
            f"{pairing.losses} lost, one-sided p = {p_value:.2g}"
        )
        if too_far:
            detail += f", past the allowed drop of {max_drop:g}"
        return Check(gate=gate, passed=p_value > SIGNIFICANCE and not too_far, detail=detail)
