from argparse import Namespace
from pathlib import Path

from .._render import terminal
from .output import print_json, print_lines
from .sources import load_report, score_files


def run(arguments: Namespace) -> int:
    if len(arguments.sources) == 1:
        report = load_report(arguments.sources[0], arguments)
    else:
        report = score_files(list(map(Path, arguments.sources)), arguments)
    if arguments.json:
        print_json(report.model_dump(mode="json"))
    else:
        print_lines(terminal.summary(report))
    return 0
