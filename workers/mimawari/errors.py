"""The errors that commands show without a traceback."""


class MimawariError(Exception):
    """Something that the operator can put right. The message names the cause and the next step."""


class Outage(MimawariError):
    """A service cannot do its part just now. Work pauses and is tried again. The message holds no user text."""
