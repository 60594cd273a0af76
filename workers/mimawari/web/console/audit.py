"""The audit log, and exports."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

import msgspec
from fastapi import APIRouter, Response

from mimawari.access.accounts import normal_name
from mimawari.patrol import labels
from mimawari.store import audit, feedback
from mimawari.store.audit import EVERY_SITE
from mimawari.store.tables import audit_log
from mimawari.web.console.find import Before
from mimawari.web.console.visit import Lead, Visit
from mimawari.web.spreadsheet import download

router = APIRouter()
_PAGE, _EXPORT_PAGE = 100, 2000


@router.get("/audit")
async def page(visit: Lead, actor: str = "", subject: str = "", before: Before = None) -> Response:
    rows = await audit.entries(
        visit.database, _sites(visit), before, _PAGE, actor=normal_name(actor), subject=subject.strip()
    )
    entries = [(row, msgspec.json.decode(row.detail)) for row in rows]
    return visit.page(
        "audit", entries=entries, actor=actor, subject=subject, before=rows[-1].id if len(rows) == _PAGE else None
    )


@router.get("/audit.csv")
async def export_log(visit: Lead, actor: str = "", subject: str = "") -> Response:
    async def rows() -> AsyncIterator[Sequence[object]]:
        before, equal = None, {"actor": normal_name(actor), "subject": subject.strip()}
        while some := await audit.entries(visit.database, _sites(visit), before, _EXPORT_PAGE, **equal):
            for row in some:
                yield row
            before = some[-1].id

    await _note(visit, "audit")
    return download("audit", audit_log.columns.keys(), rows())


@router.get("/verdicts.csv")
async def export_labels(visit: Lead) -> Response:
    await _note(visit, "verdicts")
    rows = (label for site in visit.sites async for label in labels.labels(visit.database, site))
    return download("verdicts", labels.Label._fields, rows)


@router.get("/feedback.csv")
async def export_feedback(visit: Lead) -> Response:
    await _note(visit, "feedback")
    rows = (row for site in visit.sites async for row in feedback.everything(visit.database, site))
    return download("feedback", feedback.COLUMNS, rows)


def _sites(visit: Visit) -> list[str]:
    """Sign-ins belong to no one site, so only an admin of every site sees them."""
    return visit.sites + [EVERY_SITE] * (not visit.chosen and visit.staff.may("admin", EVERY_SITE))


async def _note(visit: Visit, what: str) -> None:
    for site in visit.sites:
        await visit.database.transact(
            partial(audit.record, site=site, actor=visit.staff.name, act="exported", file=what)
        )
