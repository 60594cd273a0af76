"""A batch of Kafka records on its way to the store: decoded, then scored."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from hashlib import blake2b

from aiokafka import ConsumerRecord

from mimawari.events.decode import Refusal, decode
from mimawari.events.inbound import Article, Comment, Key
from mimawari.events.outbound import DeadLetter
from mimawari.events.scores import Assessment
from mimawari.policy.case import Scored
from mimawari.scoring.scorer import UNSCORABLE
from mimawari.store.comments import Entry, Refused
from mimawari.stream.topics import REPLAYED


class Batch:
    """An event is known by its `type`, whichever of the two topics it came on."""

    def __init__(self, records: Sequence[ConsumerRecord], topic_prefix: str) -> None:
        self._records, self._prefix = records, topic_prefix
        self._events = [decode(record.value or b"") for record in records]
        self.articles = [event for event in self._events if isinstance(event, Article)]
        self.comments = [event for event in self._events if isinstance(event, Comment)]

    def entries(self, assessments: Sequence[Assessment | None]) -> list[Entry]:
        """What to store, in order, given an assessment for each of `comments`."""
        entries: list[Entry] = []
        remaining = iter(assessments)
        for record, event in zip(self._records, self._events, strict=True):
            again = REPLAYED in record.headers
            if isinstance(event, Comment):
                assessment = next(remaining)
                letter = None if assessment else self._letter(record, Refusal(*UNSCORABLE, about=event.key))
                entries.append(Scored(event, assessment, letter, again))
            elif isinstance(event, Refusal):
                letter = self._letter(record, event)
                entries.append(Scored(event.comment, None, letter, again) if event.comment else Refused(letter, again))
            elif not isinstance(event, Article):
                entries.append(event)
        return entries

    def _letter(self, record: ConsumerRecord, refusal: Refusal) -> DeadLetter:
        original = record.value or b""
        site, comment_id = refusal.about or (None, None)
        return DeadLetter(
            id=blake2b(original, digest_size=12).hexdigest(),
            cause=refusal.cause,
            detail=refusal.detail,
            topic=record.topic.removeprefix(self._prefix),
            partition=record.partition,
            offset=record.offset,
            site=site,
            comment_id=comment_id,
            received_at=datetime.now(UTC),
            original=original,
        )


def article_keys(comments: Sequence[Comment]) -> set[Key]:
    return {(comment.site, comment.article_id) for comment in comments if comment.article_id}


def scoring_inputs(comments: Sequence[Comment], leads: Mapping[Key, str]) -> tuple[list[str], list[str]]:
    return [each.text for each in comments], [leads.get((each.site, each.article_id or ""), "") for each in comments]
