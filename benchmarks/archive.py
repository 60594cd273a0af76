"""A large site's week, stored through the product's own paths, with made-up scores so that no model is needed."""

import random
from datetime import UTC, datetime, timedelta
from itertools import islice

import msgspec
from sqlalchemy import text

from benchmarks import workload
from mimawari.events.inbound import Article, Comment
from mimawari.patrol import verdicts
from mimawari.patrol.verdicts import Verdict
from mimawari.policy.case import Scored
from mimawari.policy.verdict import Ticket
from mimawari.store import articles, search_index, tables
from mimawari.store.clerk import Clerk
from tests.desk import staff
from tests.newsroom import assessment

FLAGGED = [
    assessment([(0, 6, "insult")], toxicity=score, insult=score, off_topic=0.1)
    for score in (0.55, 0.7, 0.85, 0.95, 0.99)
] + [assessment(off_topic=0.9)]
FINE = assessment(off_topic=0.1)


async def fill(database, size):
    """A tenth of the comments have an open item, and another twentieth a verdict."""
    clerk, draw, start = Clerk(database), random.Random(0), datetime.now(UTC) - timedelta(days=6)
    await articles.save(database, [msgspec.convert(each, Article) for each in workload.ARTICLES])
    events = enumerate(workload.comments(size))
    while batch := list(islice(events, 5000)):
        entries, judged = [], []
        for number, event in batch:
            event["created_at"] = start + timedelta(days=6) * number / size
            event["parent_id"] = f"c{draw.randrange(max(0, number - 500), number)}" if number % 4 == 3 else None
            flagged = number % 20 < 3
            entries.append(Scored(msgspec.convert(event, Comment), draw.choice(FLAGGED) if flagged else FINE))
            judged += [Ticket(event["comment_id"], 1)] * (number % 20 == 0)
        await clerk.apply(entries)
        for action, tickets in (("hide", judged[::2]), ("allow", judged[1::2])):
            verdict = Verdict(site="news", tickets=tickets, action=action, seconds=draw.randint(2, 30))
            await verdicts.judge(database, staff(f"r{draw.randrange(20)}"), verdict, await clerk.policy("news"))
        await database.write(tables.outbox.delete())


async def index(database):
    while await search_index.catch_up(database):
        pass


async def settle(database):
    """What autovacuum would have done during a real week."""
    async with database.reading() as connection:
        await connection.execute(text("VACUUM ANALYZE"))
        await connection.execute(text("CHECKPOINT"))
