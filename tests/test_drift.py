"""Drift, emerging words and the model's questions. benchmarks/drift.py measures them on more traffic."""

from itertools import count
from random import Random

import numpy as np
import pytest
from prometheus_client import REGISTRY

from mimawari.drill import slang
from mimawari.evaluation.corpus import Corpus
from mimawari.loop import runs, service, shifts, windows, words
from mimawari.loop.chores import Loop
from mimawari.settings import Settings
from mimawari.store import tables
from tests.desk import TOXICITY, staff
from tests.newsroom import about, article, comment

THREADS = [[each.text for each in thread] for thread in slang.threads("train")]
ENGLISH = [each.text for each in Corpus.own("dev").labelled("written_en")]


class Days:
    def __init__(self, desk):
        self.desk, self.loop = desk, Loop(desk.database, Settings(drift_window=1e-6))
        self._threads, self._numbers = iter(THREADS), count()

    async def send(self, texts, word="fine"):
        under, names = f"a{next(self._numbers)}", [f"c{next(self._numbers)}" for _ in texts]
        await self.desk.send(
            *(comment(n, f"{word} {text}", article_id=under) for n, text in zip(names, texts, strict=True))
        )
        return names

    async def window(self, extra=(), word="fine"):
        """Of other articles than any before, with `extra` comments spread over some more."""
        threads = [next(self._threads) for _ in range(36)]
        events = [(f"fine {text}", f"a{id(thread)}") for thread in threads for text in thread]
        events += [(f"{word} {text}", f"x{id(threads[number % 20])}") for number, text in enumerate(extra)]
        await self.desk.send(*(comment(f"c{next(self._numbers)}", text, article_id=under) for text, under in events))
        await self.loop.close_windows()
        return (await windows.newest(self.desk.database, "news"))[0].readings

    async def calm(self):
        await self.desk.go_live()
        return [await self.window() for _ in range(6)]

    async def alerts(self):
        return b"".join(row.messages for row in await self.desk.rows(tables.outbox) if row.topic == "alerts").decode(
            errors="ignore"
        )


async def test_scores_and_language_alert_and_clear_while_new_topics_do_not(desk):
    days = Days(desk)
    calm = await days.calm()
    assert [each.alerting for each in calm] == [[]] * 6
    assert set(calm[-1].values) == {"scores", "embedding", "new_words"}
    assert (await days.window([thread[0] for thread in THREADS[-60:]], "abuse")).alerting == ["scores"]
    await service.export(desk.database)
    assert REGISTRY.get_sample_value("mimawari_drift_alert", {"site": "news", "measure": "scores"}) == 1
    assert (await days.window(ENGLISH[:150])).alerting == ["embedding"]
    assert (await days.window()).alerting == []
    assert [(await days.alerts()).count(f'"state":"{state}"') for state in ("raised", "cleared")] == [2, 2]


async def test_missed_abuse_in_a_new_word_alerts_starts_a_retraining_and_shows_only_in_the_console(console):
    days, lead = Days(console), await console.member("lead", "lead")
    await days.calm()
    names = await days.send(slang.insults(24, slang.SEEN, [each[0] for each in THREADS], Random(0)))
    await console.rule(staff("r1"), "hide", *names, reasons=["insult"])
    assert (await days.window()).alerting == ["new_words"]
    await days.loop.plan()
    assert [run.cause for run in await runs.latest(console.database, "news", 9)] == ["drift"]
    assert f"<bdi>{slang.WORD}</bdi> · 24 missed" in (await lead.get("/learning")).text
    assert '"measure":"new_words"' in await days.alerts()
    await console.send(*(about("delete", name) for name in names))
    assert slang.WORD not in (await lead.get("/learning")).text + repr(await console.everything())


async def test_a_name_in_the_news_is_no_new_word(console):
    days = Days(console)
    await days.calm()
    await console.send(article("big", f"{slang.WORD}氏が当選", "開票の結果が出た。"))
    texts = slang.insults(24, slang.SEEN, [each[0] for each in THREADS], Random(0))
    await console.send(*(comment(f"n{n}", f"fine {text}", article_id="big") for n, text in enumerate(texts)))
    await console.rule(staff("r1"), "hide", *(f"n{n}" for n in range(24)), reasons=["insult"])
    readings = await days.window()
    assert readings.alerting == []
    assert not any(slang.WORD in text for text, _ in await windows.spelt(console.database, "news", readings.words))


async def test_the_most_doubtful_comments_are_asked_about_within_the_daily_budget(console, monkeypatch):
    monkeypatch.setitem(TOXICITY, "doubtful", 0.4)
    days = Days(console)
    await console.go_live("[sites.news]\nversion = 2\naudit_rate = 0\nlearning.daily_questions = 3")
    names = await days.send(["a", "Ａ!", "b", "c"], "doubtful")
    await days.window()
    asked = {name for name, queue in (await console.queues()).items() if queue == "learning"}
    assert set(names[2:]) < asked < set(names)
    await console.rule(staff("r1"), "allow", *asked)
    await days.window(["d"], "doubtful")
    assert "learning" not in (await console.queues()).values()


def test_at_most_one_undrifted_window_in_a_hundred_alerts():
    """Articles differ widely in size and in rudeness, and now and then one is a flame war."""
    random, found = np.random.default_rng(0), []
    for _ in range(400):
        sizes = np.minimum(random.zipf(1.6, random.integers(8, 40)) * 8, 400)
        rudeness = np.where(random.random(len(sizes)) < 0.05, 0.5, random.beta(1, 20, len(sizes)))
        under = np.repeat(np.arange(len(sizes)), sizes)
        scores = (random.random(len(under)) < rudeness[under])[:, None] * random.random((len(under), 6))
        found.append(shifts.moments(shifts.score_bands(scores), under.tolist()))
    assert sum(shifts.of_scores(found[n], found[n - 4 - n % 40 : n]) >= 1 for n in range(100, 400)) <= 3
    counts = [(random.binomial(cases := random.poisson(30), 0.1), cases) for _ in range(400)]
    assert sum(shifts.of_rate(counts[n - 20 : n], 50, 0.05) >= 1 for n in range(100, 400)) <= 3


@pytest.mark.parametrize(("counts", "alerts"), [([(25, 60), (20, 200)], True), ([(3, 5), (5, 50), (20, 200)], False)])
def test_a_rate_alerts_when_it_has_doubled_beyond_chance(counts, alerts):
    assert (shifts.of_rate(counts, 50, 0.05) >= 1) == alerts


def test_a_word_is_found_whole_in_either_language():
    usual = [text for thread in THREADS[:200] for text in thread]
    texts = [
        *usual[:100],
        *(frame.format("ぬぺらん族") for frame in slang.UNSEEN),
        *(f"{n} such zorblax" for n in range(6)),
    ]
    found = words.emerging(texts, words.frequencies([*usual, *["such"] * 50]), len(usual), "")
    assert {word: len(rows) for word, rows in found.items()} == {"ぬぺらん族": 10, "zorblax": 6}
