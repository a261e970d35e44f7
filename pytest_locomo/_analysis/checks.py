"""What each gate found, as a report holds it."""

from pydantic import BaseModel

from .._provenance import Difference


class GateCheck(BaseModel):
    """One gate's outcome. Subclasses add the figures that a summary puts into words."""

    gate: str
    passed: bool
    detail: str
    """Everything that was found, as one line."""
    obstacle: str | None = None
    """Why the gate fails whatever the figures say, or why it has no figures."""
    remarks: list[str] = []
    """What a reader must know before trusting the outcome."""

    def void(self, obstacle: str) -> None:
        self.passed, self.detail, self.obstacle = False, obstacle, obstacle

    def remark(self, *remarks: str | None) -> None:
        for remark in filter(None, remarks):
            self.remarks.append(remark)
            self.detail += f"; {remark}"


class FloorCheck(GateCheck):
    scope: str
    """A category, "overall" or "abstention"."""
    metric: str
    minimum: float
    value: float | None = None


class CeilingCheck(GateCheck):
    measure: str
    statistic: str
    maximum: float
    value: float | None = None


class DropTest(BaseModel):
    """One metric, overall or in one category, on the questions that the baseline has too."""

    scope: str
    metric: str
    passed: bool = False
    obstacle: str | None = None
    """Why it could not be tested."""
    count: int = 0
    difference: float = 0
    won: int = 0
    lost: int = 0
    gated_lost: int = 0
    """The lost questions that can fail the gate. Overall ``clean`` excuses a question in an
    uncounted category that the baseline got wrong too."""
    most_in: str | None = None
    """Of several categories, the one that fell most."""
    p_value: float = 1
    """One-sided, and corrected for the gate's other tests."""
    too_far: bool = False
    """Whether it fell by more than ``--locomo-max-drop``."""


class BaselineCheck(GateCheck):
    run: str
    """The baseline's name."""
    max_drop: float | None = None
    tests: list[DropTest]
    unclean: list[str] = []
    """The questions that are new since the baseline, and brought back something forbidden."""
    differences: list[Difference] = []
    """The settings that differ, with the baseline's value first."""


AnyCheck = FloorCheck | CeilingCheck | BaselineCheck | GateCheck
