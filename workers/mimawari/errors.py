"""The errors that commands show without a traceback."""


class MimawariError(Exception):
    """Something that the operator can put right. The message names the cause and the next step."""


class Rebuff(MimawariError):
    """A request that patrol staff made and cannot have, worded in both of the console's languages."""

    def __init__(self, ja: str, en: str) -> None:
        super().__init__(en)
        self.ja, self.en = ja, en


class Outage(MimawariError):
    """A service cannot do its part just now. Work pauses and is tried again. The message holds no user text."""
