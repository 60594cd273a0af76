"""Results on stdout, as JSON Lines."""

import sys
from collections.abc import Iterable

import msgspec


def print_lines(rows: Iterable[object]) -> None:
    """In UTF-8, whatever the locale."""
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(list(rows)))
    sys.stdout.buffer.flush()
