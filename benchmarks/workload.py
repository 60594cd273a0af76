"""Distinct comments under 100 articles, put together from sentences that the model was not trained on."""

import random

from mimawari.events.inbound import lead
from mimawari.places import resource
from tests.newsroom import SAMPLE, article, comment, json_lines

LENGTHS = {"short": 1, "news": 175}
"""Sentences are joined until they pass this many characters."""

_THREADS = json_lines((resource("data") / "written_threads.jsonl").read_text())
_HELD_OUT = [row for t in _THREADS if t["lang"] == "ja" and t["split"] != "train" for row in t["comments"]]
_FINE, _ABUSE = (
    [sentence for row in _HELD_OUT if row["level"] == level for sentence in row["text"].split("。") if sentence]
    for level in (0, 2)
)
_STORIES = json_lines(SAMPLE.read_text())[:3]

ARTICLES = [article(f"a{n}", f"{_STORIES[n % 3]['title']} {n}", _STORIES[n % 3]["body"]) for n in range(100)]
LEADS = {each["article_id"]: lead(each["title"], each["body"]) for each in ARTICLES}


def comments(count, length="news", name="c"):
    """3% start with a sentence of an abusive comment."""
    draw = random.Random(name)
    for number in range(count):
        text = draw.choice(_ABUSE if draw.random() < 0.03 else _FINE)
        while len(text) < LENGTHS[length]:
            text += "。" + draw.choice(_FINE)
        yield comment(
            f"{name}{number}",
            f"{text} {number}",
            article_id=draw.choice(ARTICLES)["article_id"],
            author_id=f"u{draw.randrange(10_000)}",
            created_at="2027-01-02T09:00:00Z",
        )
