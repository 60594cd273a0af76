"""The peer: a plain batched Faust agent, with the worker's own decoding, policy, SQL, outbox and acks=all."""

import asyncio
import gc
import tempfile

import faust
import uvloop

from benchmarks.constant_worker import ConstantScorer
from mimawari.settings import load_settings
from mimawari.store import articles, outbox
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream.batch import Batch, Record, article_keys, scoring_inputs


async def main():
    settings = load_settings()
    database, scorer = Database(settings.database()), ConstantScorer()
    clerk = Clerk(database)
    app = faust.App(
        f"{settings.topic_prefix}faust",
        broker=f"kafka://{settings.kafka}",
        value_serializer="raw",
        producer_acks=-1,
        web_enabled=False,
        topic_disable_leader=True,
        datadir=tempfile.mkdtemp(dir=settings.home.parent),
    )
    topics = {name: app.topic(settings.topic_prefix + name) for name in outbox.WHOLE}

    @app.agent(app.topic(f"{settings.topic_prefix}articles", f"{settings.topic_prefix}comments"))
    async def moderate(stream):
        # The worker's own wait would close Faust's batches before they are full.
        async for values in stream.take(settings.batch_size, within=0.25):
            batch = Batch([Record(value) for value in values], settings.topic_prefix)
            if batch.articles:
                await articles.save(database, batch.articles)
            leads = await articles.leads(database, article_keys(batch.comments))
            assessments = await scorer.score(*scoring_inputs(batch.comments, leads))
            await clerk.apply(batch.entries(assessments))
            if parcels := await outbox.claim(database):
                messages = [(topics[parcel.topic], *message) for parcel in parcels for message in parcel.messages]
                await asyncio.gather(*[await to.send(key=key, value=value) for to, key, value in messages])
                await outbox.mark_sent(database, parcels)

    app.finalize()
    await app.start()
    # The worker's own setting, so that it is no part of the difference.
    gc.freeze()
    gc.set_threshold(50_000)
    await asyncio.Event().wait()


if __name__ == "__main__":
    uvloop.run(main())
