from argparse import Namespace

from .._errors import SetupError
from .._render import terminal
from .._render.outline import Block
from .._run.store import RunIsLive
from .._text import printable
from .output import print_json, print_lines
from .sources import Unreported, load_report, run_folder


def run(arguments: Namespace) -> int:
    try:
        report = load_report(arguments.source, arguments)
    except RunIsLive:
        print(f"INCOMPLETE: the run {printable(arguments.source)} is still going.")
        return 1
    except Unreported as status:
        print(printable(str(status)))
        return 1
    entries = report.questions
    if arguments.question:
        key = arguments.question.removeprefix("locomo::test_locomo[").removesuffix("]")
        if not (entries := [entry for entry in entries if entry.id == key]):
            raise SetupError(f"{report.run} has no question {key!r}. --failures lists some ids.")
        document, lines = entries[0].model_dump(mode="json"), terminal.question(report, entries[0])
    elif arguments.failures:
        entries = [entry for entry in entries if entry.outcome in ("wrong", "error")]
        document = {"questions": [entry.model_dump(mode="json") for entry in entries]}
        lines = terminal.failures(report) if entries else iter([("Nothing failed.", "good")])
    else:
        page = run_folder(arguments.source, arguments) / "report.html"
        where = [Block(lines=["Its page:"], command=str(page))] if page.is_file() else []
        document = report.model_dump(mode="json")
        lines = iter([*terminal.summary(report), *terminal.render(where)])
    if arguments.json:
        print_json(document)
    else:
        print_lines(lines)
    return 0
