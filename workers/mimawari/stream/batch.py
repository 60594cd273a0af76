"""A batch of events on its way to the store: decoded, then scored."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from typing import NamedTuple

import msgspec

from mimawari.events.decode import Refusal, decode
from mimawari.events.inbound import Article, Comment, Key
from mimawari.events.outbound import DeadLetter
from mimawari.events.scores import Assessment
from mimawari.policy.case import Scored
from mimawari.scoring.scorer import UNSCORABLE
from mimawari.store.comments import Entry, Returned, Work
from mimawari.stream.topics import REPLAYED


class Record(NamedTuple):
    """What is read of a Kafka record. An event that came another way is on no partition."""

    value: bytes | None
    topic: str = "comments"
    partition: int = -1
    offset: int = -1
    headers: Sequence[tuple[str, bytes]] = ()


class Batch:
    """An event is known by its `type`, whichever of the two topics it came on."""

    def __init__(self, records: Sequence[Record], topic_prefix: str) -> None:
        self._records, self._prefix = records, topic_prefix
        self.events = [decode(record.value or b"") for record in records]
        self.articles = [event for event in self.events if isinstance(event, Article)]
        self.comments = [event for event in self.events if isinstance(event, Comment)]

    def entries(self, assessments: Sequence[Assessment | None]) -> list[Entry]:
        """What to store, in order, given an assessment for each of `comments`."""
        entries: list[Entry] = []
        remaining = iter(assessments)
        for record, event in zip(self._records, self.events, strict=True):
            entry: Work | None
            if isinstance(event, Comment):
                assessment = next(remaining)
                entry = Scored(event, assessment, None if assessment else self._letter(record, _unscorable(event)))
            elif isinstance(event, Refusal):
                entry = self._letter(record, event)
                if event.comment:
                    entry = Scored(event.comment, None, entry, names_revision=event.names_revision)
            else:
                entry = None if isinstance(event, Article) else event
            if REPLAYED in record.headers:
                entries.append(Returned(_letter_id(record.value or b""), entry))
            elif entry:
                entries.append(entry)
        return entries

    def _letter(self, record: Record, refusal: Refusal) -> DeadLetter:
        topic = record.topic.removeprefix(self._prefix)
        return _letter(record.value or b"", refusal, topic, record.partition, record.offset)


def swept(comment: Comment, assessment: Assessment | None) -> Scored:
    """What to store for a comment that was scored anew with its article. It comes from no partition."""
    letter = None if assessment else _letter(msgspec.json.encode(comment), _unscorable(comment), "comments", -1, -1)
    return Scored(comment, assessment, letter, again=True)


def article_keys(comments: Sequence[Comment]) -> set[Key]:
    return {(comment.site, comment.article_id) for comment in comments if comment.article_id}


def scoring_inputs(comments: Sequence[Comment], leads: Mapping[Key, str]) -> tuple[list[str], list[str]]:
    return [each.text for each in comments], [leads.get((each.site, each.article_id or ""), "") for each in comments]


def _unscorable(comment: Comment) -> Refusal:
    return Refusal(*UNSCORABLE, about=comment.key)


def _letter_id(original: bytes) -> str:
    return blake2b(original, digest_size=12).hexdigest()


def _letter(original: bytes, refusal: Refusal, topic: str, partition: int, offset: int) -> DeadLetter:
    site, comment_id = refusal.about or (None, None)
    where, now = (topic, partition, offset), datetime.now(UTC)
    return DeadLetter(_letter_id(original), refusal.cause, refusal.detail, *where, site, comment_id, now, original)
