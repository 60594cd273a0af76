"""Verdicts as training labels."""

from collections.abc import AsyncIterator
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import ColumnElement, select

from mimawari.events.outbound import ABUSE
from mimawari.patrol.verdicts import IS_BINDING
from mimawari.store import bulk
from mimawari.store.database import Database
from mimawari.store.docket import text_digest
from mimawari.store.tables import comments, earlier_texts, verdicts

_PAGE = 500


class Label(NamedTuple):
    site: str
    comment_id: str
    revision: int
    text: str
    level: int
    """2 for abuse, 1 for any other hide, and 0 for a comment that may stand."""
    categories: str
    action: str
    reasons: str
    queue: str | None
    method: str
    reviewer: str
    decided_at: datetime
    article_id: str | None
    verdict: int


async def labels(
    database: Database, site: str, which: ColumnElement[bool] = IS_BINDING, newest: int | None = None
) -> AsyncIterator[Label]:
    """The last verdict on each text that patrol has judged, unless it is undone or the text is erased."""
    own = verdicts.c
    page = select(verdicts).where(own.site == site, which).order_by(own.id).limit(_PAGE)
    before_those = page.order_by(None).order_by(own.decided_at.desc()).offset(newest).limit(1)
    after = next((row.id for row in await database.read(before_those)), 0) if newest else 0
    while rows := await database.read(page.where(own.id > after)):
        after, keys, texts = rows[-1].id, {(site, row.comment_id) for row in rows}, {}
        async with database.reading() as connection:
            under = select(comments.c.comment_id, comments.c.article_id)
            article_of = dict(map(tuple, await bulk.fetch(connection, under, comments, keys)))
            for table in (comments, earlier_texts):
                for name, text in await bulk.fetch(connection, select(table.c.comment_id, table.c.text), table, keys):
                    if text:
                        texts[name, text_digest(text)] = text
        for row in rows:
            if text := texts.get((row.comment_id, row.digest)):
                # A bulk hide says what an author or a flood is like, and not what each text is.
                reasons = [] if row.method == "bulk" else row.reasons.split()
                level = 0 if row.action == "allow" else 1 if ABUSE.isdisjoint(reasons) else 2
                kinds = " ".join(each for each in reasons if each in ABUSE - {"toxicity"} | {"profanity"})
                how = row.action, row.reasons, row.queue, row.method, row.reviewer, row.decided_at
                yield Label(
                    site, row.comment_id, row.revision, text, level, kinds, *how, article_of[row.comment_id], row.id
                )
