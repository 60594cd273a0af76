"""The comments that a bulk action would change: an author's, or the near-duplicates of one."""

import time
from typing import Any, NamedTuple

import numpy as np

from mimawari.events.grams import Grams
from mimawari.events.text import fold, one_line
from mimawari.patrol.search import PATIENCE
from mimawari.patrol.verdicts import MOST_AT_ONCE
from mimawari.policy.case import Case
from mimawari.policy.verdict import Finding
from mimawari.store import bulk, search_index
from mimawari.store.database import Database
from mimawari.store.history import CURRENT, Decided
from mimawari.store.tables import comments

ALIKE = 0.6
"""The least share of two texts' grams that both have."""
_PIECES, _SHORTEST_PIECE, _GRAMS_A_PIECE = 6, 4, 6


class Selection(NamedTuple):
    comments: list[Decided]
    before: int | None = None
    """Where older comments are still to be compared, if any are."""
    is_cut: bool = False
    """There are more than one action takes. Those that it changes drop out of the next selection."""


async def by_author(database: Database, site: str, author_id: str, action: Finding) -> Selection:
    theirs = _would_change(action).where(comments.c.site == site, comments.c.author_id == author_id)
    rows = await database.read(theirs.order_by(comments.c.created_at.desc()).limit(MOST_AT_ONCE + 1))
    return Selection(list(map(Decided.of, rows[:MOST_AT_ONCE])), None, len(rows) > MOST_AT_ONCE)


async def like(database: Database, model: Case, action: Finding, before: int | None = None) -> Selection:
    site, found, deadline = model.site, list[Decided](), time.monotonic() + PATIENCE
    its = search_index.text_grams(site, model.text or "")
    if not len(its):
        return Selection([])
    async with database.reading() as connection:
        async for stretch, end in search_index.candidates(connection, site, _pieces(model, its), before):
            theirs = await search_index.stored_grams(connection, site, [row.comment_id for row in stretch])
            keys = [(site, name) for name, grams in theirs.items() if _are_alike(its, grams)]
            read = map(Decided.of, await bulk.fetch(connection, _would_change(action), comments, keys))
            # By the text as it is now, since the index may not have caught up with an edit.
            found += [each for each in read if _are_alike(its, search_index.text_grams(site, each.case.text or ""))]
            if len(found) > MOST_AT_ONCE:
                return Selection(found[:MOST_AT_ONCE], None, True)
            if time.monotonic() > deadline:
                return Selection(found, end or None)
    return Selection(found)


def _would_change(action: Finding) -> Any:
    """Leaves out what someone must decide by itself."""
    case = comments.c
    free = CURRENT.where(*(~each for each in (case.deleted, case.appealed, case.rights_holder, case.escalated)))
    free = free.where(case.flag.is_distinct_from("second"))
    if action == "hide":
        return free.where((case.source != "patrol") | (case.action != "hide"))
    return free.where((case.action != "allow") | case.flag.is_not(None) | case.reported)


def _pieces(model: Case, its: Grams) -> list[list[int]]:
    """A near-duplicate is likely to keep some piece of the text whole, and so that piece's grams."""
    folded = fold(one_line(model.text or ""))
    length = max(_SHORTEST_PIECE, len(folded) // _PIECES)
    pieces = (folded[start : start + length] for start in range(0, max(1, len(folded) - length + 1), length))
    grams = (np.intersect1d(search_index.text_grams(model.site, piece), its) for piece in pieces)
    return [each[:_GRAMS_A_PIECE].tolist() for each in grams if len(each) > 1] or [its[:_GRAMS_A_PIECE].tolist()]


def _are_alike(one: Grams, other: Grams) -> bool:
    shared = len(np.intersect1d(one, other, assume_unique=True))
    return shared >= ALIKE * (len(one) + len(other) - shared)
