"""Articles, kept so that any worker can judge a comment against one."""

from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from sqlalchemy import func, select

from mimawari.events.inbound import LEAD, Article, Key, lead
from mimawari.store import bulk, tables
from mimawari.store.database import Database


async def save(database: Database, articles: Sequence[Article]) -> None:
    """Keep the highest revision of each article, and of equal ones the first."""
    now = datetime.now(UTC)
    # In key order, so that two workers lock them in the same order.
    ordered = sorted(articles, key=lambda each: (each.site, each.article_id))
    rows = [(each.site, each.article_id, each.revision, each.title, each.body, now) for each in ordered]
    await database.transact(
        lambda connection: bulk.upsert(connection, tables.articles, rows, ["revision", "title", "body"], "revision")
    )


async def leads(database: Database, keys: Collection[Key]) -> dict[Key, str]:
    """The lead of each of these articles that is known."""
    if not keys:
        return {}
    column = tables.articles.c
    starts = (func.substr(text, 1, LEAD) for text in (column.title, column.body))
    query = select(column.site, column.article_id, *starts)
    rows = await database.read(bulk.keyed(database.engine.name, query, tables.articles, keys))
    return {(site, article_id): lead(title, body) for site, article_id, title, body in rows}
