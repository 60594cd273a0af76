"""Progress, bad rows and the closing count, on stderr."""

import sys
import time
from collections import Counter

from mimawari.events.outbound import STRICTNESS, Decision
from mimawari.files.reader import EventFile


class Tally:
    def __init__(self, file: EventFile) -> None:
        self._file = file
        self._actions: Counter[str] = Counter()
        self.faults = 0
        # A line is redrawn in place only where no table is being printed through it.
        self._in_place = sys.stderr.isatty() and not sys.stdout.isatty()
        self._started = self._shown = time.monotonic()

    def fault(self, line: int, detail: str) -> None:
        self.faults += 1
        self._say(f"{self._file.name}, line {line}: {detail}")

    def count(self, decisions: list[Decision]) -> None:
        self._actions.update(decision.meant for decision in decisions)

    def show_progress(self) -> None:
        if time.monotonic() - self._shown > (0.2 if self._in_place else 10):
            self._shown, share = time.monotonic(), self._file.share_read()
            rate = self._actions.total() / (self._shown - self._started)
            progress = f"{self._actions.total():,} comments, {rate:,.0f} a second"
            self._say(progress if share is None else f"{share:.0%}: {progress}", passing=True)

    def close(self) -> None:
        actions = ", ".join(f"{self._actions[action]:,} {action}" for action in STRICTNESS)
        faults = f"; bad rows: {self.faults:,}" if self.faults else ""
        self._say(f"Comments: {self._actions.total():,} ({actions}){faults}")

    def _say(self, message: str, passing: bool = False) -> None:
        start, end = ("\r\x1b[K", "" if passing else "\n") if self._in_place else ("", "\n")
        print(start + message, end=end, file=sys.stderr, flush=True)
