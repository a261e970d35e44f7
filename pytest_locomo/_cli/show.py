"""The commands on one run or result file: ``locomo show``, ``score`` and ``export``."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import Path

from .._analysis.causes import CAUSES
from .._analysis.report import Report
from .._analysis.scores import Entry
from .._errors import SetupError, unknown
from .._files import write_text
from .._render import exports, failures, terminal
from .._render.outline import Block
from .._run.store import RunIsLive
from .._sweep.record import FILE_NAME as SWEEP_FILE
from .._text import printable, slug
from .output import print_result
from .sources import Unreported, load_report, run_folder, score_files

_SCREENFUL = 34  # Lines, before the closing ones.


def score(arguments: Namespace) -> None:
    if len(arguments.sources) == 1:
        report = load_report(arguments.sources[0], arguments)
    else:
        report = score_files(list(map(Path, arguments.sources)), arguments)
    print_result(arguments, report, *terminal.summary(report))


def export(arguments: Namespace) -> None:
    report, output = load_report(arguments.source, arguments), arguments.output
    implied = {".csv": "csv", ".json": "mem0"}.get(output.suffix.lower()) if output else "mem0"
    if not (form := arguments.format or implied):
        raise SetupError(f"{output} does not show its format. Give --format mem0, csv or baseline.")
    text = exports.FORMATS[form](report)
    if report.subset:
        print(f"Note: this run is a subset ({report.subset}).", file=sys.stderr)
    for flaw in report.flaws:
        print(printable(str(flaw)), file=sys.stderr)
    if output:
        write_text(output, text)
    else:
        sys.stdout.buffer.write(text.encode())


def run(arguments: Namespace) -> int:
    folder = run_folder(arguments.source, arguments)
    if (folder / SWEEP_FILE).is_file():
        raise SetupError(f"{folder.name} is a sweep. Give its name to locomo compare.")
    try:
        report = load_report(arguments.source, arguments)
    except RunIsLive:
        print(f"INCOMPLETE: the run {printable(arguments.source)} is still going.")
        return 1
    except Unreported as status:
        print(printable(str(status)))
        return 1
    if folder.is_dir() and folder.parent != Path("reports") and not arguments.json:
        report = report.model_copy(update={"run": str(folder)})  # For the commands that it prints.
    filters = arguments.category, arguments.cause, arguments.limit
    if arguments.question:
        entry = find_question(report, arguments.question)
        print_result(arguments, entry, *failures.in_full(report, entry))
    elif arguments.failures or arguments.all or any(filters):
        _print_failures(report, arguments)
    else:
        page = folder / "report.html"
        where = Block(command=str(page) if page.is_file() else None)
        print_result(arguments, report, *terminal.summary(report, where, detailed=True))
    return 0


def find_question(report: Report, name: str) -> Entry:
    key = name.removeprefix("locomo::test_locomo[").removesuffix("]")
    for entry in report.questions:
        # In a test's id, pytest escapes what is not ASCII.
        if key in (entry.id, entry.source_id, entry.id.encode("unicode_escape").decode()):
            return entry
    raise SetupError(f"{report.run} has no question {key!r}. --failures lists some ids.")


def _print_failures(report: Report, arguments: Namespace) -> None:
    if arguments.limit is not None and arguments.limit < 1:
        raise SetupError("--limit must be 1 or more.")
    categories = {_choice("category", name, report.categories) for name in arguments.category}
    causes = {_choice("cause", name, (*CAUSES, "error")) for name in arguments.cause}
    of_search = {failures.cause(entry, report.headline) for entry in report.questions}
    # The JSON lists wrong answers, whatever the headline. So does a cause that only answers have.
    metric = report.headline if causes <= of_search and not arguments.json else "judge"
    failed = [
        entry
        for entry in report.questions
        if (cause := failures.cause(entry, metric))
        and (not categories or entry.category in categories)
        and (not causes or cause in causes)
    ]
    blocks = _listed(report, failed, metric, arguments) or [_nothing(report, arguments)]
    print_result(arguments, {"questions": failed[: arguments.limit]}, *blocks)


def _listed(report: Report, failed: list[Entry], metric: str, arguments: Namespace) -> list[Block]:
    blocks: list[Block] = []
    listed = failures.listed(report, failed, metric, whole=arguments.all)
    for block in islice(listed, arguments.limit):
        unasked = blocks and not (arguments.all or arguments.limit)
        if unasked and len(list(terminal.render([*blocks, block]))) > _SCREENFUL:
            break
        blocks.append(block)
    if len(blocks) < len(failed):
        blocks.append(_the_rest(report, failed, metric, len(blocks)))
    return blocks


def _choice(kind: str, name: str, choices: Collection[str]) -> str:
    """The choice that is meant, in any case and with any separator, or by a unique part."""
    wanted = slug(name) or name
    spelt = {choice: slug(choice) or choice for choice in choices}
    exact = [choice for choice in choices if name == choice]
    exact = exact or [choice for choice in choices if wanted == spelt[choice]]
    if len(matches := exact or [choice for choice in choices if wanted in spelt[choice]]) != 1:
        raise unknown(kind, name, choices)
    return matches[0]


def _nothing(report: Report, arguments: Namespace) -> Block:
    if arguments.category or arguments.cause:
        return Block(lines=["No failure fits these filters."])
    if not report.complete:
        line = f"INCOMPLETE: nothing failed in the {report.graded:,} graded so far."
        return Block(lines=[line], tone="warn")
    return Block(lines=["Nothing failed."], tone="good")


def _the_rest(report: Report, failed: Sequence[Entry], metric: str, shown: int) -> Block:
    def tally(names: Iterable[str]) -> str:
        return ", ".join(f"{name} {count:,}" for name, count in Counter(names).most_common())

    counting = [entry for entry in failed if report.counts(entry.category)] or failed
    uncounted = len(failed) - len(counting)
    apart = f", and {uncounted:,} not in overall" if uncounted else ""
    return Block(
        f"Shown: {shown:,} of {len(counting):,} failures{apart}",
        [
            f"--cause: {tally(str(failures.cause(entry, metric)) for entry in counting)}",
            f"--category: {tally(entry.category for entry in failed)}",
            "Narrow the list with one of these, or see more with --limit N or --all.",
        ],
    )
