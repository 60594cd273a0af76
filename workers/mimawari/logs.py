"""JSON logs on stderr, for our events and the libraries' alike. No event carries user text."""

import logging
import sys

import structlog


class _Unrepeated(logging.Filter):
    """Lets each of a library's messages through every ten seconds. In an outage they come by the hundred."""

    def __init__(self) -> None:
        super().__init__()
        self._last: dict[tuple[str, int], float] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        place = record.pathname, record.lineno
        if record.name.startswith("mimawari") or record.created - self._last.get(place, 0) > 10:
            self._last[place] = record.created
            return True
        return False


_COMMON: list[structlog.typing.Processor] = [
    structlog.stdlib.add_log_level,
    structlog.stdlib.add_logger_name,
    structlog.processors.TimeStamper("iso"),
    structlog.processors.format_exc_info,
]


def logger(name: str) -> structlog.stdlib.BoundLogger:
    """It goes through `logging` even in a command that configures none. structlog by itself would print to stdout."""
    steps = [structlog.stdlib.filter_by_level, *_COMMON, structlog.stdlib.ProcessorFormatter.wrap_for_formatter]
    return structlog.stdlib.BoundLogger(logging.getLogger(name), steps, {})


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(_Unrepeated())
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(structlog.processors.JSONRenderer(), foreign_pre_chain=_COMMON)
    )
    # Libraries stay at warnings whatever the level: at debug they print whole messages and rows.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("mimawari").setLevel(level.upper())
    logging.captureWarnings(True)
