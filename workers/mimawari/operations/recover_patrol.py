"""Bring the records of verdicts and requests into line with decisions that were taken back."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import delete, select, update
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.inbound import Key
from mimawari.operations.recover_cases import History, Ruling, answer, rulings
from mimawari.store import bulk
from mimawari.store.docket import Docket
from mimawari.store.tables import requests, verdicts

REVIEWER = "(recovered)"
"""The topic does not say who gave a verdict. No account can have the name."""
_METHOD = "recovered"


async def record_verdicts(connection: AsyncConnection, histories: Mapping[Key, History]) -> None:
    """They count in reports. With no digest they are no training labels, and with no `turn` they cannot be undone."""
    await bulk.for_comments(connection, delete(verdicts).filter_by(method=_METHOD), histories)
    binding = select(verdicts).where(verdicts.c.method != "blind", verdicts.c.action != "escalate")
    stored = {
        (row.site, row.comment_id, row.seq): row for row in await bulk.fetch(connection, binding, verdicts, histories)
    }
    new = []
    for key, history in histories.items():
        found = [(each, stored.get((*key, each.decision.seq))) for each in rulings(history)]
        stands = [(each.decision, row.deed if row else _deed(each)) for each, row in found if not each.undone]
        for ruling, row in found:
            own = ruling.decision
            later = (deed for each, deed in stands if each.seq > own.seq and each.revision == own.revision)
            state = {"undone": ruling.undone, "overruled_by": None if ruling.undone else next(later, None)}
            if not row:
                new.append(_row(ruling, history) | state)
            elif not row.undone and (ruling.undone or row.overruled_by != state["overruled_by"]):
                await connection.execute(update(verdicts).filter_by(id=row.id).values(state))
    if new:
        await connection.execute(verdicts.insert().inline(), new)


async def hear(connection: AsyncConnection, docket: Docket, histories: Mapping[Key, History]) -> None:
    """Settle the requests that a verdict came after, and leave each case asked about by the rest."""
    waiting: dict[Key, dict[str, datetime]] = {key: {} for key in histories if not docket.cases[key].deleted}
    for row in await bulk.fetch(connection, select(requests), requests, waiting):
        history = histories[key := (row.site, row.comment_id)]
        if row.settled_at and row.settled_at not in [e.decision.decided_at for e in rulings(history) if e.undone]:
            continue
        settled_at, outcome = answer(history, row.kind, row.received_at) or (None, None)
        if settled_at != row.settled_at:
            this = update(requests).filter_by(site=row.site, comment_id=row.comment_id, digest=row.digest)
            await connection.execute(this.values(settled_at=settled_at, outcome=outcome))
        if not settled_at:
            waiting[key][row.kind] = min(row.received_at, waiting[key].get(row.kind, row.received_at))
    for key, kinds in waiting.items():
        case = docket.cases[key]
        queue, seen = case.queue, (case.appealed, case.rights_holder, case.escalated)
        case.appealed, case.rights_holder = "appeal" in kinds, "rights" in kinds
        case.reported = "report" in kinds or case.rights_holder
        case.escalated = "escalation" in kinds or "dispute" in kinds
        case.turn += seen != (case.appealed, case.rights_holder, case.escalated)
        if kinds and not queue:
            docket.opened_at[key] = min(kinds.values())


def _deed(ruling: Ruling) -> str:
    return f"{_METHOD}-{ruling.decision.seq}"


def _row(ruling: Ruling, history: History) -> dict[str, object]:
    own = ruling.decision
    prior = next((each for each in reversed(history) if each.seq < own.seq and each.source != "patrol"), own)
    return {name: getattr(own, name) for name in ("site", "comment_id", "seq", "revision", "action", "decided_at")} | {
        "deed": _deed(ruling),
        "turn": -1,
        "reasons": " ".join(own.reasons),
        "reviewer": REVIEWER,
        "method": _METHOD,
        "prior_action": prior.meant,
        "sampled": False,
        "standing": b"",
    }
