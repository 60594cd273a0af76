"""Tell the person at the terminal what a slow step is doing."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def step(doing: str) -> Iterator[None]:
    """Announce a step on stderr, and then how long it took."""
    print(f"· {doing} …", file=sys.stderr, flush=True)
    started = time.monotonic()
    yield
    print(f"  done in {time.monotonic() - started:.1f} s", file=sys.stderr, flush=True)
