"""Ask patrol about the allowed comments that the model has most to learn from, within a daily budget."""

from collections.abc import Collection, Sequence
from datetime import timedelta
from math import ceil

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.text import essence, fold
from mimawari.policy.case import Case
from mimawari.store.docket import Docket
from mimawari.store.history import Decided
from mimawari.store.tables import review_items

_A_WORD = 2


def allowance(daily: int, window: timedelta, asked_in_a_day: int) -> int:
    return max(0, min(daily - asked_in_a_day, ceil(daily * (window / timedelta(days=1)))))


def informative(sample: Sequence[Decided], words: Collection[str], count: int) -> list[Case]:
    """Up to half hold a new word. The rest came nearest to being flagged."""
    open_ones = [each for each in sample if _is_unasked(each.case) and "exempt" not in each.decision.reasons]
    open_ones.sort(key=lambda each: -each.decision.scores.toxicity if each.decision.scores else 0)
    cases, texts = [each.case for each in open_ones], [fold(each.case.text or "") for each in open_ones]
    worded = [c for word in words for c in [e for e, text in zip(cases, texts, strict=True) if word in text][:_A_WORD]]
    chosen: dict[str, Case] = {}
    for case in [*worded[: ceil(count / 2)], *cases]:
        if len(chosen) < count:
            chosen.setdefault(essence(case.text or ""), case)
    return list(chosen.values())


async def ask(connection: AsyncConnection, site: str, cases: Sequence[Case], daily: int) -> int:
    """How many were queued. No more than a day's worth ever wait."""
    waiting = await connection.scalar(
        select(func.count()).select_from(review_items).filter_by(site=site, queue="learning")
    )
    docket = await Docket.lock(connection, [case.key for case in cases[: max(0, daily - (waiting or 0))]])
    asked = list(filter(_is_unasked, docket.cases.values()))
    for case in asked:
        case.flag = "learning"
    await docket.write()
    return len(asked)


def _is_unasked(case: Case) -> bool:
    return bool(case.text) and case.action == "allow" and case.source != "patrol" and not case.queue
