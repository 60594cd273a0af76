"""Close a window of a site's traffic: measure it against the site's own past, store it, and alert."""

import asyncio
from collections.abc import Sequence
from datetime import datetime, timedelta

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from sqlalchemy import delete, func, select
from sqlalchemy.ext.asyncio import AsyncConnection

from mimawari.events.alerts import DriftAlert, Measure
from mimawari.events.text import fold
from mimawari.loop import questions, samples, shifts, windows, words
from mimawari.loop.samples import FEWEST, SAMPLE, Judged
from mimawari.loop.shifts import Moments
from mimawari.loop.windows import Readings, Window, Word
from mimawari.policy.case import Case
from mimawari.policy.site import Policy
from mimawari.scoring.relevance import Relevance
from mimawari.store import alerts, bulk
from mimawari.store.database import Database, alone
from mimawari.store.history import Decided
from mimawari.store.tables import drift_windows

_REFERENCE_WINDOWS = 168
_KEPT = timedelta(days=35)
_RECENT_WINDOWS = 24
_CLEARS_BELOW = 0.7
_MISSED_WITH_A_WORD, _HIDDEN_SHARE = 8, 0.8


class _Moments(Struct, array_like=True):
    scores: Moments
    vectors: Moments
    tower: str
    """Vectors from different towers cannot be compared."""


