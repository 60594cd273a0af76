"""Read a small topic back, as a site would."""

from collections.abc import AsyncIterator
from typing import Any


async def to_the_end(reader: Any) -> AsyncIterator[bytes]:
    """The values that a started consumer has yet to read, a partition at a time, up to where each ends now."""
    for partition, end in (await reader.end_offsets(reader.assignment())).items():
        while await reader.position(partition) < end:
            for record in (await reader.getmany(partition, timeout_ms=500)).get(partition, []):
                yield record.value
