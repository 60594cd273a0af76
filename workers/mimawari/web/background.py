"""What a server does in the background."""

from functools import partial

from mimawari.access.sessions import Sessions
from mimawari.patrol import backlog, backtest, claims, surge
from mimawari.privacy import erasure, retention
from mimawari.settings import Settings
from mimawari.store import feed, search_index
from mimawari.store.clerk import Clerk
from mimawari.store.database import Database
from mimawari.stream.background import Chores
from mimawari.watch import threads

_POLL = 0.25


def chores(database: Database, settings: Settings) -> Chores:
    alone: Chores = {
        "stand_in_for_kafka": (partial(threads.observe_outbox, database), 4 * _POLL),
        "expire_threads": (partial(threads.expire, database), 60),
    }
    return ({} if settings.kafka else alone) | {
        "watch_terms": (partial(surge.sweep, database, Clerk(database)), _POLL),
        "feed": (partial(feed.catch_up, database), _POLL),
        "finish_erasures": (partial(erasure.finish, database), 10),
        "purge": (partial(retention.purge, database), 60),
        "index": (partial(search_index.catch_up, database), _POLL),
        "back_test": (partial(backtest.advance, database), _POLL),
        "sample_backlog": (partial(backlog.sample, database), backlog.SAMPLE_EVERY / 5),
        "forget_sessions": (Sessions(database, settings).forget_expired, 600),
        "forget_skips": (partial(claims.forget_skips, database), 600),
        "forget_drafts": (partial(backtest.forget_old, database), 600),
    }
