"""Rows of a CSV file, whatever its separator and wherever its header."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, NamedTuple

from mimawari.errors import MimawariError
from mimawari.events.decode import FIELDS, TEXTS, parse_time

Line = tuple[int, str]
Record = tuple[int, dict[str, Any] | str]
"""The line that a row starts on, and its fields or what is wrong with it."""

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\ud800"
_HEADER_WITHIN = 50
_LINES_READ_AGAIN = 100
_UNDECODED = re.compile("[\udc80-\udcff]")

# Far above the limit on an event, so that an overlong comment is refused by name and the rest is read.
csv.field_size_limit(2**24)


class _Header(NamedTuple):
    known: int
    """How many of its names are fields of a comment."""
    names: list[str]
    separator: str
    spaced: bool
    """A space follows each separator, and is no part of the cell."""
    lines: int


def spreadsheet_records(lines: Iterator[Line], encoding_advice: str, column: str) -> Iterator[Record]:
    """The header is the line that names `column`."""
    top = list(islice(lines, _HEADER_WITHIN))
    start, header = _find_header(top, encoding_advice, column)
    names = header.names
    for line, cells in _rows(chain(top[start + header.lines :], lines), header):
        if isinstance(cells, str):
            yield line, cells
        elif any(map(_UNDECODED.search, cells)):
            yield line, encoding_advice
        elif not any(cell.strip() for cell in cells) or _repeats(cells, names):
            continue
        elif any(cell.strip() for cell in cells[len(names) :]):
            yield line, f"{len(cells)} cells under {len(names)} columns; quote text that holds {header.separator!r}"
        elif len(cells) <= names.index(column) and "type" not in names[: len(cells)]:
            yield line, f"the row ends before its `{column}`"
        else:
            yield line, _fields(names, cells)


def _find_header(top: list[Line], encoding_advice: str, column: str) -> tuple[int, _Header]:
    """The first of the lines that name `column` and the most other fields. Whatever stands above it is a title."""
    texts = [line[:100_000] for _, line in top]
    found = [
        (at, each) for at in range(len(top)) for mark in _SEPARATORS if (each := _as_header(texts[at:], mark, column))
    ]
    if not found:
        if any(map(_UNDECODED.search, texts)):
            raise MimawariError(f"{encoding_advice}.")
        raise MimawariError(f"no column is named `{column}` in the first {_HEADER_WITHIN} lines. Name one so.")
    # A title stands close above its header. Further down, a line like a header is a comment or a repeat.
    close = [(at, each) for at, each in found if at <= found[0][0] + 3]
    start, header = max(close, key=lambda each: (each[1].known, -each[0], len(each[1].names)))
    if header.names.count(column) > 1:
        raise MimawariError(f"two columns are named `{column}`. Rename the one that is not meant.")
    # One column has no separator to tell by, so a comma in a comment is part of the comment.
    return start, header if len(header.names) > 1 else header._replace(separator=_NO_SEPARATOR)


def _as_header(lines: list[str], separator: str, column: str) -> _Header | None:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    names = [_name(cell) for cell in next(reader, [])]
    if column not in names:
        return None
    known = len(FIELDS["comment"].intersection(names))
    return _Header(known, names, separator, f"{separator} " in lines[0], reader.line_num)


def _rows(lines: Iterator[Line], header: _Header) -> Iterator[tuple[int, list[str] | str]]:
    """A quote that is never closed costs its own line: the lines that it swallowed are read again."""
    again: deque[Line] = deque()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        # The limit keeps the time linear where every line opens a quote.
        while not (again and len(taken) == _LINES_READ_AGAIN) and (
            line := again.popleft() if again else next(lines, None)
        ):
            taken.append(line)
            yield line[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=header.separator, strict=True, skipinitialspace=header.spaced):
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error as error:
            yield taken[0][0], f'broken quoting ({error}); put the cell in quotes, and double each " inside it'
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", cell).strip().casefold())


def _repeats(cells: list[str], names: list[str]) -> bool:
    """Files that were joined end to end repeat their header."""
    return 1 < len(cells) == len(names) and all(_name(cell) == name for cell, name in zip(cells, names, strict=True))


def _fields(names: list[str], cells: list[str]) -> dict[str, Any]:
    fields = {name: cell if name in TEXTS else _value(cell) for name, cell in zip(names, cells, strict=False)}
    # An export's own `type` column, with values such as "reply", is not ours.
    kind = (fields.get("type") or "").casefold()
    fields["type"] = kind if kind in FIELDS else None
    # Spreadsheets respell times in ways that can be ambiguous. No decision depends on one, and `flame` asks for it.
    if parse_time(fields.get("created_at")) is None:
        fields["created_at"] = None
    return fields


def _value(cell: str) -> str | None:
    """A column of numbers with gaps is often saved as 12.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", cell.strip()) or None
