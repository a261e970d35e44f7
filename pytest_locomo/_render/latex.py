"""Blocks as LaTeX that needs no package."""

import re
from collections.abc import Iterable, Sequence

from .._text import printable
from .outline import Rows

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


def table(caption: str, parts: Iterable[Rows], notes: Sequence[str] = ()) -> str:
    """One float. ``parts`` stand above each other, each with its header as its first row."""
    lines = [r"\begin{table}[htbp]", r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"]
    lines.append(rf"\caption{{{escape(caption)}}}\smallskip")
    for rows in parts:
        header, *body = (" & ".join(map(escape, row)) + r" \\" for row in rows)
        lines.append(rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}")
        lines += [r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}\par\medskip"]
    lines += [rf"\parbox{{\linewidth}}{{\raggedright {escape(note)}}}\par" for note in notes]
    return "\n".join([*lines, r"\end{table}"])
