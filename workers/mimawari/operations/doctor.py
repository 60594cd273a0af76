"""Check the settings and each service, and name the fix for what is wrong. It changes nothing."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any, Literal, NamedTuple

from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from mimawari.errors import MimawariError, Outage
from mimawari.events.scores import CONFIGURED
from mimawari.operations.status import WITHIN, configured_version, require_schema
from mimawari.scoring.scorer import probe
from mimawari.scoring.triton_client import TritonScorer
from mimawari.settings import Settings, load_settings, stray_variables
from mimawari.store import registry, rollouts
from mimawari.store.database import Database
from mimawari.stream.cluster import administer, greet
from mimawari.stream.service import configured_scorer
from mimawari.stream.topics import LARGEST_BATCH, connection, topic_names
from mimawari.watch.risk import IDLE

_LEAST_RETENTION = timedelta(days=3)
"""A long weekend."""
_SIGNALS_RETENTION = timedelta(seconds=IDLE)
"""Flame watch ignores older ones."""

State = Literal["ok", "warning", "failed"]
_Verdict = tuple[State, str]


class Finding(NamedTuple):
    check: str
    state: State
    detail: str


async def examine() -> list[Finding]:
    findings = [Finding("settings", "failed", fault) for fault in stray_variables()]
    try:
        settings = load_settings()
    except MimawariError as error:
        return [*findings, Finding("settings", "failed", str(error))]
    findings = findings or [Finding("settings", "ok", "Every name is known.")]
    checks = {"policy": _policy, "kafka": _kafka, "database": _database, "model": _model}
    parts = await asyncio.gather(*(_collect(name, check(settings)) for name, check in checks.items()))
    return findings + [finding for part in parts for finding in part]


async def _collect(check: str, verdicts: AsyncIterator[_Verdict]) -> list[Finding]:
    findings = []
    try:
        async with asyncio.timeout(WITHIN):
            async for verdict in verdicts:
                findings.append(Finding(check, *verdict))
    except TimeoutError:
        findings.append(Finding(check, "failed", f"No answer in {WITHIN} s. Check that it runs and can be reached."))
    except MimawariError as error:
        findings.append(Finding(check, "failed", str(error)))
    return findings


async def _policy(settings: Settings) -> AsyncIterator[_Verdict]:
    if sites := settings.policies().sites:
        yield "ok", f"The file is sound. Sites in it: {len(sites)}."


async def _database(settings: Settings) -> AsyncIterator[_Verdict]:
    async with Database(settings.database()) as database:
        if settings.kafka and database.engine.name == "sqlite":
            yield "warning", "It is SQLite, which only one machine can use. Set `database_url` to PostgreSQL."
        try:
            version = await require_schema(database)
        except Outage as error:
            fix = "Check that it runs, and `database_url` with any file that it names."
            raise Outage(f"{str(error).rstrip('.')}. {fix}") from None
        yield "ok", f"The schema is at {version}."
        if not database.is_private:
            yield "warning", "Its name is not verified. Add sslmode=verify-full and sslrootcert to `database_url`."


async def _model(settings: Settings) -> AsyncIterator[_Verdict]:
    if not settings.triton:
        yield "ok", f"Each role scores with {await configured_version(settings)}, in its own process."
        return
    scorer = TritonScorer(settings.triton, WITHIN, 1, settings.triton_tls, settings.triton_ca)
    try:
        replicas = await scorer.replicas.in_turn()
        faults = await asyncio.gather(*map(scorer.check, replicas), return_exceptions=True)
    finally:
        await scorer.close()
    troubles = [*scorer.replicas.unresolved.values(), *(str(fault) for fault in faults if fault)]
    serving = faults.count(None)
    for trouble in troubles:
        yield "warning" if serving else "failed", trouble
    if serving:
        yield "ok", f"Triton scores with {await configured_version(settings)}. Replicas that serve: {serving}."
        async for verdict in _live_bundles(settings):
            yield verdict


async def _live_bundles(settings: Settings) -> AsyncIterator[_Verdict]:
    """Workers pause for a site's live bundle just as they do for the configured one."""
    scorer = configured_scorer(settings)
    try:
        with suppress(MimawariError):  # The database's own check reports it.
            async with Database(settings.database()) as database:
                await require_schema(database)
                for site, state in (await rollouts.states(database)).items():
                    if state.live != CONFIGURED:
                        try:
                            await probe(await scorer.at(state.live, partial(registry.files, database)))
                        except Outage as error:
                            fix = "Check that `mimawari model repository` runs beside it, with this `database_url`."
                            yield "failed", f"The live bundle of {site} does not score. {str(error).rstrip('.')}. {fix}"
    finally:
        await scorer.close()


