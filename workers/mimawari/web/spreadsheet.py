"""A CSV file to download, sent as it is read."""

from collections.abc import AsyncIterable, AsyncIterator, Sequence

from fastapi.responses import StreamingResponse

from mimawari.files import export

_ROWS_A_CHUNK = 200


def download(name: str, columns: Sequence[str], rows: AsyncIterable[Sequence[object]]) -> StreamingResponse:
    """`name` must be one of ours, since it goes into a header."""

    async def chunks() -> AsyncIterator[str]:
        yield export.MARK
        some: list[Sequence[object]] = [columns]
        async for row in rows:
            some.append(row)
            if len(some) == _ROWS_A_CHUNK:
                yield export.lines(some)
                some.clear()
        yield export.lines(some)

    headers = {"content-disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(chunks(), headers=headers, media_type="text/csv")
