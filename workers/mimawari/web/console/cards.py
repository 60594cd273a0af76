"""A card: one comment with its dossier and the forms that decide it."""

from collections.abc import Sequence
from hashlib import blake2b
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.errors import Rebuff
from mimawari.events.outbound import Reason
from mimawari.patrol import dossier
from mimawari.patrol.dossier import Dossier
from mimawari.patrol.verdicts import MOST_AT_ONCE
from mimawari.policy.site import Policy
from mimawari.policy.statement import grounds
from mimawari.policy.verdict import Ticket, last_automatic, standing_reasons
from mimawari.web.console.visit import Visit

KEYED_REASONS: tuple[Reason, ...] = (
    *("insult", "violence", "sexual", "hate", "profanity", "off_topic", "contact_details", "spam", "rights", "other"),
)
"""On the keys 1 to 9 and 0."""


class Seen(Struct, frozen=True, array_like=True):
    """What a card showed. Its forms send this back, so a verdict is on exactly that."""

    site: str
    tickets: Annotated[list[Ticket], Meta(min_length=1, max_length=MOST_AT_ONCE)]
    blind: bool = False

    @classmethod
    def read(cls, text: str) -> "Seen":
        try:
            if "\\u0000" not in text.replace("\\\\", ""):
                return msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError):
            pass
        raise Rebuff(
            "フォームが壊れています。ページを読み込み直してください。", "The form is broken. Load the page again."
        )

    @property
    def name(self) -> str:
        return blake2b(msgspec.json.encode(self), digest_size=8).hexdigest()

    @property
    def keys(self) -> list[tuple[str, str]]:
        return [(self.site, ticket.comment_id) for ticket in self.tickets]


async def cards(visit: Visit, wanted: Sequence[Seen]) -> str:
    if not wanted:
        return ""
    policies = await visit.station.clerk.policies({each.site for each in wanted})
    async with visit.database.reading() as connection:
        return "".join([await _card(visit, connection, each, policies.of(each.site)) for each in wanted])


async def _card(visit: Visit, connection: AsyncConnection, seen: Seen, policy: Policy) -> str:
    found = await dossier.gather(connection, seen.keys[0])
    return card(visit, seen, found, policy, "/review/act") if found else ""


def card(visit: Visit, seen: Seen, found: Dossier, policy: Policy, target: str) -> str:
    """A blind card shows what the first reviewer saw, and nothing of what they found."""
    decisions = found.decisions[: last_automatic(found.decisions).seq] if seen.blind else found.decisions
    why, usual = (
        grounds(decisions[-1], found.case.text, policy, visit.language),
        standing_reasons(found.case, decisions),
    )
    values = {"decision": decisions[-1], "grounds": why, "usual": usual, "keyed": KEYED_REASONS}
    return visit.html("card", seen=seen, dossier=found, case=found.case, target=target, **values)