async def _kafka(settings: Settings) -> AsyncIterator[_Verdict]:
    if not settings.kafka:
        yield "warning", "None is configured, so only `serve` can run. Set `kafka` for workers."
        return
    options, names = connection(settings), topic_names(settings)
    async with administer(options) as admin:
        brokers = (await admin.describe_cluster())["brokers"]
        addresses = [("[{host}]:{port}" if ":" in each["host"] else "{host}:{port}").format(**each) for each in brokers]
        faults = await asyncio.gather(*(greet(options, address) for address in addresses), return_exceptions=True)
        if any(faults):
            raise Outage(f"{next(filter(None, faults))} The address is from the broker's `advertised.listeners`.")
        # All are asked for, since a broker may create a topic that is asked for by name.
        topics = {each["topic"]: each["partitions"] for each in await admin.describe_topics() if each["topic"] in names}
        answers = await admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, name) for name in topics])
    yield "ok", f"Connected by {options['security_protocol']}. Brokers: {len(brokers)}."
    if options["security_protocol"] == "SASL_PLAINTEXT":
        yield "warning", "It signs in without TLS. Unset `kafka_tls`, unless the network encrypts."
    configs = {
        name: {key: value for key, value, *_ in entries} for each in answers for *_, name, entries in each.resources
    }
    faulty: dict[_Verdict, list[str]] = {}
    for name in names:
        least = _SIGNALS_RETENTION if name == f"{settings.topic_prefix}signals" else _LEAST_RETENTION
        for verdict in topic_faults(topics.get(name), configs.get(name, {}), settings.partitions, least):
            faulty.setdefault(verdict, []).append(name)
    for (state, fault), its in faulty.items():
        yield state, f"{'Every topic' if its == names else ', '.join(its)}: {fault}"
    if not faulty:
        yield "ok", "Every topic's replicas, partitions and retention are sound."


def topic_faults(
    partitions: list[dict[str, Any]] | None, config: dict[str, str], wanted: int, least: timedelta = _LEAST_RETENTION
) -> Iterator[_Verdict]:
    if not partitions:
        yield "failed", "missing, or hidden from this user. Run `mimawari topics`."
        return
    if len(partitions) < wanted:
        fix = "Add some with kafka-topics.sh --alter, or lower `partitions`."
        yield "warning", f"{len(partitions)} partitions, not {wanted}, and each worker needs one. {fix}"
    copies, in_sync = (min(len(each[kind]) for each in partitions) for kind in ("replicas", "isr"))
    needed = int(config.get("min.insync.replicas", 1))
    if any(each["leader"] < 0 for each in partitions) or in_sync < min(needed, copies):
        yield "failed", "too few replicas are in sync to write. Bring its brokers back."
    elif in_sync < copies:
        yield "warning", f"only {in_sync} of {copies} replicas are in sync. Bring its brokers back."
    if copies < 3:
        fix = "Run three brokers, and add replicas with kafka-reassign-partitions.sh."
        yield "warning", f"the replication factor is {copies}, so a broker's failure can lose events. {fix}"
    elif config and not 2 <= needed < copies:
        yield "warning", f"min.insync.replicas is {needed} of {copies}. Set it to {copies - 1} with kafka-configs.sh."
    if not config:
        yield "warning", "its retention cannot be read. Allow this user DescribeConfigs."
        return
    if "compact" in config["cleanup.policy"]:
        fix = "Set cleanup.policy=delete with kafka-configs.sh."
        yield "warning", f"compacted, so a report can replace its comment, and old text stays. {fix}"
    if 0 <= (kept := int(config["retention.ms"]) / 1000) < least.total_seconds():
        fix = f"Raise retention.ms to {least.total_seconds() / 3600:g} h or more with kafka-configs.sh."
        yield "warning", f"kept for {kept / 3600:.3g} h, and a longer outage loses events. {fix}"
    if (size := int(config["retention.bytes"])) >= 0:
        fix = "Make sure that holds your longest outage, or set retention.bytes=-1."
        yield "warning", f"kept up to {size:,} bytes a partition. {fix}"
    if (size := int(config["max.message.bytes"])) < LARGEST_BATCH:
        fix = f"Raise max.message.bytes to {LARGEST_BATCH} or more with kafka-configs.sh."
        yield "warning", f"takes {size:,} bytes at once, and a larger batch would stop the outbox. {fix}"
