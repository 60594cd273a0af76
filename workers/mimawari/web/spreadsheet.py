"""CSV that a spreadsheet opens as UTF-8, and in which no cell is a formula."""

import csv
import io
import re
import unicodedata
from collections.abc import AsyncIterable, AsyncIterator, Sequence
from datetime import datetime

from fastapi.responses import StreamingResponse

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@]")
_CHUNK = 64_000


def download(name: str, columns: Sequence[str], rows: AsyncIterable[Sequence[object]]) -> StreamingResponse:
    """`name` must be one of ours, since it goes into a header."""

    async def chunks() -> AsyncIterator[str]:
        buffer = io.StringIO("\ufeff")
        buffer.seek(1)
        writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)  # Or a ; in a text would start a cell in some locales.
        writer.writerow(columns)
        async for row in rows:
            writer.writerow(map(_cell, row))
            if buffer.tell() > _CHUNK:
                yield buffer.getvalue()
                buffer.seek(0)
                buffer.truncate()
        yield buffer.getvalue()

    headers = {"content-disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chunks(), headers=headers, media_type="text/csv")


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    # Japanese Excel takes a full-width sign for a formula too.
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(unicodedata.normalize("NFKC", value)) else value
