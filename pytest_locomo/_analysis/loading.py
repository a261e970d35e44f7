"""Opens a stored report of any release, or says where it is damaged."""

from pathlib import Path
from typing import Any

from pydantic import ValidationError

from .._errors import SetupError
from .._files import check_format
from .report import FORMAT, Report
from .upgrade import upgrade


def open_report(document: Any, path: Path) -> Report:
    check_format(document.get("format") if isinstance(document, dict) else None, FORMAT, path)
    try:
        report = Report.model_validate(upgrade(document))
    except ValidationError as error:
        raise damaged(path, error) from None
    places = (place for entry in report.questions for place in entry.memories or ())
    if max(places, default=-1) >= len(report.memories):
        raise SetupError(f"{path} is damaged: some of its memories are missing. Make it again.")
    return report


def damaged(path: Path, error: ValidationError) -> SetupError:
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"]))
    return SetupError(f"{path} is damaged at {place}: {first['msg']}. Make it again.")
