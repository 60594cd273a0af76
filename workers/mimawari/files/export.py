"""CSV that a spreadsheet opens as UTF-8, and in which no cell is a formula."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from datetime import datetime

MARK = "\ufeff"
"""Goes before the first line."""
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")


def lines(rows: Iterable[Sequence[object]]) -> str:
    buffer = io.StringIO(newline="")
    # All quoted, or a ; in a text would start a cell in some locales.
    csv.writer(buffer, quoting=csv.QUOTE_ALL).writerows(map(_cell, row) for row in rows)
    return buffer.getvalue()


def as_written(cell: str) -> str:
    """A text as it was before `lines` made it safe."""
    return cell[1:] if cell.startswith("'") and _is_formula(cell[1:]) else cell


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return f"'{value}" if isinstance(value, str) and _is_formula(value) else value


def _is_formula(text: str) -> bool:
    """Japanese Excel takes a full-width sign for one too."""
    return bool(_FORMULA.match(unicodedata.normalize("NFKC", text)))
