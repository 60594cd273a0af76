"""A site's events, made up from a seed: comments, edits, deletes, repeats, requests and bad events."""

import json
import random
from collections import deque
from typing import Any

from mimawari.store.outbox import Message

SITE = "drill"
_FINE = ("なるほど、勉強になります。", "今後の発表を待ちたいです。", "いい試合でしたね。", "Thanks for the article.")
_ABUSE = ("お前みたいなクズは死ね。", "このゴミ野郎、消えろ。")
_ABUSIVE = 0.04
_COMMENTS_AN_ARTICLE = 200
_RECENT = 400
_MIX = {
    "comment": 800,
    "edit": 60,
    "repeat": 50,
    "delete": 30,
    "report": 20,
    "rewrite": 10,
    "plea": 10,
    "bad": 10,
    "outdated": 5,
    "early_delete": 5,
}
_Event = dict[str, Any]


class Traffic:
    """Every text starts with a tag that names its comment, by which the checker finds it wherever it is kept."""

    def __init__(self, seed: int) -> None:
        self._draw, self._count, self._texts = random.Random(seed), 0, 0
        self._recent: deque[_Event] = deque(maxlen=_RECENT)
        self._flagged: deque[_Event] = deque(maxlen=_RECENT)
        self._made: list[Message] = []
        self._articles: list[Message] = []
        self._pleaded: set[str] = set()

    def take(self, count: int) -> dict[str, list[Message]]:
        """The next events, by topic."""
        first = len(self._made)
        while len(self._made) - first + len(self._articles) < count:
            (kind,) = self._draw.choices(list(_MIX), list(_MIX.values())) if self._recent else ["comment"]
            made = getattr(self, f"_{kind}")()
            self._made.append(_message(made) if isinstance(made, dict) else made)
        articles, self._articles = self._articles, []
        return {"comments": self._made[first:], "articles": articles}

    def _comment(self) -> _Event:
        name, story = f"c{self._count}", f"a{self._count // _COMMENTS_AN_ARTICLE}"
        self._count += 1
        if self._count % _COMMENTS_AN_ARTICLE == 10:  # Its first comments come before it.
            article = {
                "type": "article",
                "site": SITE,
                "article_id": story,
                "title": "決勝戦の結果",
                "body": "野球の話題。",
            }
            self._articles.append(_message(article))
        is_abuse, author = self._draw.random() < _ABUSIVE, f"u{self._draw.randrange(5000)}"
        event = _about("comment", name, article_id=story, author_id=author, revision=1, text=self._text(name, is_abuse))
        self._recent.append(event)
        if is_abuse:
            self._flagged.append(event)
        return event

    def _edit(self) -> _Event:
        event = self._rewrite()
        event["revision"] += self._draw.choice((1, 1, 2))
        return event

    def _rewrite(self) -> _Event:
        """New text under the same revision."""
        event = self._earlier()
        event["text"] = self._text(event["comment_id"], self._draw.random() < 0.2)
        return event

    def _outdated(self) -> _Event:
        event = self._earlier()
        return event | {"revision": event["revision"] - 1, "text": self._text(event["comment_id"], False)}

    def _repeat(self) -> Message:
        """Of any age, so that some come after their comment's verdict or delete."""
        return self._draw.choice(self._made)

    def _delete(self) -> _Event:
        return _about("delete", self._earlier(flagged=0.1)["comment_id"])

    def _early_delete(self) -> _Event:
        return _about("delete", f"c{self._count}")

    def _report(self) -> _Event:
        name = self._earlier()["comment_id"]
        return _about("report", name, reporter_id=f"u{self._draw.randrange(5000)}", reason=self._text(name, False))

    def _plea(self) -> _Event:
        """An appeal or a rights-holder's request, of which a comment gets one."""
        if (name := self._earlier(flagged=0.9)["comment_id"]) in self._pleaded:
            return self._report()
        self._pleaded.add(name)
        text = self._text(name, False)
        return self._draw.choice(
            [_about("appeal", name, note=text), _about("report", name, reason=text, rights_holder=True)]
        )

    def _bad(self) -> Message:
        name = f"c{self._count}" if self._draw.random() < 0.5 else f"x{self._texts}"
        text = self._text(name, False)
        key, whole = _message(_about("comment", name, text=text))
        flaws = whole[:-2], _about("comment", name, text=text, created_at="soon"), _about("like", name, text=text)
        flawed = self._draw.choice(flaws) if self._draw.random() < 0.97 else _about("comment", name, text=text * 2000)
        return key, flawed if isinstance(flawed, bytes) else _message(flawed)[1]

    def _earlier(self, flagged: float = 0.3) -> _Event:
        """Often one that patrol is looking at."""
        return self._draw.choice(self._flagged if self._flagged and self._draw.random() < flagged else self._recent)

    def _text(self, name: str, is_abuse: bool) -> str:
        self._texts += 1
        return f"[[{name}:{self._texts}]] {self._draw.choice(_ABUSE if is_abuse else _FINE)}"


def _about(kind: str, name: str, **fields: object) -> _Event:
    return {"type": kind, "site": SITE, "comment_id": name} | fields


def _message(event: _Event) -> Message:
    return (event.get("comment_id") or event["article_id"]).encode(), json.dumps(event, ensure_ascii=False).encode()
