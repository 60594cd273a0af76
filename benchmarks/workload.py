"""Distinct comments under 100 articles, put together from sentences that the model was not trained on."""

import random
import re
from pathlib import Path

from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.events.inbound import lead

LENGTHS = {"short": 1, "news": 175}
"""Sentences are joined until they pass this many characters."""

_THREADS = [row for split in ("dev", "test") for row in Corpus(Path(), split).rows(WRITTEN_THREADS)]
_STORIES = [thread for thread in _THREADS if thread["lang"] == "ja"][:100]
_STORIES_EACH = 8
"""Stories to an article, which makes it as long as a real one."""

ARTICLES = [
    {"type": "article", "site": "news", "article_id": f"a{n}", "title": story["title"]}
    | {"body": "".join(each["body"] for each in (_STORIES * 2)[n : n + _STORIES_EACH])}
    for n, story in enumerate(_STORIES)
]
LEADS = {each["article_id"]: lead(each["title"], each["body"]) for each in ARTICLES}


def _sentences(threads):
    """The sentences of fine comments, and those of abusive ones that hold the abuse."""
    fine, abusive = [], []
    for row in (row for thread in threads for row in thread["comments"]):
        for match in re.finditer(r"[^。.]{2,}", row["text"]):
            if row["level"] == 0:
                fine.append(match[0])
            elif row["level"] == 2 and any(match.start() <= start < match.end() for start, _ in row["spans"]):
                abusive.append(match[0])
    return fine, abusive


def comments(count, length="news", name="c", abuse=0.03, language="ja"):
    """Japanese ones are about their article. English ones are under the same articles, and so off topic."""
    threads = [thread for thread in _THREADS if thread["lang"] == language]
    draw, abusive, stop = random.Random(name), _sentences(threads)[1], {"ja": "。", "en": ". "}[language]
    pools = [_sentences((threads[: len(ARTICLES)] * 3)[n : n + _STORIES_EACH])[0] for n in range(len(ARTICLES))]
    for number in range(count):
        article = draw.randrange(len(ARTICLES))
        text = draw.choice(abusive if draw.random() < abuse else pools[article])
        while len(text) < LENGTHS[length]:
            text += stop + draw.choice(pools[article])
        yield {
            "type": "comment",
            "site": "news",
            "comment_id": f"{name}{number}",
            "text": f"{text} {number}",
            "article_id": f"a{article}",
            "author_id": f"u{draw.randrange(10_000)}",
            "created_at": "2027-01-02T09:00:00Z",
        }
