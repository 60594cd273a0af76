"""The learning loop from end to end: a new insult is missed, reported, judged, noticed, learnt and then caught."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import count, cycle
from pathlib import Path
from random import Random
from typing import Any, NamedTuple, TypeVar

import msgspec
from aiokafka import AIOKafkaConsumer
from sklearn.metrics import average_precision_score
from sqlalchemy import select

from mimawari.access.staff import Staff
from mimawari.drill import slang
from mimawari.drill.rig import Rig
from mimawari.errors import MimawariError
from mimawari.evaluation.corpus import WRITTEN_THREADS, Corpus
from mimawari.evaluation.examples import Example, Taught, levels
from mimawari.events.outbound import Decision, message_key
from mimawari.learning import gate
from mimawari.learning.findings import Findings
from mimawari.learning.onward import train_on
from mimawari.local.reading import to_the_end
from mimawari.local.roles import WATCH, LocalRole, metric
from mimawari.loop import runs, sets, windows
from mimawari.loop.retraining import Retraining
from mimawari.patrol import verdicts
from mimawari.patrol.verdicts import Verdict
from mimawari.policy.site import DEFAULT_POLICY
from mimawari.policy.verdict import Ticket
from mimawari.progress import step
from mimawari.scoring.build import built_like
from mimawari.scoring.bundle import Bundle
from mimawari.store import history, rollouts
from mimawari.store.database import Database
from mimawari.store.tables import review_items
from mimawari.stream.backlog import is_settled
from mimawari.stream.topics import Publisher, connection

T = TypeVar("T")

SITE = "drill"
_LEAD = Staff("script", {SITE: "lead"})
_WINDOW, _CALM_WINDOWS = 250, 6
_INSULTS, _UNSEEN = 50, 200
_PATIENCE = 400


class Finding(NamedTuple):
    holds: bool
    what: str


async def drill(rig: Rig, seed: int, data: Path | None) -> list[Finding]:
    """With `data`, the loss of quality is measured on the forum's test split, and else on the project's own."""
    rig.settings, rig.size = rig.settings.model_copy(update={"drift_window": 1.0, "probe_every": 0}), 1
    standard = Corpus(data, "test").labelled("ja_forum") if data else Corpus.own("test").comments(WRITTEN_THREADS)
    database = Database(rig.settings.database())
    with LocalRole(rig.folder, rig.settings, WATCH) as watch:
        for triton in rig.tritons:
            await asyncio.to_thread(triton.follow, rig.settings.database())
        try:
            with step("Starting a worker and the watch"):
                rig.start_workers()
                watch.wait()
            async with Publisher(rig.settings) as publisher:
                return await _Story(rig, database, publisher, Random(seed)).tell(standard)
        finally:
            rig.kill_workers()
            await database.close()


class _Story:
    def __init__(self, rig: Rig, database: Database, publisher: Publisher, random: Random) -> None:
        self._rig, self._database, self._publisher, self._random = rig, database, publisher, random
        self._threads = cycle([*slang.threads("dev"), *slang.threads("train")])
        self._civil = [each.text for thread in slang.threads("test") for each in thread if not each.level]
        self._numbers, self._levels = count(), dict[str, int]()

    async def tell(self, standard: Sequence[Example]) -> list[Finding]:
        database, retraining = self._database, Retraining(self._database, self._rig.settings, _LEAD.name)
        first, half = (await retraining.live_bundle(SITE))[1], len(self._civil) // 2
        with step("Ordinary traffic, which patrol reviews"):
            calm = [await self._window() for _ in range(_CALM_WINDOWS)]
        with step(f"{_INSULTS} comments call people {slang.WORD}; readers report them, and patrol hides them"):
            wave = await self._insult(slang.insults(_INSULTS, slang.SEEN, self._civil[:half], self._random))
            await self._send({"type": "report", "comment_id": each.comment_id, "reporter_id": "r"} for each in wave)
            await self._patrol()
            drifted = await self._window()
        with step("The loop retrains by itself"):
            report = await self._until(self._report) if drifted.alerting else None
        findings = [
            Finding(not any(e.alerting for e in calm), f"no alert in {_CALM_WINDOWS} windows of ordinary traffic"),
            Finding(_flagged(wave) < 0.2, f"the first model flags {_flagged(wave):.0%} of the insult's comments"),
            Finding("new_words" in drifted.alerting, f"drift alerts on: {', '.join(drifted.alerting) or 'nothing'}"),
            Finding(bool(report and report.outcome == "passed"), f"the gate: {_told(report.gate if report else None)}"),
        ]
        if not (report and report.training_set and findings[-1].holds):
            return findings
        with step("Shadow, a lead's approval, and the canary, under traffic"):
            await self._until(lambda: self._traffic_until(lambda state: state.may_advance))
            await rollouts.promote(database, SITE, await rollouts.state(database, SITE), _LEAD.name)
            await self._until(lambda: self._traffic_until(lambda state: bool(state.earlier)))
            await asyncio.sleep(2)  # For every worker to see it.
        with step("The insult again, in wordings and comments that the model has not met"):
            unseen = await self._insult(slang.insults(_UNSEEN, slang.UNSEEN, self._civil[half:], self._random))
        second, alerts = (await retraining.live_bundle(SITE))[1], await self._alerts()
        failed = metric(self._rig.workers[0].url, "mimawari_outages_total", step="score")
        with step("Measuring both models, and putting two from shuffled labels to the gate"):
            refusals = await self._shuffled(first, second, report.training_set)
            quality = _quality(first, second, standard)
        return [
            *findings,
            Finding(
                alerts[:4] == ["drift raised", "model shadow", "model canary", "model live"],
                f"alerts: {', '.join(alerts)}",
            ),
            Finding(
                {e.model for e in unseen} == {second.version} and not failed,
                f"{second.version} is live; failed requests: {failed:.0f}",
            ),
            Finding(
                _flagged(unseen) >= 0.8, f"it flags {_flagged(unseen):.0%} of {_UNSEEN} unseen comments with the insult"
            ),
            *quality,
            *refusals,
        ]

    async def _window(self) -> windows.Readings:
        """Traffic until a window closes after patrol's verdicts so far."""
        start = datetime.now(UTC)

        async def closed() -> list[windows.Window]:
            return [each for each in await windows.newest(self._database, SITE) if each.ended_at > start]

        await self._ordinary(_WINDOW)
        await self._patrol()
        return (await self._until(closed))[0].readings

    async def _traffic_until(self, is_there: Callable[[rollouts.State], bool]) -> bool:
        await self._ordinary(_WINDOW)
        return is_there(await rollouts.state(self._database, SITE))

    async def _ordinary(self, size: int) -> None:
        events: list[dict[str, Any]] = []
        while len(events) < size:
            under = f"a{next(self._numbers)}"
            events += [self._comment(each, under) for each in next(self._threads)]
        await self._send(events)

    async def _insult(self, texts: Sequence[str]) -> list[Decision]:
        """Three to an article."""
        story = next(self._numbers)
        events = [self._comment(Example(text, 2), f"a{story}-{number // 3}") for number, text in enumerate(texts)]
        await self._send(events)
        async with self._database.reading() as reading:
            found = await history.current(reading, [(SITE, each["comment_id"]) for each in events])
        return [each.decision for each in found.values()]

    def _comment(self, example: Example, under: str) -> dict[str, Any]:
        self._levels[name := f"c{next(self._numbers)}"] = example.level
        return {"type": "comment", "comment_id": name, "article_id": under, "text": example.text}

    async def _send(self, events: Any) -> None:
        messages = [(message_key((SITE, e["comment_id"])), msgspec.json.encode(e | {"site": SITE})) for e in events]
        await self._publisher.publish("comments", messages)
        await self._until(lambda: is_settled(self._rig.settings, self._database))

    async def _patrol(self) -> None:
        """Decides every open item, by the label that its text was written with."""
        waiting = await self._database.read(select(review_items.c.site, review_items.c.comment_id).filter_by(site=SITE))
        async with self._database.reading() as reading:
            cases = [each.case for each in (await history.current(reading, list(map(tuple, waiting)))).values()]
        for case in (each for each in cases if each.queue != "second"):
            tickets, is_abuse = [Ticket(case.comment_id, case.seq, case.turn)], self._levels[case.comment_id] == 2
            given = Verdict(site=SITE, tickets=tickets, action="hide" if is_abuse else "allow", reasons=["insult"])
            await verdicts.judge(self._database, _LEAD, given, DEFAULT_POLICY)

    async def _report(self) -> runs.Report | None:
        return next((run.report for run in await runs.latest(self._database, SITE, 1)), None)

    async def _shuffled(self, first: Bundle, second: Bundle, training_set: str) -> list[Finding]:
        training, held_out = await sets.load(self._database, SITE, training_set)
        noise = self._shuffle([*training, *held_out])
        trials = {
            "the live model, trained on shuffled labels": (second, self._shuffle(training), held_out),
            "the first model, had the verdicts been noise": (first, noise[: len(training)], noise[len(training) :]),
        }
        findings = []
        for name, (parent, labels, against) in trials.items():
            folder = self._rig.folder / parent.version
            found = gate.judge(parent, built_like(train_on(parent, labels, folder), parent, folder), against)
            findings.append(Finding(not found.passed, f"the gate, for {name}: {_told(found)}"))
        return findings

    def _shuffle(self, labels: Sequence[Taught]) -> list[Taught]:
        others = self._random.sample(labels, len(labels))
        return [
            replace(e, example=replace(its.example, text=e.example.text)) for e, its in zip(labels, others, strict=True)
        ]

    async def _alerts(self) -> list[str]:
        """From the topic, in order."""
        settings = self._rig.settings
        await self._until(lambda: is_settled(settings, self._database))
        topic = f"{settings.topic_prefix}alerts"
        async with AIOKafkaConsumer(topic, **connection(settings), auto_offset_reset="earliest") as reader:
            alerts = [msgspec.json.decode(value) async for value in to_the_end(reader)]
        alerts.sort(key=lambda each: each["issued_at"])
        return list(
            dict.fromkeys(
                f"{e['type']} {e['state']}"
                for e in alerts
                if e["type"] in ("drift", "model", "brake") and e["state"] != "cleared"
            )
        )

    async def _until(self, look: Callable[[], Awaitable[T | None]]) -> T:
        try:
            async with asyncio.timeout(_PATIENCE):
                while not (found := await look()):
                    await asyncio.sleep(0.2)
        except TimeoutError:
            raise MimawariError(
                f"That step did not end in {_PATIENCE} s. See the logs in {self._rig.folder}."
            ) from None
        return found


def _flagged(decisions: Sequence[Decision]) -> float:
    return sum(each.action != "allow" for each in decisions) / len(decisions)


def _told(findings: Findings | None) -> str:
    if not findings:
        return "not reached"
    failed, gain = [each.name for each in findings.checks if not each.passed], findings.gain
    outcome = f"refused on {', '.join(failed)}" if failed else "passed"
    return f"{outcome}; the error falls by {gain.low} to {gain.high} on {findings.held_out} held-out verdicts"


def _quality(first: Bundle, second: Bundle, standard: Sequence[Example]) -> list[Finding]:
    known, both = levels(standard), [gate.scored(each, [e.text for e in standard]) for each in (first, second)]
    before, after = (average_precision_score(known[known != 1] == 2, each.toxicity[known != 1]) for each in both)
    were, are = (int(each.flagged[known == 0].sum()) for each in both)
    return [
        Finding(
            before - after <= 0.02,
            f"average precision on {len(standard):,} other comments: {before:.3f}, then {after:.3f}",
        ),
        Finding(are <= were, f"false alarms among them: {were}, then {are}"),
    ]
