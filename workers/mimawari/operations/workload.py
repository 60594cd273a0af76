"""Distinct comments under 100 articles, put together from sentences that the model was not trained on."""

import random
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus

Event = dict[str, Any]

LENGTHS = {"short": 1, "news": 175}
"""Sentences are joined until they pass this many characters."""

_ARTICLES = 100
_STORIES_EACH = 8
"""Stories to an article, which makes it as long as a real one."""


def articles(site: str) -> list[Event]:
    stories = _threads("ja")[:_ARTICLES]
    return [
        {"type": "article", "site": site, "article_id": f"a{n}", "title": story["title"]}
        | {"body": "".join(each["body"] for each in (stories * 2)[n : n + _STORIES_EACH])}
        for n, story in enumerate(stories)
    ]


def comments(
    site: str,
    count: int,
    length: str = "news",
    name: str = "c",
    abuse: float = 0.03,
    language: str = "ja",
    one_article: bool = False,
) -> Iterator[Event]:
    """Japanese ones are about their article. English ones are under the same articles, and so off topic."""
    threads, under = _threads(language), 1 if one_article else len(_threads("ja")[:_ARTICLES])
    draw, abusive, stop = random.Random(name), _sentences(threads)[1], {"ja": "。", "en": ". "}[language]
    pools = [_sentences((threads[:_ARTICLES] * 3)[n : n + _STORIES_EACH])[0] for n in range(under)]

    def comment(number: int) -> Event:
        article = draw.randrange(under)
        text = draw.choice(abusive if draw.random() < abuse else pools[article])
        while len(text) < LENGTHS[length]:
            text += stop + draw.choice(pools[article])
        return {
            "type": "comment",
            "site": site,
            "comment_id": f"{name}{number}",
            "text": f"{text} {number}",
            "article_id": f"a{article}",
            "author_id": f"u{draw.randrange(10_000)}",
        }

    return map(comment, range(count))


@cache
def _threads(language: str) -> list[Event]:
    rows = (row for split in ("dev", "test") for row in Corpus.own(split).rows(WRITTEN_THREADS))
    return [thread for thread in rows if thread["lang"] == language]


def _sentences(threads: list[Event]) -> tuple[list[str], list[str]]:
    """The sentences of fine comments, and those of abusive ones that hold the abuse."""
    fine, abusive = [], []
    for row in (row for thread in threads for row in thread["comments"]):
        for match in re.finditer(r"[^。.]{2,}", row["text"]):
            if row["level"] == 0:
                fine.append(match[0])
            elif row["level"] == 2 and any(match.start() <= start < match.end() for start, _ in row["spans"]):
                abusive.append(match[0])
    return fine, abusive
