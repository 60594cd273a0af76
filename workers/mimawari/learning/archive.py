"""A site's unlabelled text, as stages of pairs for pre-training."""

from itertools import islice
from pathlib import Path
from typing import Any

from mimawari.errors import MimawariError
from mimawari.evaluation.examples import Remark, Thread
from mimawari.events.decode import Refusal
from mimawari.events.inbound import LEAD, Article, Comment, Delete, Key, lead
from mimawari.events.text import storable
from mimawari.files.reader import EventFile
from mimawari.progress import say

MAX_ROWS = 500_000


def read_stages(path: Path, encoding: str) -> list[list[Thread]]:
    """Rows with a `context` make one stage. Events make two: articles with comments, then comments with replies."""
    pairs: list[tuple[str, str]] = []
    events: dict[tuple[type, Key], Any] = {}
    with EventFile(path, encoding) as file:
        records = file.records()
        for number, (line, fields) in enumerate(islice(records, MAX_ROWS), 1):
            if isinstance(fields, dict) and all(isinstance(fields.get(name), str) for name in ("context", "text")):
                pairs.append((storable(fields["context"]), storable(fields["text"])))
            elif isinstance(event := file.row(number, line, fields).event, Refusal):
                say(f"{file.name}, line {line}, left out: {event.detail}")
            else:
                name = type(event), (event.site, event.article_id) if isinstance(event, Article) else event.key
                if getattr(events.get(name), "revision", -1) < getattr(event, "revision", 0):
                    events[name] = event
        if next(records, None):
            raise MimawariError(f"{path} has over {MAX_ROWS:,} rows. Split it into files, which become stages.")
    comments = {key: each for (kind, key), each in events.items() if kind is Comment and (Delete, key) not in events}
    under_articles, replies = [], []
    for comment in comments.values():
        if parent := comments.get((comment.site, comment.parent_id)):
            replies.append((parent.text, comment.text))
        elif article := events.get((Article, (comment.site, comment.article_id))):
            under_articles.append((lead(article.title, article.body), comment.text))
    stages = [threads for each in (pairs, under_articles, replies) if len(threads := _threads(each)) > 1]
    if not stages:
        raise MimawariError(
            f"{path} holds too few pairs. Give it the columns `context` and `text`, or articles and their comments "
            "as events, with two different contexts or more."
        )
    return stages


def _threads(pairs: list[tuple[str, str]]) -> list[Thread]:
    threads: dict[str, Thread] = {}
    for context, text in dict.fromkeys((context.strip()[:LEAD], text.strip()[:LEAD]) for context, text in pairs):
        if context and text:
            threads.setdefault(context, Thread(context, [])).remarks.append(Remark(text, None))
    return list(threads.values())
