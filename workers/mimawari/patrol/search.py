"""Search a site's comments, newest first, by the matching that block phrases use."""

import re
import time
from typing import Literal, NamedTuple

from msgspec import Struct

from mimawari.errors import Rebuff
from mimawari.events.text import Span, fold, one_line, unfold
from mimawari.policy.phrases import Phrases
from mimawari.store import history, search_index
from mimawari.store.database import Database
from mimawari.store.history import Decided

PAGE = 30
LONGEST_QUERY = 200
PATIENCE = 0.15
"""Seconds after which a search gives what it has, with the place to go on from."""
_MOST_GRAMS = 12
_READ_AT_ONCE = 100
_TERM = re.compile(r'["“”「]([^"“”」]+)["“”」]|(\S+)')

State = Literal["visible", "hidden", "waiting"]


class Query(Struct, frozen=True):
    words: str = ""
    author: str | None = None
    article: str | None = None
    state: State | None = None


class Hit(NamedTuple):
    decided: Decided
    spans: list[Span]


class Found(NamedTuple):
    hits: list[Hit]
    before: int | None
    """Where older comments are still to be searched, if any are."""


async def search(database: Database, site: str, query: Query, before: int | None = None, page: int = PAGE) -> Found:
    """A comment must hold every term. One whose id is the query comes first."""
    if len(query.words) > LONGEST_QUERY:
        raise Rebuff(f"検索語は {LONGEST_QUERY} 文字までです。", f"A search has at most {LONGEST_QUERY} characters.")
    terms = [term for quoted, bare in _TERM.findall(query.words) if fold(term := quoted or bare).strip()]
    matchers = [Phrases([term], []) for term in terms]
    wanted = search_index.text_grams(site, " | ".join(terms)).tolist()[:_MOST_GRAMS]
    wanted += [search_index.author_tag(site, query.author)] if query.author else []
    wanted += [search_index.article_tag(site, query.article)] if query.article else []
    deadline = time.monotonic() + PATIENCE
    async with database.reading() as connection:
        named = await history.current(connection, [(site, query.words.strip())] if terms and before is None else [])
        hits = [Hit(each, []) for each in named.values() if _is_wanted(each, query)]
        async for stretch, end in search_index.candidates(connection, site, [wanted], before):
            for start in range(0, len(stretch), _READ_AT_ONCE):
                some = stretch[start : start + _READ_AT_ONCE]
                read = await history.current(connection, {(site, row.comment_id) for row in some} - set(named))
                for place, name in some:
                    each = read.get((site, name))
                    if each and _is_wanted(each, query) and (hit := _match(each, matchers)):
                        hits.append(hit)
                        if len(hits) == page:
                            return Found(hits, place or None)
                if time.monotonic() > deadline:
                    return Found(hits, some[-1].place or None)
            if time.monotonic() > deadline:
                return Found(hits, end or None)
    return Found(hits, None)


def _is_wanted(decided: Decided, query: Query) -> bool:
    case = decided.case
    if case.deleted or query.author not in (None, case.author_id) or query.article not in (None, case.article_id):
        return False
    if query.state == "waiting":
        return case.queue is not None
    return not query.state or (case.queue != "second" and (case.action == "hide") == (query.state == "hidden"))


def _match(decided: Decided, matchers: list[Phrases]) -> Hit | None:
    line = one_line(decided.case.text or "")
    folded, spans = fold(line) if matchers else "", []
    for matcher in matchers:
        if not (found := matcher.blocked(folded)):
            return None
        spans += found
    return Hit(decided, unfold(line, spans) if spans else [])
