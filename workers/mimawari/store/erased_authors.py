"""Authors who were erased, by a digest of their id, so that what they wrote before is not stored again."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from hashlib import blake2b

from sqlalchemy import select

from mimawari.events.inbound import Comment, Key
from mimawari.events.outbound import message_key
from mimawari.store.database import Database
from mimawari.store.tables import erased_authors


def digest(site: str, author_id: str) -> bytes:
    return blake2b(message_key((site, author_id)), digest_size=16).digest()


async def among(database: Database, some: Sequence[Comment], last_erasures: Mapping[str, datetime]) -> set[Key]:
    """The comments that were written before their author's erasure. Later ones are moderated, like anyone's."""
    suspects = [
        (each.key, digest(each.site, each.author_id), each.created_at)
        for each in some
        if each.author_id and each.created_at and each.site in last_erasures
        if each.created_at <= last_erasures[each.site]
    ]
    if not suspects:
        return set()
    column, digests = erased_authors.c, {its for _, its, _ in suspects}
    query = select(column.digest, column.erased_at).where(column.site.in_(last_erasures), column.digest.in_(digests))
    erased_at: dict[bytes, datetime] = dict(map(tuple, await database.read(query)))
    return {key for key, its, created_at in suspects if its in erased_at and created_at <= erased_at[its]}
