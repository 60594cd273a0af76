"""The alert topic. A message is keyed by its site and its article, which is empty for one about the whole site."""

import msgspec
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.alerts import Alert
from mimawari.events.outbound import message_key
from mimawari.store import outbox


async def post(connection: AsyncConnection, *alerts: Alert) -> None:
    messages = [
        (message_key((each.site, getattr(each, "article_id", ""))), msgspec.json.encode(each)) for each in alerts
    ]
    await outbox.post(connection, "alerts", messages)
