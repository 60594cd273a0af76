"""Rows of a CSV file, whatever its separator and wherever its header."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from mimawari.errors import MimawariError
from mimawari.events.decode import parse_time

Record = tuple[int, dict[str, Any] | str]
"""The line that a row starts on, and its fields or what is wrong with it."""

_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\ud800"
_HEADER_WITHIN = 50
_FREE_TEXT = ("text", "title", "body", "reason", "note")
_UNDECODED = re.compile("[\udc80-\udcff]")

# Far above the limit on an event, so that an overlong comment is refused by name and the rest is read.
csv.field_size_limit(2**24)


def spreadsheet_records(lines: Iterator[tuple[int, str]], encoding_advice: str) -> Iterator[Record]:
    separator, names = _header(lines, encoding_advice)
    for line, cells in _rows(lines, separator):
        if isinstance(cells, str):
            yield line, cells
        elif any(map(_UNDECODED.search, cells)):
            yield line, encoding_advice
        elif any(cell.strip() for cell in cells[len(names) :]):
            yield (
                line,
                f"{len(cells)} cells under {len(names)} columns; put text that holds {separator!r} in quotes",
            )
        elif any(cell.strip() for cell in cells) and not (len(names) > 1 and _is_header(cells, names)):
            yield line, _fields(names, cells)


def _header(lines: Iterator[tuple[int, str]], encoding_advice: str) -> tuple[str, list[str]]:
    """Find the first line that names a `text` column. Whatever stands above it is a title."""
    undecoded = False
    for _, line in islice(lines, _HEADER_WITHIN):
        undecoded = undecoded or bool(_UNDECODED.search(line))
        splits = [
            (mark, [_name(cell) for cell in next(csv.reader([line], delimiter=mark), [])]) for mark in _SEPARATORS
        ]
        if headers := [split for split in splits if "text" in split[1]]:
            separator, names = max(headers, key=lambda split: len(split[1]))
            if names.count("text") > 1:
                raise MimawariError("two columns are named `text`. Rename the one that is not the comment.")
            # One column has no separator to tell by, so a comma in a comment is part of the comment.
            return separator if len(names) > 1 else _NO_SEPARATOR, names
    if undecoded:
        raise MimawariError(f"{encoding_advice}.")
    raise MimawariError(f"no column is named `text` in the first {_HEADER_WITHIN} lines. Name the comments' column so.")


def _rows(lines: Iterator[tuple[int, str]], separator: str) -> Iterator[tuple[int, list[str] | str]]:
    """A quote that is never closed costs its own line: the lines that it swallowed are read again."""
    again: deque[tuple[int, str]] = deque()
    taken: list[tuple[int, str]] = []

    def feed() -> Iterator[str]:
        while line := again.popleft() if again else next(lines, None):
            taken.append(line)
            yield line[1]

    while True:
        try:
            for cells in csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=separator != "\t"):
                yield taken[0][0], cells
                taken.clear()
            return
        except csv.Error as error:
            yield (
                taken[0][0],
                f'broken quoting ({error}); put the cell in quotes, and double each " inside it',
            )
            again.extendleft(reversed(taken[1:]))
            taken.clear()


def _name(cell: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", cell).strip().strip('"').casefold())


def _is_header(cells: list[str], names: list[str]) -> bool:
    """Files that were joined end to end repeat it."""
    return len(cells) == len(names) and all(_name(cell) == name for cell, name in zip(cells, names, strict=True))


def _fields(names: list[str], cells: list[str]) -> dict[str, Any]:
    fields = {name: cell if name in _FREE_TEXT else _value(cell) for name, cell in zip(names, cells, strict=False)}
    if kind := fields.get("type"):
        fields["type"] = kind.casefold()
    # Spreadsheets respell times in ways that can be ambiguous, and no decision depends on one.
    if parse_time(fields.get("created_at")) is None:
        fields["created_at"] = None
    return fields


def _value(cell: str) -> str | None:
    """A column of numbers with gaps is often saved as 12.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", cell.strip()) or None
