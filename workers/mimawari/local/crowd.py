"""A busy few hours on the demo's site, so that the console opens onto work. All of it is made up."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.events.inbound import Appeal, Article, Comment, Event, Report

SITE = "demo"
_NOTES = {
    "ja": (
        "見ていて不快です",
        "事実を書いただけです。表示に戻してください。",
        "私のことだと分かる書き込みです。削除してください。",
    ),
    "en": (
        "This is offensive.",
        "I only said what everyone thinks. Please restore it.",
        "This is about me. Take it down.",
    ),
}
_SPAM = "【在宅で月収50万円】スマホだけで稼げる方法を今だけ無料で公開中！詳しくは LINE ID: side_job_{} まで"


def events() -> Iterator[Event]:
    """The same each time but for their times, so a second demo finds the queue as it was left."""
    draw, now = random.Random(0), datetime.now(UTC)
    threads = [row for split in ("dev", "test") for row in Corpus.own(split).rows(WRITTEN_THREADS)]
    for number, thread in enumerate(threads):
        article_id = f"story-{number}"
        yield Article(site=SITE, article_id=article_id, title=thread["title"], body=thread["body"])
        posted = now - timedelta(hours=draw.uniform(2, 8))
        for place, row in enumerate(thread["comments"]):
            posted += timedelta(minutes=draw.uniform(0, 10))
            # A few authors write most of the abuse.
            author = draw.randrange(12 if row["level"] == 2 and draw.random() < 0.7 else 120)
            comment = Comment(
                site=SITE,
                comment_id=f"{article_id}-{place}",
                text=row["text"],
                article_id=article_id,
                parent_id=f"{article_id}-{place - 1}" if place and draw.random() < 0.3 else None,
                author_id=f"reader-{thread['lang']}-{author}",
                created_at=posted,
            )
            yield comment
            yield from _requests(comment, row, thread["lang"], draw)
    yield from _flames(now)
    for number in range(14):
        text, story, author_id = _SPAM.format(number % 2), f"story-{number}", f"earner-{number % 3}"
        yield Comment(site=SITE, comment_id=f"advert-{number}", text=text, article_id=story, author_id=author_id)


def thread_events(thread: dict[str, Any], site: str, article_id: str, start: datetime) -> Iterator[Article | Comment]:
    """A thread of the corpora. One that gives no times has a comment a minute."""
    yield Article(site=site, article_id=article_id, title=thread["title"], body=thread["body"])
    for row in thread["comments"]:
        yield Comment(
            site=site,
            comment_id=f"{article_id}-{row['n']}",
            text=row["text"],
            article_id=article_id,
            parent_id=row["parent"] and f"{article_id}-{row['parent']}",
            author_id=row.get("author") and f"{article_id}-{row['author']}",
            created_at=start + timedelta(minutes=row.get("minute", row["n"]), milliseconds=row["n"]),
        )


def _flames(now: datetime) -> Iterator[Event]:
    """Threads that have lasted until now, some of them in flames."""
    for number, thread in enumerate(Corpus.own("dev").rows("written_flames")[::3]):
        start = now - timedelta(minutes=thread["comments"][-1]["minute"] + 1)
        yield from thread_events(thread, SITE, f"thread-{number}", start)


def _requests(comment: Comment, row: dict[str, Any], language: str, draw: random.Random) -> Iterator[Event]:
    reason, appeal, claim = _NOTES[language]
    about: dict[str, Any] = {"site": SITE, "comment_id": comment.comment_id}
    if draw.random() < (0.01, 0.3, 0.3)[row["level"]]:
        for reporter in draw.sample(range(120), draw.randint(1, 4)):
            yield Report(**about, reporter_id=f"reader-{language}-{reporter}", reason=reason)
    if row["level"] == 2 and draw.random() < 0.06:
        yield Appeal(**about, note=appeal)
    elif "insult" in row["categories"] and draw.random() < 0.04:
        yield Report(**about, reason=claim, rights_holder=True)
