"""A file's rows as the events that a site would have sent."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from hashlib import blake2b
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

from mimawari.errors import MimawariError
from mimawari.events.decode import Refusal, decode, encode, parse
from mimawari.events.inbound import Event
from mimawari.files.spreadsheet import Record, spreadsheet_records

DEFAULT_SITE = "default"


class Row(NamedTuple):
    line: int
    raw: bytes
    """The event as it would go on the topic. Empty if the row cannot be read at all."""
    event: Event | Refusal


class EventFile:
    """JSON Lines or CSV, read once and in constant memory. The name `-` is standard input."""

    def __init__(self, path: Path, encoding: str = "utf-8", site: str = DEFAULT_SITE, column: str = "text") -> None:
        """A spreadsheet's header is the line that names `column`."""
        self._column = column
        self.name, self._encoding, self._site = str(path), encoding, site
        self._is_json = {".jsonl": True, ".ndjson": True, ".json": True, ".csv": False, ".tsv": False}.get(
            path.suffix.lower()
        )
        try:
            self._bytes = open(0, "rb", closefd=False) if self.name == "-" else path.open("rb")  # noqa: SIM115
            # Bad bytes are let through as marks, so that they cost their own row and no other.
            self._text = io.TextIOWrapper(self._bytes, encoding, "surrogateescape", newline="")
        except OSError as error:
            raise MimawariError(f"Cannot read {path}: {error.strerror}.") from error
        except LookupError as error:
            raise MimawariError(f"There is no encoding named {encoding}. Try utf-8, cp932 or utf-16.") from error
        self._is_regular = self.name != "-" and path.is_file()
        self._size = path.stat().st_size if self._is_regular else 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_regular:  # Closing a pipe would wait for a thread that is still reading it.
            self._text.close()

    def share_read(self) -> float | None:
        """None for a pipe."""
        return self._bytes.tell() / self._size if self._size else None

    def __iter__(self) -> Iterator[Row]:
        return (self.row(number, *record) for number, record in enumerate(self.records(), 1))

    def row(self, number: int, line: int, fields: dict[str, Any] | str) -> Row:
        """The event of the `number`th record."""
        if isinstance(fields, str):
            return Row(line, b"", Refusal("malformed", fields))
        fields = {"type": "comment", "site": self._site} | {k: v for k, v in fields.items() if v is not None}
        if fields["type"] == "comment" and fields.get("comment_id", "") == "" and "text" in fields:
            # With the text's digest, or the rows of two files would be edits of each other in a database.
            digest = blake2b(encode(fields["text"]), digest_size=3).hexdigest()
            fields["comment_id"] = f"{number}-{digest}"
        raw = encode(fields)
        return Row(line, raw, decode(raw))

    def records(self) -> Iterator[Record]:
        advice = (
            f"the bytes are not {self._encoding.upper()}; name the file's encoding, such as "
            "--encoding cp932 for Excel's Japanese CSV or --encoding utf-16 for its Unicode text"
        )
        try:
            is_utf8 = codecs.lookup(self._encoding).name.startswith("utf-8")
            if not is_utf8 and self._bytes.peek().startswith(codecs.BOM_UTF8):
                raise MimawariError(f"it is marked as UTF-8. Leave out --encoding {self._encoding}.")
            lines = ((number, line.removeprefix("\ufeff")) for number, line in enumerate(self._text, 1))
            first = next(((number, line) for number, line in lines if line.strip()), None)
            if first is None:
                return
            is_json = first[1].lstrip().startswith(("{", "[{")) or self._is_json
            read = _json_records if is_json else partial(spreadsheet_records, column=self._column)
            yield from read(chain([first], lines), advice)
        except UnicodeError as error:
            raise MimawariError(f"{self.name}: {advice}.") from error
        except MimawariError as error:
            raise MimawariError(f"{self.name}: {error}") from error


def _json_records(lines: Iterator[tuple[int, str]], encoding_advice: str) -> Iterator[Record]:
    for index, (number, line) in enumerate(lines):
        if index == 0 and (line.strip() in ("[", "{") or line.lstrip().startswith("[{")):
            raise MimawariError("this is one JSON document, not JSON Lines. Put each event on a line of its own.")
        if not line.strip():
            continue
        try:
            line.encode()
        except UnicodeEncodeError:
            yield number, encoding_advice
            continue
        fields = parse(line)
        yield number, fields.detail if isinstance(fields, Refusal) else fields
