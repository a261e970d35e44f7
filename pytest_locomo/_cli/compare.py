from argparse import Namespace

from .._analysis.comparison import compare
from .._errors import SetupError
from .._files import write_text
from .._render import comparison, page, terminal
from .._render.outline import Block
from .._text import slug
from .output import print_json, print_lines
from .sources import load_report

_SUMMARY = {"run", "complete", "subset", "settings", "overall", "categories", "measures"}


def run(arguments: Namespace) -> int:
    if len(arguments.sources) < 2:
        raise SetupError("A comparison needs two or more runs or files.")
    reports = [load_report(source, arguments) for source in arguments.sources]
    names = [report.run for report in reports]
    for place, report in enumerate(reports):
        if names.count(report.run) > 1:
            report.run += f" ({place + 1})"
    pairs = compare(reports)
    path = arguments.html or arguments.report_dir / f"compare-{slug('-'.join(names))[:100]}.html"
    write_text(path, page.comparison_page(reports, pairs))
    if arguments.json:
        print_json(
            {
                "format": 1,
                **pairs[0].model_dump(mode="json"),
                "pairs": [pair.model_dump(mode="json", exclude={"won", "lost"}) for pair in pairs],
                "runs": [report.model_dump(mode="json", include=_SUMMARY) for report in reports],
                "page": str(path),
            }
        )
    else:
        where = Block(lines=["The page:"], command=str(path))
        print_lines(terminal.render([*comparison.outline(reports, pairs), where]))
    return 0
