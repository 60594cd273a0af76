"""The store, driven without Kafka or a model."""

from msgspec.structs import replace
from sqlalchemy import select

from mimawari.access.staff import Staff
from mimawari.patrol import claims, verdicts
from mimawari.patrol.claims import Wish
from mimawari.patrol.verdicts import Verdict
from mimawari.policy.site import parse_policies
from mimawari.policy.verdict import Ticket
from mimawari.settings import Settings
from mimawari.store import articles, comments, dead_letters, policies, tables
from mimawari.store.clerk import Clerk
from mimawari.stream.batch import Batch, Record, article_keys, swept
from mimawari.stream.topics import REPLAYED
from mimawari.web import background
from tests.newsroom import MODEL, as_bytes, assessment

TOXICITY = {"fine": 0.01, "rude": 0.6, "abuse": 0.99}
POLICY = "[sites.news]\nversion = 1\naudit_rate = 0\n"
LIVE = object()


def staff(name, role="reviewer", site="news"):
    return Staff(name, {site: role})


class Desk:
    """The worker's path from bytes to the store, with a text's first word for a model."""

    def __init__(self, database):
        self.database, self.clerk, self.policy = database, Clerk(database), POLICY

    async def go_live(self, toml=POLICY):
        """From now on, decide by the database's policy."""
        await policies.adopt(self.database, parse_policies(toml, "policy"))
        self.policy = LIVE

    async def send(self, *events, policy=None, model=MODEL, replayed=False):
        policy = policy or self.policy
        headers = [REPLAYED] if replayed else []
        records = [Record(as_bytes(event), "comments", 0, offset, headers) for offset, event in enumerate(events)]
        batch = Batch(records, "")
        await articles.save(self.database, batch.articles)
        entries = batch.entries(await self.score(batch.comments, model))
        if policy is LIVE:
            outcome = await self.clerk.apply(entries)
        else:
            outcome = await comments.apply(self.database, entries, parse_policies(policy, "policy"))
        return [(each.revision, each.seq, each.action) for each in outcome.decisions]

    async def score(self, some, model=MODEL):
        leads = await articles.leads(self.database, article_keys(some))
        return [
            model
            and assessment(
                toxicity=TOXICITY[each.text.split()[0]],
                off_topic=0.1 if (each.site, each.article_id) in leads else None,
                model=model,
            )
            for each in some
        ]

    async def sweep(self, model=MODEL):
        waiting = await comments.awaiting(self.database, 100)
        scored = list(map(swept, waiting, await self.score(waiting, model)))
        return (await comments.apply(self.database, scored, parse_policies(POLICY, "policy"))).decisions

    async def judge(self, seq, action):
        ticket = replace(await self.ticket("c1"), seq=seq)
        return (await self.rule(staff("r1"), action, ticket)).decisions[0]

    async def ticket(self, name, site="news"):
        (row,) = await self.database.read(select(tables.comments).filter_by(site=site, comment_id=name))
        return Ticket(name, row.seq, row.turn)

    async def rule(self, who, action, *about, **fields):
        """A verdict on tickets, or on comments as they are now."""
        tickets = [await self.ticket(each) if isinstance(each, str) else each for each in about]
        verdict = Verdict(site="news", tickets=tickets, action=action, **fields)
        return await verdicts.judge(self.database, who, verdict, await self.clerk.policy("news"))

    async def hold(self, who, afresh=False, **wish):
        """The names in each of a reviewer's claims."""
        held = await claims.hold(self.database, who, Wish(**wish), afresh=afresh)
        return [" ".join(ticket.comment_id for ticket in claim.tickets) for claim in held]

    async def shown(self):
        return {row.comment_id: row.action for row in await self.rows(tables.comments)}

    async def catch_up(self):
        """All that a server's background process would do by now."""
        for chore, _ in background.chores(self.database, Settings()).values():
            while await chore():
                pass

    async def rows(self, table):
        return await self.database.read(select(table).order_by(*table.primary_key))

    async def queues(self):
        return {row.comment_id: row.queue for row in await self.rows(tables.review_items)}

    async def everything(self):
        return {table.name: await self.rows(table) for table in tables.metadata.sorted_tables}

    async def letters(self):
        return [letter async for letter in dead_letters.waiting(self.database)]
