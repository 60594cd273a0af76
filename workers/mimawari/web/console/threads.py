"""Hot threads, and holding or closing a comment section."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Form, Query, Response

from mimawari.events.inbound import MAX_ID
from mimawari.events.signals import Section
from mimawari.store import articles, sections
from mimawari.watch import threads
from mimawari.watch.thread import RAISE, Point
from mimawari.web import charts
from mimawari.web.console.visit import Lead, Reviewer, see

router = APIRouter(prefix="/threads")
_SHOWN = 25


@router.get("")
async def hottest(visit: Reviewer) -> Response:
    found = await threads.hottest(visit.database, visit.sites, _SHOWN)
    async with visit.database.reading() as connection:
        restricted = await sections.restricted(connection, visit.sites, 4 * _SHOWN)
    listed = [(row, thread.latest(), _plots(thread.points(), ["risk"])["risk"]) for row, thread in found]
    return visit.page("threads", threads=listed, restricted=restricted, charts=charts)


@router.get("/one")
async def thread(visit: Reviewer, article: Annotated[str, Query(min_length=1, max_length=MAX_ID)]) -> Response:
    key = visit.site, article
    found, title = await threads.find(visit.database, key), (await articles.leads(visit.database, [key])).get(key, "")
    async with visit.database.reading() as connection:
        section = await sections.state_of(connection, *key)
    plots = _plots(found.points(), Point._fields[1:]) if found else {}
    about: dict[str, Any] = {"article": article, "title": title.partition("\n")[0], "section": section}
    return visit.page("thread", thread=found, plots=plots, charts=charts, raised_at=RAISE, **about)


@router.post("/section")
async def change_section(
    visit: Lead, article: Annotated[str, Form(min_length=1, max_length=MAX_ID)], state: Annotated[Section, Form()]
) -> Response:
    await visit.database.transact(lambda c: sections.change(c, visit.site, article, state, visit.staff.name))
    visit.station.relay.wake()
    return see("/threads/one", site=visit.site, article=article)


def _plots(points: list[Point], names: Sequence[str]) -> dict[str, charts.Line]:
    moments = [point.moment for point in points]
    return {
        name: charts.line([(at, getattr(e, name)) for at, e in zip(moments, points, strict=True)], top=1)
        for name in names
    }
