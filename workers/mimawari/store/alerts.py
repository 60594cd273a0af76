"""Alerts about a whole site."""

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.alerts import BrakeAlert, DriftAlert, ModelChange
from mimawari.events.outbound import message_key
from mimawari.store import outbox


async def post(connection: AsyncConnection, *alerts: BrakeAlert | DriftAlert | ModelChange) -> None:
    await outbox.post(connection, "alerts", [(message_key((e.site, "")), msgspec.json.encode(e)) for e in alerts])
