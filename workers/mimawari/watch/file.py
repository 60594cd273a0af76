"""Flame watch on a file, by the stream's own logic."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain

from msgspec import Struct

from mimawari.events.decode import Refusal
from mimawari.events.inbound import Article, Comment, Key, lead
from mimawari.events.signals import Signal, signal
from mimawari.files.reader import Row
from mimawari.scoring.scorer import MAX_ROWS, UNSCORABLE, Scorer, assess
from mimawari.watch.thread import Attention, Thread

_LATEST = datetime(8000, 1, 1, tzinfo=UTC)
"""Not now: local times with no zone lie in the future, and their order is all that matters."""


class Flame(Struct, frozen=True):
    """An article's thread. The factors are as they stood at the peak."""

    site: str
    article_id: str
    comments: int
    peak_risk: float
    deviation: float
    expression: float
    topicality: float
    speed: float
    peak_at: datetime
    first_alert_at: datetime | None


async def signals_in(rows: Iterable[Row], scorer: Scorer, fault: Callable[[int, str], None]) -> dict[Key, list[Signal]]:
    """By article, whatever the order of the rows. A comment counts once, as it was first written."""
    articles: dict[Key, Article] = {}
    comments: dict[Key, tuple[int, Comment]] = {}
    for line, _, event in rows:
        if isinstance(event, Refusal):
            fault(line, event.detail)
        elif isinstance(event, Article):
            key = event.site, event.article_id
            articles[key] = max(articles.get(key, event), event, key=lambda each: each.revision)
        elif isinstance(event, Comment):
            comments[event.key] = min(
                comments.get(event.key, (line, event)), (line, event), key=lambda e: e[1].revision
            )
    usable = []
    for line, comment in comments.values():
        if comment.article_id and comment.created_at:
            usable.append((line, comment, (comment.site, comment.article_id), comment.posted_at(_LATEST)))
        elif comment.article_id:
            fault(line, "`created_at` is missing, or is not a time with its year first, as in 2027-01-02 09:00")
        else:
            fault(line, "`article_id` is missing, so the comment is in no thread")
    leads = {key: lead(each.title, each.body) for key, each in articles.items()}
    found: dict[Key, list[Signal]] = {}
    for start in range(0, len(usable), 2 * MAX_ROWS):  # Two calls at a time, so that no core waits for the other.
        halves = usable[start : start + MAX_ROWS], usable[start + MAX_ROWS : start + 2 * MAX_ROWS]
        calls = (assess(scorer, [e[1].text for e in half], [leads.get(e[2], "") for e in half]) for half in halves)
        assessments = chain(*await asyncio.gather(*calls))
        for (line, comment, key, posted_at), assessment in zip(chain(*halves), assessments, strict=True):
            if assessment:
                found.setdefault(key, []).append(signal(comment, assessment, posted_at))
            else:
                fault(line, UNSCORABLE[1])
    return found


def flames(signals: Mapping[Key, list[Signal]]) -> Iterator[Flame]:
    threads, counts = {key: Thread() for key in signals}, dict[str, Counter[int]]()
    for key, thread in threads.items():
        counts.setdefault(key[0], Counter()).update(thread.admit(signals[key]))
    sites = {site: Attention(each) for site, each in counts.items()}
    for key, thread in threads.items():
        thread.read(sites[key[0]])
        yield flame_of(key, thread)


def flame_of(key: Key, thread: Thread) -> Flame:
    peak, alerted = thread.peak(), thread.first_alert_at
    first_alert_at = None if alerted is None else datetime.fromtimestamp(alerted, UTC)
    return Flame(*key, thread.comments, *peak[1:], peak.moment, first_alert_at)
