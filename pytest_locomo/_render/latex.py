"""Blocks as LaTeX that needs no package."""

import re
from collections.abc import Iterator, Sequence

from .._text import printable

_SPELLINGS = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    # After a row's end, LaTeX would read these as that command's arguments.
    "[": "{[}",
    "*": "{*}",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")


def escape(text: str) -> str:
    return _LIGATURE.sub(r"\1{}", printable(text).translate(str.maketrans(_SPELLINGS)))


def table(caption: str, parts: Sequence[Sequence[Sequence[str]]], notes: Sequence[str]) -> str:
    """One float. ``parts`` stand above each other, each with its header as its first row."""
    lines = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    lines.append(rf"\caption{{{escape(caption)}}}\smallskip")
    for rows in parts:
        lines += _tabular(rows)
    lines += [rf"\parbox{{\linewidth}}{{\raggedright {escape(note)}}}\par" for note in notes]
    return "\n".join([*lines, r"\end{table}"])


def _tabular(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    header, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
    yield rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    yield from (r"\hline", header, r"\hline", *body, r"\hline")
    yield r"\end{tabular}\par\medskip"
