from argparse import Namespace

from .._render import terminal
from .output import print_json, print_lines
from .sources import load_report


def run(arguments: Namespace) -> int:
    report = load_report(arguments.source, arguments)
    if arguments.json:
        print_json(report.model_dump(mode="json"))
    else:
        print_lines(terminal.summary(report))
    return 0