class Drift:
    def __init__(self, database: Database, relevance: Relevance, tower: str) -> None:
        self._database, self._relevance, self._tower = database, relevance, tower

    async def close_window(
        self, site: str, policy: Policy, sample: list[Decided], start: datetime, now: datetime
    ) -> None:
        database = self._database
        past = await windows.since(database, site, now - _KEPT, moments=True)
        standing = [each for each in past if each.ended_at == past[-1].ended_at]
        by_model: dict[str, list[Decided]] = {}
        for each in sample:
            by_model.setdefault(each.decision.model or "", []).append(each)
        given = await samples.judged(database, site, start, now)
        closed = [
            await asyncio.to_thread(self._measure, site, model, some, given, past[-_REFERENCE_WINDOWS:], start, now)
            for model, some in sorted(by_model.items(), key=lambda each: -len(each[1]))
            if len(some) >= min(FEWEST, max(map(len, by_model.values())))
        ]
        main = closed[0]
        new_words = await self._find_words(main, sample, past[-_REFERENCE_WINDOWS:])
        before = {(each.model, measure) for each in standing for measure in each.readings.alerting}
        for window in closed:
            values = window.readings.values
            limits = {name: _CLEARS_BELOW if (window.model, name) in before else 1 for name in values}
            window.readings.alerting = [name for name in values if values[name] >= limits[name]]
        daily, today = policy.learning.daily_questions, now - timedelta(days=1)
        allowed = questions.allowance(daily, now - start, sum(e.readings.questions for e in past if e.ended_at > today))
        doubts = questions.informative(sample, new_words, allowed)

        async def store(connection: AsyncConnection) -> None:
            last = select(func.max(drift_windows.c.ended_at)).filter_by(site=site)
            if not await alone(connection, f"drift {site}") or (await connection.scalar(last) or start) > start:
                return  # Another process has closed it.
            main.readings.questions = await questions.ask(connection, site, doubts, daily)
            rows = [(*each[:3], msgspec.json.encode(each.readings).decode(), each.moments) for each in closed]
            await bulk.upsert(connection, drift_windows, rows)
            await alerts.post(connection, *_changes(before, closed))
            await connection.execute(
                delete(drift_windows).filter_by(site=site).where(drift_windows.c.ended_at < now - _KEPT)
            )

        await database.transact(store)

    def _measure(
        self,
        site: str,
        model: str,
        sample: list[Decided],
        given: list[Judged],
        past: list[Window],
        start: datetime,
        now: datetime,
    ) -> Window:
        under = [each.case.article_id or each.case.key for each in sample]
        scores = np.array([astuple(each.decision.scores)[:-1] for each in sample if each.decision.scores])
        vectors = self._relevance.manner([fold(each.case.text or "") for each in sample])
        its = _Moments(shifts.moments(shifts.score_bands(scores), under), shifts.moments(vectors, under), self._tower)
        hides = [not each.is_hidden for each in given if each.model == model and each.before == "hide"]
        audits = [each.is_abuse for each in given if each.model == model and each.is_audit]
        flagged = sum(each.decision.meant != "allow" for each in sample) / len(sample)
        readings = Readings(start, len(sample), flagged, {}, [], (sum(hides), len(hides)), (sum(audits), len(audits)))

        def reference(measure: Measure, of_model: bool) -> list[_Moments]:
            """An alerting window is no standard, until they are all that is left of the reference."""
            some = [each for each in past if each.model == model or not of_model]
            calm = [each for each in some if measure not in each.readings.alerting]
            some = calm if len(calm) >= shifts.FEWEST_WINDOWS else some
            return [msgspec.msgpack.decode(each.moments, type=_Moments) for each in some]

        values: dict[Measure, float | None] = {}
        if len(alike := reference("scores", of_model=True)) >= shifts.FEWEST_WINDOWS:
            values["scores"] = shifts.of_scores(its.scores, [each.scores for each in alike])
        towered = [each.vectors for each in reference("embedding", of_model=False) if each.tower == self._tower]
        if len(towered) >= shifts.FEWEST_WINDOWS:
            values["embedding"] = shifts.of_vectors(its.vectors, towered)
        # Against every earlier model too: a new one that patrol reverts more is just what should alert.
        newest_first = [readings, *(each.readings for each in reversed(past))]
        values["reverted"] = shifts.of_rate([each.reverted for each in newest_first], 50, 0.05)
        values["missed"] = shifts.of_rate([each.missed for each in newest_first], 100, 0.01)
        readings.values = {name: round(value, 3) for name, value in values.items() if value is not None}
        return Window(site, now, model, readings, msgspec.msgpack.encode(its))

    async def _find_words(self, window: Window, sample: list[Decided], past: list[Window]) -> list[str]:
        """Note the window's new words, and how much of the abuse that its model has missed lately shares one."""
        if len(past) < shifts.FEWEST_WINDOWS:
            return []
        database, site, readings = self._database, window.site, window.readings
        lately = past[-1 - min(_RECENT_WINDOWS, len(past) // 2)].ended_at
        earlier = await samples.first_decisions(database, site, past[0].readings.started_at, lately, 2 * SAMPLE)
        if len(earlier) < FEWEST:  # Its text has been purged.
            return []
        usual = await asyncio.to_thread(words.frequencies, _folded([each.case for each in earlier]))
        given = await samples.judged(database, site, lately, window.ended_at)
        missed = [e.case for e in given if e.is_abuse and e.before == "allow" and e.model == window.model]
        cleared, most = _folded([each.case for each in given if not each.is_hidden]), 0
        found: dict[str, Word] = {}
        for is_abuse, cases in ((True, samples.distinct(missed)), (False, samples.distinct([e.case for e in sample]))):
            texts, news = _folded(cases), await samples.news(database, cases)
            for known in found:  # Or its neighbours would be words too.
                texts = [text.replace(known, " " * len(known)) for text in texts]
            for word, rows in (await asyncio.to_thread(words.emerging, texts, usual, len(earlier), news)).items():
                if not is_abuse or len(rows) >= _HIDDEN_SHARE * (len(rows) + sum(word in text for text in cleared)):
                    case, at = cases[rows[0]], texts[rows[0]].index(word)
                    found.setdefault(
                        word, Word(case.comment_id, case.revision, at, at + len(word), len(rows), is_abuse)
                    )
                    most = max(most, len(rows) * is_abuse)
        readings.words, readings.values["new_words"] = list(found.values()), most / _MISSED_WITH_A_WORD
        return list(found)


def _folded(cases: Sequence[Case]) -> list[str]:
    return [fold(case.text or "") for case in cases]


def _changes(before: set[tuple[str, Measure]], closed: list[Window]) -> list[DriftAlert]:
    site, now = closed[0].site, closed[0].ended_at
    after = {(each.model, measure) for each in closed for measure in each.readings.alerting}
    values = {(each.model, name): value for each in closed for name, value in each.readings.values.items()}
    return [
        DriftAlert(site, *about, "raised" if about in after else "cleared", values.get(about, 0), now)
        for about in sorted(before ^ after, key=lambda each: (each in after, each))
    ]
