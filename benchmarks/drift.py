"""How often drift alerts on undrifted traffic, and how soon on drifted. Usage: python -m benchmarks.drift DATA [SEED]

Comments go through the store and the loop's own job, with the default bundle's scores and scripted verdicts.
"""

import asyncio
import json
import sys
from collections import Counter
from itertools import count
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.cluster import KMeans

from mimawari.drill import slang
from mimawari.evaluation.corpus import THREADS, Corpus
from mimawari.events.inbound import lead
from mimawari.loop import windows
from mimawari.loop.chores import Loop
from mimawari.scoring.build import serving_bundle
from mimawari.scoring.in_process import InProcessScorer
from mimawari.scoring.relevance import Relevance
from mimawari.settings import Settings
from mimawari.store.database import Database
from tests.desk import Desk, staff
from tests.newsroom import article, comment

WINDOW, TOPICS, BEFORE_A_CHANGE = 300, 24, 12
ERRING = 0.03
"""How often the scripted patrol gives the other verdict."""
NAMES = count()


class Site(Desk):
    def __init__(self, database, scorer, known, random):
        super().__init__(database)
        self._scorer, self._known, self._random = scorer, known, random

    async def score(self, some, model=None):
        new = list({each.text for each in some} - self._known.keys())
        self._known |= zip(new, await self._scorer.score(new, [""] * len(new)) if new else [], strict=True)
        return [self._known[each.text] for each in some]

    async def live_through(self, threads):
        """Patrol reads every hide, the audit sample, and the abuse that was missed, as if it were reported."""
        levels, events = {}, []
        for title, body, rows in threads:
            events.append(article(under := f"a{next(NAMES)}", title, body))
            for text, level in rows:
                events.append(comment(name := f"c{next(NAMES)}", text, article_id=under))
                levels[name] = level
        await self.send(*events)
        async with self.database.reading() as connection:
            found = await windows.history.current(connection, [("news", name) for name in levels])
        verdicts = {"hide": [], "allow": []}
        for (_, name), (case, _) in found.items():
            if case.flag in ("hidden", "audit") or (case.action == "allow" and levels[name] == 2):
                verdicts["hide" if (levels[name] == 2) != (self._random.random() < ERRING) else "allow"].append(name)
        for action, names in verdicts.items():
            if names:
                await self.rule(staff("r1"), action, *names, reasons=["insult"])


def by_topic(threads, relevance, random):
    """Each topic fills the news for a few windows, with a fifth of other stories, and never comes back."""
    vectors = np.array([relevance.article(lead(title, body)).vector for title, body, _ in threads])
    topics = KMeans(TOPICS, random_state=random.randrange(2**31)).fit_predict(vectors)
    places = [(topic if random.random() < 0.8 else random.randrange(TOPICS)) + random.random() for topic in topics]
    return [threads[row] for row in np.argsort(places)]


def in_windows(threads):
    window = []
    for thread in threads:
        window.append(thread)
        if sum(len(rows) for _, _, rows in window) >= WINDOW:
            yield window
            window = []


async def alerts(traffic, scorer, known, random):
    """What alerts in each window that has a reference."""
    with TemporaryDirectory() as home:
        settings = Settings(home=Path(home), drift_window=1e-3)
        database, found = Database(settings.database()), []
        await database.migrate()
        site, loop = Site(database, scorer, known, random), Loop(database, settings)
        await site.go_live("[sites.news]\nversion = 1\naudit_rate = 0.1\nsecond_review_rate = 0")
        for window in traffic:
            await site.live_through(window)
            await loop.close_windows()
            if "scores" in (readings := (await windows.newest(database))[0].readings).values:
                found.append(readings)
        await database.close()
    return found


def mixed(window, texts, level, share, random):
    """With a share of its comments replaced."""
    return [
        (title, body, [(random.choice(texts), level) if random.random() < share else row for row in rows])
        for title, body, rows in window
    ]


async def main(data, seed):
    random, bundle, corpora = Random(seed), serving_bundle(), [Corpus(data, each) for each in ("train", "dev", "test")]
    scorer, known, relevance = InProcessScorer(bundle), {}, Relevance(bundle)
    rows = [row for corpus in corpora for name in THREADS for row in corpus.rows(name)]
    threads = {
        language: [
            (r["title"], r["body"], [(c["text"], c["level"]) for c in r["comments"]])
            for r in rows
            if r["lang"] == language
        ]
        for language in ("ja", "en")
    }
    posts = [(each.text, each.level) for corpus in corpora for each in corpus.labelled("ja_forum")]
    forum = [("掲示板", "", posts[start : start + 30]) for start in range(0, len(posts), 30)]
    random.shuffle(forum)  # Or the posts that the model was trained on would all come first.
    news = [list(in_windows(by_topic(threads["ja"], relevance, random))) for _ in range(6)]
    for name, streams in (("news topics", news), ("forum", [in_windows(forum)])):
        found = [each for stream in streams for each in await alerts(stream, scorer, known, random)]
        highest = {m: max(each.values.get(m, 0) for each in found) for m in found[-1].values}
        raised = Counter(measure for each in found for measure in each.alerting)
        alerting = sum(bool(each.alerting) for each in found)
        print(
            json.dumps(
                {"undrifted": name, "windows": len(found), "alerting": alerting, "by": raised, "highest": highest}
            )
        )

    civil = [text for _, _, its in threads["ja"] for text, level in its if not level]
    english = [text for _, _, its in threads["en"] for text, level in its if not level]
    changes = {
        "a fifth is abuse": ([text for text, level in posts if level == 2], 2, 0.2),
        "a third is English": (english, 0, 1 / 3),
        "half is forum chat": ([text for text, level in posts if not level], 0, 0.5),
        "3% use a new insult": (slang.insults(500, slang.SEEN, civil, random), 2, 0.03),
    }
    for name, change in changes.items():
        outcomes = []
        for stream in news[:3]:
            traffic = [
                *stream[:BEFORE_A_CHANGE],
                *(mixed(each, *change, random) for each in stream[BEFORE_A_CHANGE:][:3]),
            ]
            found = (await alerts(traffic, scorer, known, random))[-3:]
            outcomes.append(next(((n + 1, each.alerting) for n, each in enumerate(found) if each.alerting), None))
        print(json.dumps({"drifted": name, "first window that alerts": outcomes}), flush=True)


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0))
